"""Files from the internet, or from the mirror that stands in for it."""

from benchkit.download.files import cache_path, fetch

__all__ = ["cache_path", "fetch"]

"""The software and hardware that a figure came from."""

from benchkit.storage import Fields


class Environment(Fields):
    software: dict[str, str]
    system: str
    hardware: str
    device: str
    threads: int
    backend: str

    @property
    def machine(self) -> str:
        """Timings are comparable only where this is equal."""
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}"
        return self.hardware + (
            threads if self.device == "cpu" else "" if self.device == "cuda" else f", {self.device}"
        )

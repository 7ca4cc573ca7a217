"""Web pages that come in place of a file: Google Drive's question, its refusals, and other hosts' notices."""

import re
from urllib.parse import urlsplit

import requests

from benchkit.download.web import DownloadError, ask, checked, locate

_QUOTA = re.compile(r"too many users|quota", re.IGNORECASE)
_confirmed: dict[object, str] = {}  # Where Drive last sent each file from, which spares the question.


def get_file(url: str, headers: dict[str, str]) -> requests.Response:
    """One attempt at the file itself. The body is still to be read."""
    address = _confirmed.pop(locate(url), url)
    response = ask(address, headers)
    if urlsplit(url).netloc == "drive.google.com":
        for _ in range(2):  # It asks before it sends a file too large for its virus scan, and may then refuse.
            if _is_page(response):
                is_cut = response.status_code in (requests.codes.partial_content, requests.codes.range_not_satisfiable)
                address = _next_address(url, ask(address) if is_cut else response)
                response = ask(address, headers)
    if _is_page(checked(response)) and response.ok:
        response.close()
        raise page_instead(url)
    if address != url:
        _confirmed[locate(url)] = address
    return response


def page_instead(url: str) -> DownloadError:
    return DownloadError(f"{url} answered with a web page in place of the file")


def _is_page(response: requests.Response) -> bool:
    is_html = response.headers.get("Content-Type", "").startswith("text/html")
    return is_html and "Content-Disposition" not in response.headers


def _next_address(url: str, page: requests.Response) -> str:
    """Where Drive's form leads. Any other page is a refusal, whatever its status."""
    from bs4 import BeautifulSoup  # Slow to import, as gdown is.
    from gdown.download import get_url_from_gdrive_confirmation
    from gdown.exceptions import FileURLRetrievalError

    try:
        return get_url_from_gdrive_confirmation(page.text)
    except FileURLRetrievalError:
        said = BeautifulSoup(page.text, "html.parser").select("title, p.uc-error-subcaption")
    if any(_QUOTA.search(part.get_text()) for part in said):
        raise DownloadError(f"Google Drive's download quota for {url} is spent, which can last 24 hours")
    if page.status_code not in (requests.codes.unauthorized, requests.codes.forbidden):
        checked(page)
    reason = f" ({' '.join(said[-1].get_text(' ').split())[:200]})" if said else ""
    raise DownloadError(f"Google Drive has closed the link {url}{reason}")

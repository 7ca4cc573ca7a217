import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchkit.download import cache_path, fetch
from benchkit.errors import BenchkitError
from benchkit.storage import digest

URL, CONTENT = "https://host.example/some%20folder/file.bin", b"weights" * 1000


@pytest.fixture
def mirrored(tmp_path):
    path = tmp_path / "mirror/host.example/some folder/file.bin"
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    return path


@pytest.fixture(params=["folder", "server"])
def mirror(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield
        return
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("BENCHKIT_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def test_a_file_is_fetched_once(mirror, mirrored):
    fetch(URL, digest(CONTENT))
    mirrored.unlink()
    assert fetch(URL, digest(CONTENT)).read_bytes() == CONTENT


def test_a_damaged_copy_is_fetched_again(mirror, mirrored):
    fetch(URL, digest(CONTENT)).write_bytes(CONTENT[:10])
    assert fetch(URL, digest(CONTENT)).read_bytes() == CONTENT


def test_a_wrong_checksum_keeps_nothing(mirror, mirrored):
    with pytest.raises(BenchkitError, match=r"file\.bin does not have the expected checksum"):
        fetch(URL, digest(b"another"))
    assert not list(cache_path(URL).parent.iterdir())


def test_a_failure_says_where_to_put_the_file(mirror):
    with pytest.raises(BenchkitError, match=r"\((HTTP 404|No such file or directory)\)") as failure:
        fetch(URL, digest(CONTENT))
    assert str(failure.value).endswith(f"save {URL} as {cache_path(URL)}")

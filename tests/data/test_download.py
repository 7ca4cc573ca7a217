import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from time import sleep, time
from types import SimpleNamespace

import pytest
import requests

from benchkit.data.sources.listings import direct_url, list_bucket, list_drive_folder
from benchkit.download.files import AT_ONCE, CHUNK_BYTES, cache_path, download, fetch
from benchkit.download.ranges import RemoteFile
from benchkit.download.web import PAUSES, DownloadError, locate
from benchkit.errors import BenchkitError
from benchkit.storage import digest
from tests.data.files import write
from tests.internet import HTML, QUOTA_PAGE, Reply

ADDRESS = "host.example/some folder/file.bin"
URL, CONTENT = "https://host.example/some%20folder/file.bin", random.Random(0).randbytes(10 * CHUNK_BYTES)
DRIVE = direct_url("https://drive.google.com/file/d/some-id/view?usp=sharing")


@pytest.fixture(params=["folder", "server"])
def serve(request, tmp_path):
    """Puts content at URL, in either kind of mirror."""
    if request.param == "server":
        files = request.getfixturevalue("internet").files
        return lambda content: files.update({ADDRESS: content})
    path = tmp_path / "mirror" / ADDRESS
    path.parent.mkdir(parents=True)
    return path.write_bytes


@pytest.fixture
def host(internet):
    internet.files[ADDRESS] = CONTENT
    return internet


def fetched(url=URL):
    return download(url, cache_path(url)).read_bytes()


def test_a_file_is_fetched_once(serve, capsys):
    serve(CONTENT)
    fetch(URL, digest(CONTENT))
    serve(b"gone")
    assert fetch(URL, digest(CONTENT)).read_bytes() == CONTENT
    is_local = isinstance(locate(URL), Path)  # Copying from a folder is no download.
    assert capsys.readouterr().err == ("" if is_local else f"Downloading {URL} (655.4 kB)\n")


def test_a_damaged_copy_is_fetched_again(serve):
    serve(CONTENT)
    fetch(URL, digest(CONTENT)).write_bytes(CONTENT[:10])
    assert fetch(URL, digest(CONTENT)).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("content", "message"),
    [(CONTENT, "does not have the expected checksum"), (b"\n<!doctype HTML>", "a web page")],
    ids=["file", "page"],
)
def test_a_wrong_file_is_not_kept(serve, content, message):
    serve(content)
    with pytest.raises(BenchkitError, match=message):
        fetch(URL, digest(b"another"))
    assert not list(cache_path(URL).parent.iterdir())


def test_a_failure_says_where_to_put_the_file(serve):
    with pytest.raises(BenchkitError, match=r"\((HTTP 404|No such file or directory)\)") as failure:
        fetch(URL, digest(CONTENT))
    assert str(failure.value).endswith(f"save {URL} as {cache_path(URL)}")


def test_a_download_that_keeps_dropping_resumes_each_time(host):
    host.faults[ADDRESS] = [CHUNK_BYTES] * 9
    assert fetched() == CONTENT
    assert [seen.range for seen in host.seen[1:]] == [f"bytes={n * CHUNK_BYTES}-" for n in range(1, 10)]


def test_a_server_that_ignores_the_range_is_read_from_the_start(host):
    host.honours_ranges, host.faults[ADDRESS] = False, [3 * CHUNK_BYTES, CHUNK_BYTES]
    assert fetched() == CONTENT


@pytest.mark.parametrize("later", [CONTENT, CONTENT[::-1]], ids=["same", "changed"])
def test_a_later_run_resumes_unless_the_file_has_changed(host, later):
    host.faults[ADDRESS] = [2 * CHUNK_BYTES, Reply(200, b"Come back later", HTML)]
    with pytest.raises(DownloadError, match="a web page in place of the file"):
        fetched()
    host.files[ADDRESS] = later
    assert fetched() == later
    assert host.seen[-1].range == f"bytes={2 * CHUNK_BYTES}-"


def test_a_part_longer_than_the_file_is_dropped(host):
    cache_path(URL).parent.mkdir(parents=True)
    cache_path(URL).with_name(".file.bin.partial").write_bytes(CONTENT + b"more")
    assert fetched() == CONTENT


def test_it_waits_as_long_as_the_server_asks(host):
    asks = ["17", formatdate(time() + 60, usegmt=True), "soon"]
    host.faults[ADDRESS] = [Reply(429, headers={"Retry-After": ask}) for ask in asks]
    assert fetched() == CONTENT
    assert host.pauses == [17, pytest.approx(60, abs=10), PAUSES[2]]


@pytest.mark.parametrize(
    ("reply", "pauses"), [(Reply(503), PAUSES), (Reply(403), ()), (Reply(429, headers={"Retry-After": "7200"}), ())]
)
def test_it_backs_off_only_while_that_may_help(host, reply, pauses):
    host.faults[ADDRESS] = [reply] * 20
    with pytest.raises(DownloadError, match=f"HTTP {reply.status}"):
        fetched()
    assert host.pauses == list(pauses)


def test_an_offline_machine_is_told_at_once(internet):
    internet.shutdown()
    internet.server_close()
    with pytest.raises(DownloadError, match="no connection"):
        fetched()
    assert not internet.pauses


def test_drive_asks_before_each_attempt(internet):
    internet.add_drive_file("some-id", CONTENT)
    internet.faults["drive.usercontent.google.com/download"] = [CHUNK_BYTES]
    assert fetched(DRIVE) == CONTENT
    assert internet.seen[-1] == ("drive.usercontent.google.com/download?id=some-id&confirm=t", f"bytes={CHUNK_BYTES}-")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(200, QUOTA_PAGE, HTML), "quota .* 24 hours"),
        (Reply(200, b"<title>Sign in</title>", HTML), r"has closed the link .* \(Sign in\)"),
        (Reply(403, b'<p class="uc-error-subcaption">Ask the owner.</p>', HTML), "has closed the link .*Ask the owner"),
        (Reply(404, b"<title>Not found</title>", HTML), "HTTP 404"),
    ],
)
def test_drive_s_quota_is_told_from_a_closed_link(internet, reply, message):
    internet.faults["drive.google.com/uc"] = [reply]
    with pytest.raises(DownloadError, match=message):
        fetched(DRIVE)


def test_drive_s_passing_fault_and_a_form_cut_to_the_range_are_got_past(internet):
    internet.add_drive_file("some-id", CONTENT)
    internet.faults["drive.google.com/uc"] = [Reply(503, b"<title>Error</title>", HTML), Reply(206, b"<!DO", HTML)]
    assert RemoteFile(DRIVE, len(CONTENT)).read(4) == CONTENT[:4]


def test_gdown_lists_a_folder_as_the_mirror_does(internet, monkeypatch):
    url, request = f"https://drive.google.com/drive/folders/{'f' * 33}", requests.Session.request
    internet.add_drive_folder("f" * 33, {"a.png": b"", "inner/b (1).png": b""})
    mirrored = list_drive_folder(url)
    assert [str(each.path) for each in mirrored] == ["Shared/a.png", "Shared/inner/b (1).png"]

    def to_the_server(session, method, url, **options):
        return request(session, method, f"{internet.url}/{url.partition('://')[2]}", **options)

    monkeypatch.setattr(requests.Session, "request", to_the_server)
    monkeypatch.delenv("BENCHKIT_MIRROR")
    assert list_drive_folder(url) == mirrored
    with pytest.raises(DownloadError, match="the link may be closed"):
        list_drive_folder(url + "x")


def test_free_space_is_checked_first(host, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(BenchkitError, match=r"needs 655\.4 kB but .* has 1\.0 kB free"):
        fetched()


def test_a_few_run_at_a_time_and_each_file_is_fetched_by_one(internet):
    answer, running, most = internet.answer, set(), []

    def slowly(*request):
        running.add(threading.get_ident())
        sleep(0.05)
        most.append(len(running))
        running.remove(threading.get_ident())
        return answer(*request)

    internet.answer = slowly
    internet.files = {f"host.example/{index}": b"%d" % index for index in range(8)}
    with ThreadPoolExecutor(16) as pool:
        assert (
            list(pool.map(fetched, [f"https://{name}" for name in internet.files] * 2))
            == [*internet.files.values()] * 2
        )
    assert len(internet.seen) == 8 and 1 < max(most) <= AT_ONCE


def test_a_listing_is_followed_to_its_last_page(internet):
    names = [f"in/a ({index}).txt" for index in range(3)]
    internet.files = {f"storage.googleapis.com/bucket/{name}": name.encode() for name in [*names, "out/b.txt"]}
    internet.page_size = 2
    listed = list(list_bucket("https://storage.googleapis.com/bucket/in"))
    assert [download(each.url, cache_path(each.url), each.checksum).read_text() for each in listed] == names
    assert len(internet.asked("/o?")) == 2


def test_part_of_a_file_can_be_read(serve):
    serve(CONTENT)
    with io.BufferedReader(RemoteFile(URL, len(CONTENT))) as file:
        file.seek(-5, io.SEEK_END)
        assert file.read(100) == CONTENT[-5:]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, CONTENT),
        Reply(206, CONTENT[1:5], {"Content-Range": f"bytes 1-4/{len(CONTENT)}"}),
        Reply(206, CONTENT[:4], {"Content-Range": "bytes 0-3/99"}),
        Reply(200, b"<html>", HTML),
    ],
    ids=["whole", "shifted", "changed", "page"],
)
def test_a_reply_that_is_not_the_range_is_refused(host, reply):
    host.faults[ADDRESS] = [reply]
    with pytest.raises(DownloadError, match=r"did not send the part|a web page"):
        RemoteFile(URL, len(CONTENT)).read(4)


@pytest.mark.parametrize("over_ours", [False, True])
def test_a_wrong_file_that_somebody_saved_in_the_cache_is_kept(serve, over_ours):
    serve(CONTENT)
    path = fetch(URL, digest(CONTENT)) if over_ours else cache_path(URL)
    write({path: b"theirs"})
    assert fetch(URL, digest(CONTENT)).read_bytes() == CONTENT and path.read_bytes() == b"theirs"


def test_an_address_cannot_leave_the_cache_or_share_a_place_in_it():
    assert cache_path("https://host.example/../%2e%2e/a") == cache_path("https://host.example/a")
    assert cache_path(f"{URL}?part=1") != cache_path(f"{URL}?part=2")

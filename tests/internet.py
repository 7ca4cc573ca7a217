"""A loopback server that plays every host, reached as BENCHKIT_MIRROR, with their layouts and their bad manners."""

import hashlib
import json
import re
import threading
from base64 import b64encode
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from benchkit.storage import digest

HTML = {"Content-Type": "text/html; charset=utf-8"}
CONFIRMED = "drive.usercontent.google.com/download"
QUOTA_PAGE = b'<!DOCTYPE html><p class="uc-error-subcaption">Too many users have viewed this file recently.</p>'


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}


class Seen(NamedTuple):
    address: str
    range: str | None


class Internet(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # By host and path, or by Drive's id.
        self.drive_folders = {}
        self.scanned = set()  # Drive files that come after a warning.
        self.faults = defaultdict(list)  # What each address's next requests get: a Reply, or bytes to stop after.
        self.honours_ranges = True
        self.page_size = 1000
        self.seen, self.pauses = [], []
        self.sent = 0  # Bytes, in all replies' bodies.

    def handle_error(self, request, address):
        """Clients may hang up."""

    def asked(self, part):
        return [seen for seen in self.seen if part in seen.address]

    def add_drive_file(self, identifier, content):
        self.files[identifier] = content
        self.scanned.add(identifier)

    def add_drive_folder(self, identifier, files, title="Shared"):
        children = defaultdict(dict)
        for path, content in files.items():
            name, _, rest = path.partition("/")
            children[name][rest] = content
        links = []
        for name, inside in children.items():
            child = digest([identifier, name])[:33]
            if "" in inside:
                self.files[child] = inside[""]
                links.append(f'<a href="https://drive.google.com/file/d/{child}/view?usp=drive_web">{name}</a>')
            else:
                self.add_drive_folder(child, inside, name)
                links.append(f'<a href="https://drive.google.com/drive/folders/{child}"><div>{name}</div></a>')
        self.drive_folders[identifier] = f"<!DOCTYPE html><title>{title}</title>{''.join(links)}".encode()

    def answer(self, address, query, headers):
        if address == "drive.google.com/embeddedfolderview" and query["id"] in self.drive_folders:
            return Reply(200, self.drive_folders[query["id"]], HTML)
        if address == "drive.google.com/uc" and query["id"] in self.scanned:
            fields = (
                f'<input type="hidden" name="id" value="{query["id"]}"><input type="hidden" name="confirm" value="t">'
            )
            form = f'<form id="download-form" action="https://{CONFIRMED}">{fields}</form>'
            return Reply(200, f"<!DOCTYPE html>{form}".encode(), HTML)
        if address.startswith("www.dropbox.com") and query.get("dl") != "1":
            return Reply(200, b"<!DOCTYPE html>A preview", HTML)
        if bucket := re.fullmatch(r"(storage.googleapis.com)/storage/v1/b/(\w+)/o", address):
            return self._list(f"{bucket[1]}/{bucket[2]}/", query)
        if (content := self.files.get(query.get("id", address))) is None:
            return Reply(404)
        tag = f'"{digest(content)}"'
        about = {"ETag": tag, "Content-Disposition": "attachment"}
        if not (self.honours_ranges and "Range" in headers and headers.get("If-Range", tag) == tag):
            return Reply(200, content, about)
        first, last = headers["Range"].removeprefix("bytes=").split("-")
        first, last = int(first), int(last or len(content) - 1)
        if first >= len(content):
            return Reply(416, b"", {"Content-Range": f"bytes */{len(content)}"})
        return Reply(206, content[first : last + 1], about | {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

    def _list(self, root, query):
        names = sorted(name for name in self.files if name.startswith(root + query["prefix"]))
        start = int(query.get("pageToken", 0))
        items = [
            {
                "name": name.removeprefix(root),
                "size": str(len(self.files[name])),
                "md5Hash": b64encode(hashlib.md5(self.files[name]).digest()).decode(),
            }
            for name in names[start : start + self.page_size]
        ]
        more = {"nextPageToken": str(start + self.page_size)} if start + self.page_size < len(names) else {}
        return Reply(200, json.dumps({"items": items} | more).encode())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = urlsplit(self.path)
        address, query = unquote(parts.path[1:]), dict(parse_qsl(parts.query))
        self.server.seen.append(Seen(unquote(self.path[1:]), self.headers["Range"]))
        fault = self.server.faults[address].pop(0) if self.server.faults[address] else None
        reply = fault if isinstance(fault, Reply) else self.server.answer(address, query, self.headers)
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            body = reply.body[:fault] if isinstance(fault, int) else reply.body
            self.server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def internet(isolated, monkeypatch, request):
    """The server. Pauses between attempts are noted in its `pauses`, and not waited for."""
    if "shared" in request.fixturenames:  # It sets a mirror too.
        request.getfixturevalue("shared")
    with Internet() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("BENCHKIT_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("benchkit.download.web.sleep", server.pauses.append)
        yield server
        server.shutdown()

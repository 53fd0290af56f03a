"""Downloads, from a small stand-in for the hub."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from relatum.bundle.hub import Hub
from relatum.bundle.manifest import HubFile
from relatum.errors import SetupError

DATA = bytes(range(256)) * 400
FILE = HubFile(
    repository="a/b", revision="c" * 40, name="d.bin", sha256=hashlib.sha256(DATA).hexdigest()
)


@pytest.fixture
def starts(monkeypatch):
    """The offset at which each download began."""
    offsets = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("Range", "=0-").split("=")[1].split("-")[0])
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(DATA) - start)
            self.send_header("Content-Range", f"bytes {start}-{len(DATA) - 1}/{len(DATA)}")
            self.end_headers()
            return start

        def do_GET(self):
            offsets.append(start := self.do_HEAD())
            self.wfile.write(DATA[start:])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: url)
        yield offsets
        server.shutdown()


@pytest.mark.parametrize(
    ("left", "expected"),
    [(DATA[:5000], [5000]), (b"torn", [4, 0]), (DATA, [])],
    ids=["sound", "torn", "whole"],
)
def test_a_download_resumes_from_what_is_sound(starts, tmp_path, left, expected):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / f"{FILE.sha256[:32]}.part").write_bytes(left)
    assert Hub(tmp_path).path(FILE).read_bytes() == DATA
    assert starts == expected


def test_a_cached_file_is_fetched_again_only_if_damaged(starts, tmp_path):
    Hub(tmp_path).path(FILE)
    Hub(tmp_path).path(FILE).write_bytes(DATA[::-1])
    assert Hub(tmp_path).path(FILE).read_bytes() == DATA
    assert starts == [0, 0]


def test_a_folder_takes_the_place_of_the_hub_and_its_error_says_how_to_do_without(starts, tmp_path):
    with pytest.raises(SetupError, match="--only cat,cat-fast,spatial"):
        Hub(tmp_path / "cache", tmp_path).path(FILE)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/d.bin").write_bytes(DATA)
    assert Hub(tmp_path / "cache", tmp_path).path(FILE) == tmp_path / "a/b/d.bin"
    assert starts == []

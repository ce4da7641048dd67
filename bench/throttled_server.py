"""Serves a folder as an object store would: each reply starts late, and comes at a fixed rate."""

import contextlib
import http.server
import multiprocessing
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

LATENCY = 0.03  # Seconds.
RATE = 20e6  # Bytes a second, on each connection.
_PIECE = 1 << 19


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, folder: Path, *arguments: Any) -> None:
        self._folder = folder
        with contextlib.suppress(ConnectionError):
            super().__init__(*arguments)

    def do_GET(self) -> None:
        start = time.monotonic() + LATENCY
        path = self._folder / self.path.partition("?")[0].rpartition("/")[2]
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, end = (int(asked[1]), min(int(asked[2]) + 1, size)) if asked else (0, size)
        time.sleep(LATENCY)
        self.send_response_only(206 if asked else 200)
        self.send_header("Content-Length", str(end - first))
        self.send_header("Content-Range", f"bytes {first}-{end - 1}/{size}")
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string(path.stat().st_mtime))
        self.end_headers()
        with path.open("rb") as file:
            for offset in range(first, end, _PIECE):
                count = min(_PIECE, end - offset)
                time.sleep(max(0, start + (offset + count - first) / RATE - time.monotonic()))
                self.connection.sendfile(file, offset, count)


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Yields the server's URL. The server takes any bucket's name, and checks no signature."""
    with _Server(("127.0.0.1", 0), partial(_Handler, folder)) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()

"""A server of the tests' own, for what real ones cannot be made to do on command.

It serves one set of files as a web server, as S3 and as the Hugging Face Hub do.
"""

import contextlib
import http.server
import json
import re
import socket
import struct
import threading
import zlib
from dataclasses import dataclass, field
from urllib.parse import parse_qs, quote_plus, unquote

COMMIT = "c0" * 20


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""

    def encode(self):
        """Returns the reply's bytes. A header whose value is None is left out."""
        headers = {"Content-Length": len(self.body)} | self.headers
        lines = [f"{name}: {value}\r\n" for name, value in headers.items() if value is not None]
        return f"HTTP/1.1 {self.status} Any\r\n{''.join(lines)}\r\n".encode() + self.body

    def but(self, **headers):
        changed = {name.replace("_", "-"): value for name, value in headers.items()}
        return Reply(self.status, self.headers | changed, self.body)


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        path, _, self.query = self.path.partition("?")
        self.name = unquote(path)
        self.server.log.append((self.name, self.query, self.headers))
        if reply := self.server.intercept(self, self.server.reply_to(self)):
            self.wfile.write(reply.encode())

    do_HEAD = do_CONNECT = do_GET  # noqa: N815

    def hang_up(self, after=b"", reset=False):
        self.wfile.write(after)
        if reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        self.close_connection = True

    def stall(self, after=b""):
        """Sends `after`, and then waits until the client has gone."""
        self.hang_up(after)
        self.rfile.read(1)


class MockServer(http.server.ThreadingHTTPServer):
    """`files` are named "/bucket/FOLDER/NAME". FOLDER is also the Hub's model "bucket/FOLDER".

    `intercept(request, reply)` returns the reply to send, or None if it has seen to that.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.log = []
        self.intercept = lambda request, reply: reply
        self.page_size = 1000
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, folder, files):
        self.files |= {f"/bucket/{folder}/{name}": contents for name, contents in files.items()}

    def location(self, kind, folder):
        return f"{self.url if kind == 'http' else f'{kind}:/'}/bucket/{folder}"

    def reply_to(self, request):
        if found := re.fullmatch(r"/api/models(/.+?)/revision/.+", request.name):
            siblings = [{"rfilename": name} for name in self._names_in(f"{found[1]}/")]
            return Reply(200, body=json.dumps({"sha": COMMIT, "siblings": siblings}).encode())
        if found := re.fullmatch(rf"(/.+?)/resolve/{COMMIT}(/.+)", request.path):
            return Reply(302, {"Location": f"{found[1]}{found[2]}?Signature=SECRET"})
        if "list-type=2" in request.query:
            return self._listing(
                {key: values[0] for key, values in parse_qs(request.query).items()}
            )
        if (contents := self.files.get(request.name)) is None:
            return Reply(404)
        etag = f'"{zlib.crc32(contents)}"'
        if request.headers.get("If-Match", etag) != etag:
            return Reply(412)
        first, last = map(
            int, re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"]).groups()
        )
        if not (body := contents[first : last + 1]):
            return Reply(416)
        extent = f"bytes {first}-{first + len(body) - 1}/{len(contents)}"
        return Reply(206, {"ETag": etag, "Content-Range": extent}, body)

    def _names_in(self, folder):
        return sorted(name[len(folder) :] for name in [*self.files] if name.startswith(folder))

    def _listing(self, query):
        prefix, start = query.get("prefix", ""), int(query.get("continuation-token", 0))
        names, end = self._names_in(f"/bucket/{prefix}"), start + self.page_size
        keys = "".join(f"<Key>{quote_plus(prefix + name)}</Key>" for name in names[start:end])
        more = f"<NextContinuationToken>{end}</NextContinuationToken>"
        truncated = f"<IsTruncated>{str(end < len(names)).lower()}</IsTruncated>"
        return Reply(
            200, body=f"<ListBucketResult>{keys}{truncated}{more}</ListBucketResult>".encode()
        )

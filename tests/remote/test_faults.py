"""A server that is slow, flaky, changing or wrong gives the right bytes or an error."""

import io
import itertools
import json
import os
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from harness import use_python_package
from mock_server import Reply
from samples import ONE_FILE, TENSORS, assert_loads, sharded, tensors

use_python_package()

import tensorferry as ferry  # noqa: E402

KINDS = ["http", "s3", "hf"]


def halfway(reply):
    """Returns the reply up to the middle of its body, or of its headers if it has no body."""
    whole = reply.encode()
    return whole[: -(len(reply.body) // 2 + 1 if reply.body else len(whole) // 2)]


TRANSIENT = {
    "408": lambda request, reply: Reply(408),
    "429": lambda request, reply: Reply(429, {"Retry-After": 0}),
    "503": lambda request, reply: Reply(503, body=b"<Code>SlowDown</Code>" * 10_000),
    "reset": lambda request, reply: request.hang_up(halfway(reply), reset=True),
    "short": lambda request, reply: request.hang_up(halfway(reply)),
    "no-reply": lambda request, reply: request.hang_up(),
    "half-the-headers": lambda request, reply: request.hang_up(reply.encode()[:30]),
    "stall": lambda request, reply: request.stall(halfway(reply)),
}


def at_each_request(server, kind, files, faults, check):
    """Calls `check(location)` for each fault at each request that it makes. Each has a folder."""
    counts, planned, struck = defaultdict(itertools.count), {}, set()

    def intercept(request, reply):
        folder = "case" + request.path.split("case")[1] + "case"
        number, fault = planned.get(folder, (None, None))
        if next(counts[folder]) != number:
            return reply
        struck.add(folder)
        return fault(request, reply)

    server.intercept = intercept
    server.add("case-case", files)
    check(server.location(kind, "case-case"))
    for number, name in itertools.product(range(len(server.log)), faults):
        planned[f"case-{name}-{number}-case"] = number, faults[name]
        server.add(f"case-{name}-{number}-case", files)
    with ThreadPoolExecutor(16) as threads:
        results = [*threads.map(check, [server.location(kind, folder) for folder in planned])]
    assert struck == planned.keys()
    return results


@pytest.mark.parametrize("kind", KINDS)
def test_a_transient_fault_at_each_request_in_turn_is_survived(server, monkeypatch, kind):
    monkeypatch.setenv("FERRY_HTTP_TIMEOUT", "1")
    server.page_size = 2
    cases = at_each_request(
        server, kind, sharded(), TRANSIENT, lambda at: assert_loads(ferry.open(at))
    )
    assert len(cases) >= 8 * len(TRANSIENT)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_at_each_request_in_turn_never_mixes_versions(server, kind):
    newer = tensors(seed=1)

    def change(request, reply):
        folder = "case" + request.path.split("case")[1] + "case"
        server.add(folder, {"model.safetensors": safetensors.numpy.save(newer)})
        return server.reply_to(request)

    def outcome(location):
        try:
            arrays = ferry.open(location).load("cpu")
        except ferry.IoError as error:
            assert "changed on the server" in str(error)
            return "refused"
        found = {name: bytes(memoryview(array)) for name, array in arrays.items()}
        versions = [{name: t.tobytes() for name, t in each.items()} for each in (TENSORS, newer)]
        return versions.index(found)

    assert set(at_each_request(server, kind, ONE_FILE, {"change": change}, outcome)) == {
        1,
        "refused",
    }


@pytest.fixture
def checkpoint(server, monkeypatch):
    monkeypatch.setenv("FERRY_HTTP_RETRIES", "2")
    server.add("m", ONE_FILE)
    opened = ferry.open(server.location("http", "m/model.safetensors"))
    server.log.clear()
    return opened


def test_a_file_overwritten_during_the_last_reply_is_noticed(server, checkpoint):
    newer = safetensors.numpy.save(tensors(seed=1))

    def overwrite(request, reply):
        server.add("m", {"model.safetensors": newer})
        return Reply(reply.status, reply.headers, reply.body[:-100] + newer[-100:])

    server.intercept = overwrite
    with pytest.raises(ferry.IoError, match="changed on the server"):
        checkpoint.load("cpu")


def chunked(reply, extra):
    body = reply.body + extra
    framed = Reply(206, reply.headers, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))
    return framed.but(Content_Length=None, Transfer_Encoding="chunked")


def with_range(reply, change):
    first, last, size = map(int, reply.headers["Content-Range"][6:].replace("-", "/").split("/"))
    return reply.but(Content_Range="bytes {}-{}/{}".format(*change(first, last, size)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda reply: reply.but(ETag='"other"'), "changed"),
        (lambda reply: reply.but(ETag=None), "changed"),
        (lambda reply: with_range(reply, lambda a, b, size: (a, b, size + 1)), "changed"),
        (lambda reply: with_range(reply, lambda a, b, size: (a - 1, b - 1, size)), "Content-Range"),
        (lambda reply: with_range(reply, lambda a, b, size: (a, b, "*")), "Content-Range"),
        (lambda reply: reply.but(Content_Range=None), "Content-Range"),
        (lambda reply: reply.but(Content_Length=1), "Content-Length"),
        (lambda reply: reply.but(Content_Encoding="gzip"), 'encoding "gzip"'),
        (lambda reply: chunked(reply, b"more"), "more than the"),
        (lambda reply: Reply(200, reply.headers, reply.body), "ignores requests for a range"),
        (lambda reply: Reply(400), "HTTP 400"),
        (lambda reply: Reply(403), "HTTP 403"),
    ],
)
def test_a_wrong_reply_is_refused_and_not_retried(server, checkpoint, spoil, message):
    server.intercept = lambda request, reply: spoil(reply)
    with pytest.raises(ferry.IoError, match=message):
        checkpoint.load("cpu")
    assert checkpoint.read_stats().retries == 0


@pytest.mark.parametrize(
    "alter",
    [
        lambda reply: chunked(reply, b""),
        lambda reply: reply.but(ETag="W/" + reply.headers["ETag"]),
        lambda reply: reply.but(ETag=None),
    ],
    ids=["chunked", "weak ETag", "no validator"],
)
def test_an_unusual_server_is_read(server, alter):
    server.add("m", ONE_FILE)
    server.intercept = lambda request, reply: alter(reply)
    assert_loads(ferry.open(server.location("http", "m/model.safetensors")))


def test_a_retry_resumes_at_the_byte_that_was_reached_and_is_recorded(server, checkpoint, tmp_path):
    before = checkpoint.read_stats()
    server.intercept = lambda request, reply: (
        request.hang_up(reply.encode()[: 70_000 - len(reply.body)])
        if len(reply.body) > 70_000
        else reply
    )
    with ferry.trace(tmp_path / "trace.json"):
        assert_loads(checkpoint)
    stats, rest = checkpoint.read_stats(), len(ONE_FILE["model.safetensors"]) - 65536
    assert stats.retries == rest // 70_000 > 2  # More than are allowed without progress.
    assert stats.fetched_bytes - before.fetched_bytes == rest + 1
    assert stats.requests - before.requests == len(server.log)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    fetches = [event["args"] for event in events if event["name"] == "fetch"]
    assert sum(fetch["bytes"] for fetch in fetches) == rest + 1
    assert sum("error" in fetch for fetch in fetches) == stats.retries
    assert sum(event["name"] == "retry" for event in events) == stats.retries


def test_retry_after_is_obeyed_within_a_limit(server, checkpoint, tmp_path):
    replies = iter([Reply(429, {"Retry-After": 1})])
    server.intercept = lambda request, reply: next(replies, reply)
    with ferry.trace(tmp_path / "trace.json"):
        assert_loads(checkpoint)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    [pause] = [event for event in events if event["name"] == "retry"]
    assert pause["dur"] >= 1e6 and "429" in pause["args"]["after"]
    server.intercept = lambda request, reply: Reply(503, {"Retry-After": 86400})
    with pytest.raises(ferry.IoError, match="a pause of 86400 s, over the limit of 60"):
        checkpoint.load("cpu")


def test_a_load_gives_up_once_and_the_next_starts_afresh(server, monkeypatch):
    monkeypatch.setenv("FERRY_HTTP_RETRIES", "2")
    monkeypatch.setenv("FERRY_HTTP_CONNECTIONS", "2")
    many = tensors(count=20)
    server.add("m", sharded(many))
    checkpoint = ferry.open("s3://bucket/m")
    server.log.clear()
    server.intercept = lambda request, reply: Reply(500)
    with pytest.raises(ferry.IoError, match=r"HTTP 500.*gave up on http://127.* after 3 tries"):
        checkpoint.load("cpu")
    assert len(server.log) <= 2 * 3
    server.intercept = lambda request, reply: reply
    assert_loads(checkpoint, many)


def test_a_server_that_is_not_there_is_named():
    with pytest.raises(ferry.IoError, match=r"connect.*gave up on http://127.* after 4 tries"):
        ferry.open("s3://bucket/key")


def test_a_trickle_counts_as_a_stall(server, monkeypatch):
    monkeypatch.setenv("FERRY_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("FERRY_HTTP_RETRIES", "0")
    server.add("m", ONE_FILE)

    def trickle(request, reply):
        request.wfile.write(reply.encode()[: -len(reply.body)])
        while not threading.Event().wait(0.05):
            request.wfile.write(b"x")

    server.intercept = trickle
    with pytest.raises(ferry.IoError, match="stalled for 1 s"):
        ferry.open("s3://bucket/m/model.safetensors")


@pytest.mark.parametrize(
    ("location", "start", "repeated"),
    [
        ("s3://bucket/key", b"HTTP/1.1 200 OK\r\n", b"Header: value\r\n"),
        ("s3://bucket/key", b"HTTP/1.1 200 OK\r\nHeader: ", b"value"),
        ("s3://bucket/key", b"", b"HTTP/1.1 103 Early Hints\r\n\r\n"),
        ("s3://bucket/", b"HTTP/1.1 200 OK\r\n\r\n<ListBucketResult>", b"<Key>a</Key>"),
        ("hf://bucket/m", b'HTTP/1.1 200 OK\r\n\r\n{"siblings": [', b'{"rfilename": "a"},'),
    ],
)
def test_an_endless_reply_meets_a_limit(server, location, start, repeated):
    def endless(request, _):
        request.wfile.write(start)
        while True:
            request.wfile.write(repeated * 1000)

    server.intercept = endless
    with pytest.raises(ferry.IoError, match="longer than the limit"):
        ferry.open(location)


def test_an_endless_listing_meets_a_limit(server):
    server.add("m", ONE_FILE)
    server.page_size = 0
    with pytest.raises(ferry.IoError, match="limit of 100 pages"):
        ferry.open("s3://bucket/m/")


def test_a_vast_header_is_refused_before_it_is_fetched(server):
    server.add("m", {"f": (1 << 40).to_bytes(8, "little") + b"{" + b" " * 70_000})
    server.intercept = lambda _, reply: with_range(reply, lambda a, b, size: (a, b, 1 << 50))
    with pytest.raises(ferry.BadFormatError, match="limit"):
        ferry.open("s3://bucket/m/f")
    assert len(server.log) == 1


@pytest.mark.parametrize("location", ["s3://bucket/", "hf://bucket/m"])
def test_a_page_in_place_of_a_listing_is_refused(server, location):
    server.intercept = lambda request, reply: Reply(200, body=b"<html>Please log in</html>")
    with pytest.raises(ferry.Error, match=r"not a listing|not valid JSON"):
        ferry.open(location)


WAITS = {
    "stalled": lambda request: request.stall(),
    "paused": lambda request: Reply(429, {"Retry-After": 60}),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_stop_token_ends_a_load(server, checkpoint, wait):
    stop = ferry.StopToken()
    server.intercept = lambda request, _: (
        threading.Timer(0.1, stop.request_stop).start() or wait(request)
    )
    with pytest.raises(ferry.CancelledError):
        checkpoint.load("cpu", stop=stop)
    assert len(server.log) == 1 and checkpoint.read_stats().retries == 0


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_ctrl_c_ends_an_opening_and_a_load(server, checkpoint, wait):
    server.intercept = lambda request, _: os.kill(os.getpid(), signal.SIGINT) or wait(request)
    for call in lambda: ferry.open("hf://bucket/m"), lambda: checkpoint.load("cpu"):
        with pytest.raises(KeyboardInterrupt):
            call()
    assert len(server.log) == 2


def test_ctrl_c_ends_a_raw_read_and_the_opening_of_a_zip(server, checkpoint):
    archive = io.BytesIO()
    np.savez(archive, **tensors())
    server.add("zip", {"a.npz": archive.getvalue()})

    def stall_small_reads(request, reply):
        if len(reply.body) != 30:  # The size of a member's own header.
            return reply
        if not interrupted.is_set():
            interrupted.set()
            os.kill(os.getpid(), signal.SIGINT)
        return request.stall()

    server.intercept = stall_small_reads
    for call in (
        lambda: checkpoint.read_file(0, 150_000, 30),
        lambda: ferry.open("s3://bucket/zip/a.npz"),
    ):
        interrupted = threading.Event()
        with pytest.raises(KeyboardInterrupt):
            call()


def test_the_set_number_of_requests_is_in_flight(server, monkeypatch):
    monkeypatch.setenv("FERRY_HTTP_CONNECTIONS", "24")
    many = tensors(count=48)
    server.add("m", sharded(many))
    checkpoint = ferry.open("s3://bucket/m")
    together, ports = threading.Barrier(24, timeout=30), set()

    def hold(request, reply):
        ports.add(request.client_address)
        together.wait()
        return reply

    server.intercept = hold
    assert_loads(checkpoint, many)
    assert len(ports) == 24
    monkeypatch.setenv("FERRY_HTTP_CONNECTIONS", "0")
    with pytest.raises(ferry.InvalidArgumentError, match="from 1 to 128"):
        ferry.open("s3://bucket/m")

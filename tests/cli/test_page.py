"""`ferry page`, and the trace that it leaves."""

import itertools
import json
import os
import signal
import subprocess
from collections import defaultdict

import numpy as np
import pytest
import safetensors.numpy

from harness import BUILD, ferry, ferry_json
from models import as_safetensors_reads

LAYER = 2 * 4096


@pytest.fixture
def model(tmp_path):
    random = np.random.default_rng(0)
    names = [f'h.{layer}.{part}\n"' for layer in range(12) for part in ["attn", "mlp"]]
    tensors = {name: random.random(1024, np.float32) for name in names}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def page(model, *arguments, **options):
    return ferry_json("page", model, "--device", "cpu", "--verify", *arguments, **options)


def test_layers_are_swept_within_the_budgets(model):
    report = page(model, "--device-budget", "48 KiB", "--host-budget", "16k", "--passes", "4")
    assert {tensor["name"]: tensor for tensor in report["tensors"]} == as_safetensors_reads(model)
    stats = report["stats"]
    assert report["layers"] == 12
    assert stats["hits"] + stats["misses"] == 48
    assert stats["misses"] == 13
    assert stats["peak_device_bytes"] == stats["device_budget"] == 6 * LAYER
    assert stats["peak_host_bytes"] == 2 * LAYER
    assert "hits" in ferry("page", model, "--device-budget", "1MB").stdout


def test_the_policy_decides_what_is_evicted_and_fetched_ahead(model):
    def stats_under(policy):
        return page(model, "--device-budget", "48k", "--passes", "4", "--policy", policy)["stats"]

    # Half of the layers fit, so the least recently used is always the one that is needed soonest.
    recency, sequence = stats_under("recency"), stats_under("sequence")
    assert (recency["misses"], recency["prefetches"]) == (48, 0)
    assert sequence["misses"] == 13
    assert sequence["bytes_to_device"] < recency["bytes_to_device"]


def flip_last_bit_unseen(path):
    """Flips the last bit but keeps the file's size and time, as a failing disk would."""
    before, contents = path.stat(), bytearray(path.read_bytes())
    contents[-1] ^= 1
    path.write_bytes(contents)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_terminal_shows_progress_and_verify_names_a_byte_that_differs(model):
    screen, terminal = os.openpty()
    options = ["--device", "cpu", "--device-budget", "1MB", "--passes", "1000000", "--verify"]
    process = subprocess.Popen([BUILD / "ferry", "page", model, *options], stderr=terminal)
    os.close(terminal)

    def shown_until(last):
        return b"".join(iter(lambda: os.read(screen, 1), last))

    try:
        assert shown_until(b"%").startswith(b"\rpaging [...")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        flip_last_bit_unseen(model)
        process.send_signal(signal.SIGCONT)
        _, message = shown_until(b"\n").split(b"\r\x1b[K")
        assert message.endswith(b"differs from the file at its byte 4095\r")
        assert process.wait() == 1
    finally:
        process.kill()
        os.close(screen)


def test_a_layer_above_the_budget_goes_a_tensor_at_a_time(model):
    assert page(model, "--device-budget", "4096")["layers"] == 24
    assert page(model, "--device-budget", "8192", "--dtype", "f64")["layers"] == 24
    message = ferry("page", model, "--device-budget", "4095", status=1).stderr
    assert "4096" in message
    assert "4095" in message


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--device-budget", "lots"],
        ["--device-budget", "1g", "--passes", "0"],
        ["--device-budget", "1g", "--dtype", "i8"],
        ["--device-budget", "1g", "--read", "quickly"],
        ["--device-budget", "1g", "--policy", "random"],
    ],
)
def test_wrong_usage_exits_with_2(model, arguments):
    assert ferry("page", model, *arguments, status=2).stderr.count("\n") == 1


def tracks_of(path):
    """Returns the slices of each track, keyed by the names of its group and of the track."""
    events = json.loads(path.read_text("utf-8"))["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] in "XC":
            track = names[event["pid"], event["tid"]] if "tid" in event else event["name"]
            tracks[names[event["pid"], None], track].append(event)
    return tracks


def test_a_trace_has_streams_routes_waits_and_pools(model, tmp_path):
    page(model, "--device-budget", "48k", "--trace", tmp_path / "trace.json")
    tracks = tracks_of(tmp_path / "trace.json")
    streams = [slices for (_, name), slices in tracks.items() if name.startswith("stream")]
    assert len(streams) >= 3
    for slices in streams:
        for earlier, later in itertools.pairwise(slices):
            assert earlier["ts"] + earlier["dur"] <= later["ts"] + 1e-6

    slices = [event for events in tracks.values() for event in events if event["ph"] == "X"]
    copies = [event["args"] for event in slices if event["name"] == "copy"]
    assert sum(copy["bytes"] for copy in copies) == 2 * 12 * LAYER
    assert all(copy["route"].endswith("copy by cpu") for copy in copies)
    operations = {event["args"].get("operation") for event in slices}
    waits = [event["args"]["for"] for event in slices if event["name"] == "wait"]
    assert waits
    assert {label for wait in waits for label in wait.split(", ")} <= operations
    assert max(event["args"]["active"] for event in tracks["pools", "cpu"]) >= 6 * LAYER


def test_the_environment_traces_a_whole_run(model, tmp_path):
    ferry("load", model, "--device", "cpu", environment={"FERRY_TRACE": str(tmp_path / "%p.json")})
    [path] = tmp_path.glob("[0-9]*.json")
    arrived = {event["args"]["tensor"] for event in tracks_of(path)["cpu", "events"]}
    assert arrived == set(as_safetensors_reads(model))


def test_a_trace_that_cannot_be_written_is_an_error(model):
    assert "No space left" in ferry("load", model, "--trace", "/dev/full", status=1).stderr

"""The commands that need no file, and what all commands share."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, ferry, ferry_json


def test_demo_verifies_its_steps_and_leaves_no_file(tmp_path):
    report = ferry_json("demo", environment={"TMPDIR": str(tmp_path)})
    assert len(report["steps"]) == 4
    assert all(step["seconds"] > 0 and step["memcpy_seconds"] > 0 for step in report["steps"])
    assert not list(tmp_path.iterdir())
    assert "memcpy" in ferry("demo").stdout


def test_devices_accounts_for_every_back_end():
    report = ferry_json("devices")
    working = {device["name"].split(":")[0] for device in report["devices"]}
    missing = {entry["backend"] for entry in report["missing"] if entry["reason"]}
    assert report["devices"][0]["name"] == "cpu"
    assert working | missing == {"cpu", "cuda", "metal", "webgpu"}
    assert report["simd"] in ferry("devices").stdout


def test_threads_follow_affinity_unless_overridden():
    assert ferry_json("devices", environment={"FERRY_THREADS": "3"})["threads"] == 3
    assert "FERRY_THREADS" in ferry("demo", status=1, environment={"FERRY_THREADS": "0"}).stderr
    if not hasattr(os, "sched_getaffinity"):
        pytest.skip("skipped: this system has no CPU affinity")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert ferry_json("devices", environment={"FERRY_THREADS": ""})["threads"] == 1
        ferry("demo")
    finally:
        os.sched_setaffinity(0, cores)


def test_the_hosts_limit_follows_the_containers(tmp_path):
    """A mount namespace of its own shows the command a made-up cgroup."""
    limit = 512 << 20
    script = (
        "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory"
        f' && echo {limit} | tee memory.max >memory/memory.limit_in_bytes && exec "$@"'
    )
    contained = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.call([*contained, "true"]) != 0:
        pytest.skip("skipped: this system allows no mount namespace")

    entry = {"dtype": "U8", "shape": [limit + 1], "data_offsets": [0, limit + 1]}
    header = json.dumps({"large": entry}).encode()
    model = tmp_path / "model.safetensors"
    model.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(model, model.stat().st_size + limit + 1)
    load = [*contained, BUILD / "ferry", "load", model, "--device", "cpu"]
    result = subprocess.run(load, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert str(limit) in result.stderr


def test_bench_covers_sizes_and_directions():
    report = ferry_json("bench", "--device", "CPU")
    measured = {(row["direction"], row["bytes"]) for row in report["transfers"]}
    assert {("fill", 64), ("device to device", 32 << 20)} <= measured
    assert all(row["seconds"] > 0 and row["memcpy_seconds"] > 0 for row in report["transfers"])


@pytest.mark.parametrize("command", ["demo", "devices", "inspect", "load", "page", "bench"])
def test_every_command_has_help(command):
    assert "--json" in ferry(command, "--help").stdout
    assert command in ferry("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["demo", "--device"], "--device needs a DEVICE"),
        (["demo", "--trace", "--json"], "--trace needs a FILE"),
        (["demo", "--device=cpu", "--device", "cpu"], "--device is given twice"),
        (["demo", "--json=1"], "--json takes no value"),
        (["inspect", "a", "--", "--help"], "does not expect the argument --help"),
        (["page", "a"], "--device-budget is required"),
        (["page", "a", "--device-budget=1", "--passes", "1x"], "--passes: expected a whole number"),
    ],
)
def test_wrong_usage_says_what_is_wrong(arguments, words):
    assert words in ferry(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "arguments", [[], ["frobnicate"], ["load"], ["demo", "--fast"], ["demo", "--device", "tpu"]]
)
def test_wrong_usage_exits_with_2(arguments):
    result = ferry(*arguments, status=2)
    assert result.stdout == ""
    assert "--help" in result.stderr


def test_an_absent_device_is_a_failure_with_its_cause():
    assert "cannot open cuda:99" in ferry("demo", "--device", "cuda:99", status=1).stderr


def test_output_that_cannot_be_written_is_a_failure():
    with open(os.devnull) as read_only:  # noqa: PTH123
        result = subprocess.run([BUILD / "ferry", "devices"], stdout=read_only, check=False)
    assert result.returncode == 1


@pytest.fixture
def model(tmp_path):
    header = b'{"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"7")
    return tmp_path / "model.safetensors"


def test_a_trace_never_replaces_an_input(model, tmp_path):
    before = model.read_bytes()
    (link := tmp_path / "trace.json").symlink_to(model)
    for path, trace in [(model, model), (tmp_path, link)]:
        assert "being read" in ferry("inspect", path, "--trace", trace, status=2).stderr
    assert "does not replace" in ferry("devices", "--trace", model, status=1).stderr
    assert "does not replace" in ferry("devices", environment={"FERRY_TRACE": str(model)}).stderr
    assert model.read_bytes() == before


def in_shell(script, *arguments):
    command = ["sh", "-c", script, BUILD / "ferry", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_with_standard_output_closed_nothing_is_printed_into_the_trace(model, tmp_path):
    result = in_shell('"$0" inspect "$1" --trace "$2" >&-', model, tmp_path / "t.json")
    assert (result.returncode, result.stderr) == (1, "ferry: cannot write to standard output\n")
    json.loads((tmp_path / "t.json").read_text())


def test_a_limit_on_the_size_of_files_is_one_line():
    result = in_shell('ulimit -f 100; exec "$0" demo --device cpu')
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "File too large" in result.stderr


def test_ctrl_c_leaves_no_temporary_folder(tmp_path):
    command = [BUILD / "ferry", "demo", "--device", "cpu"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as demo:
        while not any(tmp_path.iterdir()) and demo.poll() is None:
            pass
        demo.send_signal(signal.SIGINT)
    assert not list(tmp_path.iterdir())

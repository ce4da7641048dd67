"""The command on wgpu-native, and on a machine that lacks it."""

import ctypes
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
import safetensors.numpy

from harness import cannot_run, ferry, ferry_json
from models import as_safetensors_reads, downloaded

if not any(device["name"] == "webgpu:0" for device in ferry_json("devices")["devices"]):
    cannot_run("`ferry devices` finds no WebGPU device")


def check_load(path, **environment):
    report = ferry_json("load", path, "--device", "webgpu", "--verify", environment=environment)
    assert report["device"] == "webgpu:0"
    assert {tensor["name"]: tensor for tensor in report["tensors"]} == as_safetensors_reads(path)


def why_missing(**environment):
    report = ferry_json("devices", environment=environment)
    assert report["devices"][0]["name"] == "cpu"
    [reason] = [entry["reason"] for entry in report["missing"] if entry["backend"] == "webgpu"]
    return reason


def test_gpt2_loads_and_verifies():
    check_load(downloaded("openai-community/gpt2"))


def test_tensors_that_are_not_whole_words_load_and_verify(tmp_path):
    tensors = {str(size): np.arange(1, size + 1, dtype=np.uint8) for size in (0, 1, 3, 5)}
    safetensors.numpy.save_file(tensors, tmp_path / "odd.safetensors")
    check_load(tmp_path / "odd.safetensors")


def test_the_older_release_works_with_the_newer_ones_headers():
    [library] = [file.locate() for file in metadata.files("wgpu") if "native-release" in file.name]
    assert ctypes.CDLL(library).wgpuGetVersion() >> 24 == 27
    older = {"FERRY_WGPU_LIBRARY": str(library)}
    check_load(downloaded("openai-community/gpt2"), **older)
    ferry("demo", "--device", "webgpu", environment=older)


def test_a_software_renderer_is_never_the_best_device():
    report = ferry_json("devices", environment={"FERRY_DEVICE": ""})
    software = {device["name"] for device in report["devices"] if not device["hardware"]}
    if not software:
        pytest.skip("skipped: this machine has no software renderer")
    assert report["best"] not in software


def test_without_the_library_the_command_runs_and_says_what_to_install(tmp_path):
    absent = {"FERRY_WGPU_LIBRARY": str(tmp_path / "libwgpu_native.so")}
    assert "install wgpu-native 29.0.1" in why_missing(**absent)
    ferry("demo", environment=absent)
    refusal = ferry("demo", "--device", "webgpu", status=1, environment=absent).stderr
    assert "install wgpu-native 29.0.1" in refusal


def test_without_a_driver_it_says_what_to_install(tmp_path):
    if sys.platform == "darwin":
        pytest.skip("skipped: Metal's driver cannot be hidden")
    assert "mesa-vulkan-drivers" in why_missing(VK_ICD_FILENAMES=str(tmp_path / "none.json"))


def library_of_version(path, version):
    """Builds a library that reports that version and has no other function."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f'extern "C" unsigned wgpuGetVersion() {{ return {version}; }}'
    compile_it = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", path]
    subprocess.run(compile_it, input=source, text=True, check=True)
    return str(path)


def test_another_version_is_refused(tmp_path):
    newer = library_of_version(tmp_path / "newer.so", 0x1E000001)
    reason = why_missing(FERRY_WGPU_LIBRARY=newer)
    assert f"{newer} is wgpu-native 30.0.0; install wgpu-native 29.0.1" in reason


@pytest.mark.parametrize(
    ("version", "chosen"), [(0x1B000400, True), (0x1D000101, True), (0x1E000001, False)]
)
def test_the_copy_in_a_python_environment_is_chosen_if_its_version_fits(tmp_path, version, chosen):
    suffix = "dylib" if sys.platform == "darwin" else "so"
    resources = tmp_path / "lib/python3.11/site-packages/wgpu/resources"
    library_of_version(resources / f"libwgpu_native-release.{suffix}", version)
    environment = {"VIRTUAL_ENV": str(tmp_path), "FERRY_WGPU_LIBRARY": ""}
    said = ferry("devices", environment=environment).stdout
    assert ("wgpu-native lacks wgpuCreateInstance" if chosen else "webgpu:0") in said

"""gpu-check.pyz, unmodified, on the simulated CUDA driver and on this machine's WebGPU adapter."""

import os
import re
import subprocess
import sys
import venv
import zipfile

import pytest

from harness import BUILD, cannot_run

BUNDLE = BUILD / "gpu-check.pyz"

if not BUNDLE.exists():
    cannot_run("the GPU check needs cuda.h 13.0, Linux and the Python package")

NO_RUNTIME = "skipped: the CUDA runtime does not start on the simulated driver"


class Run:
    def __init__(self, folder, arguments, python, variables):
        result = subprocess.run(
            [python, BUNDLE, "--seconds=2700", *arguments],  # Other tests share the cores.
            cwd=folder,
            env=os.environ | {"LD_LIBRARY_PATH": str(BUILD / "cuda_sim")} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.status, self.errors, self.report = result.returncode, result.stderr, result.stdout
        self.outcomes = dict(re.findall(r"^\| ([a-z-]+) \| \d+ \| (.+) \|$", self.report, re.M))

    def rows(self):
        """For each row of speeds on CUDA, who took part and how their bytes were."""
        pattern = r"^\| ([^|]+) \| [\d.]+ \| \d+ \| ([^|]+) \| withheld \| (.+) \|$"
        return re.findall(pattern, self.report, re.M)


@pytest.fixture
def check(tmp_path):
    def run(*arguments, python=sys.executable, **variables):
        return Run(tmp_path, arguments, python, variables)

    return run


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """It has no package at all."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


def test_a_whole_run_passes_and_withholds_simulated_times(check, tmp_path):
    # CTest runs both conformance suites in full.
    run = check(GTEST_TOTAL_SHARDS="8", GTEST_SHARD_INDEX="0")
    assert run.status == 0, run.report + run.errors
    assert (tmp_path / "gpu-check.md").read_text("utf-8") == run.report
    assert len(run.outcomes) == 13
    not_passed = {name: said for name, said in run.outcomes.items() if not said.startswith("pass")}
    assert not_passed == {"pytorch": NO_RUNTIME, "example": NO_RUNTIME}
    assert re.fullmatch(r"passed: \d\d passed", run.outcomes["pytorch-cpu"])

    loaders = "ferry, ferry's load_file, safetensors, safetensors pread, link"
    assert [names for _, names, _ in run.rows()] == [
        *["ferry, driver, PyTorch"] * 3,
        *["ferry, driver, PyTorch, link"] * 2,
        loaders,
        *["ferry, driver"] * 4,
        f"{loaders}, disk",
        *["ferry"] * 3,
    ]
    assert {bytes_were for _, _, bytes_were in run.rows()} == {"exact"}


def test_it_is_small_and_has_a_module_for_each_python():
    assert BUNDLE.stat().st_size < 32 * 2**20
    names = " ".join(zipfile.ZipFile(BUNDLE).namelist())
    assert "tensorferry/_core.abi3.so" in names
    assert re.findall(r"nanobind_backend/\S+cpython-3(\d+)", names) == [
        "11",
        "12",
        "13",
        "14",
        "15",
    ]


def test_it_needs_no_package(check, bare_python):
    run = check("copies", "uncached", "pytorch", python=bare_python, PYTHONPATH="")
    assert run.status == 0, run.report + run.errors
    assert run.outcomes["pytorch"] == "skipped: PyTorch is not installed"
    assert run.rows()[-1][1:] == ("ferry, link, disk", "exact")


@pytest.mark.parametrize(("version", "peers"), [("12.0", "ferry"), ("12.8", "ferry, driver")])
def test_an_older_driver_runs_what_it_can(check, version, peers):
    number = version.replace(".", "0") + "0"
    run = check("kernels", "blocks", "example", FERRY_SIM_DRIVER_VERSION=number)
    assert run.status == 0, run.report
    assert re.fullmatch(
        rf"skipped: it needs CUDA [\d.]+, and the driver has {version}", run.outcomes["example"]
    )
    assert [names for _, names, _ in run.rows()] == [peers] * 3


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"FERRY_SIM_DEVICES": "0"}, "there is no CUDA device: cuInit failed with CUDA error 100"),
        ({"FERRY_SIM_DRIVER_VERSION": "11080"}, "has CUDA 11.8, and the library needs 12.0"),
    ],
)
def test_it_says_when_there_is_no_gpu(check, variables, said):
    run = check(**variables)
    assert (run.status, run.outcomes) == (3, {})
    assert said in run.report


def test_webgpu_is_skipped_with_no_adapter(check, tmp_path):
    run = check("webgpu", VK_ICD_FILENAMES=str(tmp_path / "none.json"))
    assert run.status == 0
    assert re.match("skipped: .*Vulkan", run.outcomes["webgpu"])


@pytest.mark.parametrize(("capability", "verdict"), [("75=9", "failed"), ("75=7,76=0", "skipped")])
def test_it_says_why_the_kernels_cannot_load(check, capability, verdict):
    refusal = "222:1+:cuModuleLoadData"
    run = check("kernels", FERRY_SIM_FAIL_CALL=refusal, FERRY_SIM_ATTRIBUTES=capability)
    assert run.outcomes["kernels"].startswith(verdict)
    assert "the kernels cannot load" in run.report


def test_a_step_that_fails_costs_no_other(check):
    run = check("blocks", "unbatched", FERRY_SIM_FAIL_CALL="700:1+:cuMemcpyBatchAsync")
    assert run.status == 1
    assert run.outcomes == {"blocks": "failed: exited with status 1", "unbatched": "passed"}
    assert "cuMemcpyBatchAsync_v2 failed with CUDA error 700" in run.report


def test_conformance_goes_on_after_the_device_is_lost(check):
    shard = {"GTEST_TOTAL_SHARDS": "40", "GTEST_SHARD_INDEX": "0"}
    run = check("conformance", "--seconds=100", FERRY_SIM_FAIL_OPERATION="700:100", **shard)
    assert run.status == 1
    assert re.match(r"failed: \d+ passed, \d+ failed", run.outcomes["conformance"])
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in run.report


def test_steps_for_which_no_time_is_left_have_failed(check):
    run = check("kernels", "--seconds=0")
    assert (run.status, run.outcomes) == (1, {"kernels": "failed: no time was left"})


def test_an_unknown_step_is_told_the_known_ones(check):
    run = check("speed")
    assert run.status == 2
    assert "the steps are kernels, conformance, pytorch," in run.errors

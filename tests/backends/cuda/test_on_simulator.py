"""The command, unmodified, on the simulated driver."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TOP, cannot_run
from models import as_safetensors_reads, downloaded

if not (BUILD / "cuda_sim/libcuda.so.1").exists():
    cannot_run("the simulated driver needs cuda.h 13.0 and Linux")


def simulate(*command: str | Path, **settings: str) -> subprocess.CompletedProcess[str]:
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": str(BUILD / "cuda_sim"),
        **{f"FERRY_SIM_{name}": value for name, value in settings.items()},
    }
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def test_gpt2_loads_and_verifies() -> None:
    model = downloaded("openai-community/gpt2")
    arguments = ["load", model.name, "--device", "cuda:0", "--verify", "--json"]
    report = json.loads(subprocess.check_output([TOP / "run", "sim", *arguments], cwd=model.parent))
    assert report["device"] == "cuda:0"
    assert {tensor["name"]: tensor for tensor in report["tensors"]} == as_safetensors_reads(model)


def test_a_model_is_paged_and_verifies() -> None:
    model = downloaded("sentence-transformers/all-MiniLM-L6-v2")
    budgets = ["--device-budget", "56MiB", "--host-budget", "16MiB"]
    options = ["--device", "cuda:0", *budgets, "--verify", "--json"]
    result = simulate(BUILD / "ferry", "page", model, *options)
    assert result.returncode == 0, result.stderr
    tensors = json.loads(result.stdout)["tensors"]
    assert {tensor["name"]: tensor for tensor in tensors} == as_safetensors_reads(model)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"DEVICES": "2"}, "Simulated GPU 1"),
        ({"DEVICES": "0"}, "sees no GPU"),
        ({"DRIVER_VERSION": "11080"}, "525 or later"),
    ],
)
def test_devices_says_what_the_driver_has(settings: dict[str, str], said: str) -> None:
    result = simulate(BUILD / "ferry", "devices", **settings)
    assert result.returncode == 0, result.stderr
    assert said in result.stdout

"""What the check runs, the most valuable first."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .bundle import Bundle


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    seconds: float
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    needs: Sequence[str] = ()  # Functions of probes.py, any of which may skip it.
    is_suite: bool = False


def module(name: str, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", f"{__package__}.{name}", *arguments]


def all_steps(bundle: Bundle, size: int | None) -> list[Step]:
    """`size` is that of a measured copy, in MiB."""
    programs = bundle.folder / "bin"
    cuda, webgpu = bundle.cuda_environment(), bundle.webgpu_environment()
    # PyTorch then finds no GPU without asking CUDA.
    no_gpu = cuda | {
        "CUDA_VISIBLE_DEVICES": "",
        "FERRY_DEVICE": "cpu",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    }

    def speed(name: str, title: str, seconds: float, rows: str = "", **settings: str) -> Step:
        command = module("measure", rows or name, *([str(size)] if size else []))
        return Step(name, f"Speed of {title}", seconds, command, cuda | settings, ["driver"])

    def beside_pytorch(device: str) -> list[str | Path]:
        return module("pytest_suite", bundle.folder / "test_on_gpu.py", "-k", f"on_{device}")

    return [
        Step("kernels", "Opening the GPU", 30, module("probes", "kernels"), cuda, ["driver"]),
        Step(
            "conformance",
            "Conformance on CUDA",
            120,
            [programs / "cuda_conformance"],
            cuda,
            ["driver"],
            is_suite=True,
        ),
        Step(
            "pytorch",
            "The Python package beside PyTorch on CUDA",
            150,
            beside_pytorch("cuda"),
            cuda,
            ["driver", "pytorch", "real_driver"],
            is_suite=True,
        ),
        speed("copies", "copies", 60),
        speed("cached", "a cached load", 100),
        Step(
            "webgpu",
            "Conformance on WebGPU",
            75,
            [programs / "webgpu_tests"],
            # The program intercepts calls to the wgpu-native that it links, so it must use that.
            webgpu | {"FERRY_WGPU_LIBRARY": ""},
            ["adapter"],
            is_suite=True,
        ),
        speed("pinning", "pinning", 40),
        speed("blocks", "scattered blocks", 30),
        speed("uncached", "an uncached load", 90),
        Step(
            "example",
            "The example with a kernel of its own",
            20,
            [programs / "cuda_overlap"],
            cuda,
            ["driver", "new_driver", "real_driver"],
        ),
        speed("unbatched", "scattered blocks with no batches", 30, "blocks", FERRY_CUDA_BATCH="0"),
        Step(
            "webgpu-speed", "Speed of WebGPU", 60, module("webgpu"), webgpu, ["adapter", "pytorch"]
        ),
        Step(
            "pytorch-cpu",
            "The Python package beside PyTorch on the CPU",
            90,
            beside_pytorch("cpu"),
            no_gpu,
            ["pytorch"],
            is_suite=True,
        ),
    ]

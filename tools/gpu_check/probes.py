"""Each function describes a part of the machine, or skips the steps that need that part.

As a program, it calls the one that is named. A process of its own keeps a crash from the rest, and
holds no GPU while a step runs.
"""

import sys
import time
from ctypes import c_size_t
from importlib import metadata
from pathlib import Path

from .driver import Driver, DriverError, version_text
from .report import skip

_OLDEST_DRIVER = 12000
_OLDEST_CAPABILITY = (7, 5)  # For the kernels.


def driver() -> None:
    try:
        gpu = Driver()
    except (OSError, DriverError) as error:
        skip(f"there is no CUDA device: {error}")
    version = version_text(gpu.version)
    if gpu.version < _OLDEST_DRIVER:
        skip(f"the driver has CUDA {version}, and the library needs {version_text(_OLDEST_DRIVER)}")
    memory = gpu.get(c_size_t, "cuDeviceTotalMem_v2", 0) / 2**30
    capability = ".".join(map(str, gpu.capability()))
    print(f"{gpu.name}, {memory:.0f} GiB, compute capability {capability}, CUDA {version}")


def new_driver() -> None:
    """A program that nvcc built needs a driver as new as its toolkit."""
    toolkit = int(Path(__file__).with_name("toolkit_version").read_text())
    if (version := Driver().version) < toolkit:
        skip(f"it needs CUDA {version_text(toolkit)}, and the driver has {version_text(version)}")


def real_driver() -> None:
    if Driver().is_simulated:
        skip("the CUDA runtime does not start on the simulated driver")


def pytorch() -> None:
    def version_of(package: str) -> str | None:
        return next((found.version for found in metadata.distributions(name=package)), None)

    if not version_of("torch"):
        skip("PyTorch is not installed")
    packages = "torch", "safetensors", "transformers"
    print(", ".join(f"{name} {version_of(name) or 'is absent'}" for name in packages))


def adapter() -> None:
    import tensorferry as ferry

    try:
        info = ferry.Device("webgpu:0").info()
    except ferry.NoDeviceError as error:
        skip(str(error))
    print(f"WebGPU has {info.description}, which is {'hardware' if info.hardware else 'software'}")


def kernels() -> None:
    import tensorferry as ferry

    gpu = Driver()
    ferry.devices()
    listing_made_a_context = gpu.has_context()
    started = time.perf_counter()
    try:
        ferry.prepare("cuda:0")
    except ferry.UnsupportedError as error:
        reason = f"the kernels cannot load, so later steps cast and transpose on the host: {error}"
        if gpu.capability() < _OLDEST_CAPABILITY:
            skip(reason)
        sys.exit(reason)
    took = "" if gpu.is_simulated else f" in {time.perf_counter() - started:.2f} s"
    print(f"The context was made and the kernels were loaded{took}")
    if listing_made_a_context:
        sys.exit("listing the devices had made the context already")


if __name__ == "__main__":
    globals()[sys.argv[1]]()

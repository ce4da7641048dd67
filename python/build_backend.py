"""The build backend that pip and `build` call: scikit-build-core's, with three additions.

The sdist carries the headers that no build requirement has, a build for a GPU gets nvcc, and a
build's warnings reach the person who is installing.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scikit_build_core import build as backend
from scikit_build_core.build import get_requires_for_build_sdist as get_requires_for_build_sdist
from scikit_build_core.build import (
    prepare_metadata_for_build_editable as prepare_metadata_for_build_editable,
)
from scikit_build_core.build import (
    prepare_metadata_for_build_wheel as prepare_metadata_for_build_wheel,
)

Settings = dict[str, str | list[str]]

# pip puts these in a folder apart from pyproject.toml's, and nvcc needs the headers beside it.
NVCC = [f"nvidia-{name}==13.0.*" for name in ["cuda-nvcc", "cuda-crt", "cuda-runtime", "nvvm"]]


def nvcc_requirements() -> list[str]:
    """nvcc is a download of 100 MB, so by default only a machine with NVIDIA's driver gets it."""
    if choice := os.environ.get("FERRY_FETCH_NVCC"):
        return [] if choice == "0" else NVCC
    has_driver = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
    return NVCC if has_driver and not shutil.which("nvcc") else []


def tell_installer(text: str) -> None:
    """Writes to the installer's standard error. Ours is captured, and shown only on failure."""
    stream = f"/proc/{os.getppid()}/fd/2" if sys.platform == "linux" else "/dev/tty"
    with contextlib.suppress(OSError):
        # Without O_NONBLOCK, opening a pipe whose reader has gone could wait for ever.
        descriptor = os.open(stream, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
        with os.fdopen(descriptor, "w") as output:
            output.write(f"\n{text}")


@contextlib.contextmanager
def warnings_shown() -> Iterator[None]:
    """Repeats what CMake passed to `ferry_warn`, once the build has succeeded."""
    with tempfile.NamedTemporaryFile("r") as warnings:
        os.environ["FERRY_BUILD_WARNINGS"] = warnings.name
        try:
            yield
        finally:
            del os.environ["FERRY_BUILD_WARNINGS"]
        if text := warnings.read():
            tell_installer(text)


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    return [*backend.get_requires_for_build_wheel(config_settings), *nvcc_requirements()]


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    return [*backend.get_requires_for_build_editable(config_settings), *nvcc_requirements()]


build_wheel = warnings_shown()(backend.build_wheel)
build_editable = warnings_shown()(backend.build_editable)


@warnings_shown()
def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    """Has cmake/sdist gather the headers in a temporary folder, so the checkout stays as it is."""
    with tempfile.TemporaryDirectory() as folder:
        carrying: Settings = {
            "cmake.define.FERRY_THIRD_PARTY": folder,
            f"sdist.force-include.{folder}": "third_party",
        }
        return str(backend.build_sdist(sdist_directory, (config_settings or {}) | carrying))

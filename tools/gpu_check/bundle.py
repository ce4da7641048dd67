"""The files that pack.py put in gpu-check.pyz, and the environments in which they run."""

import ctypes
import os
import zipfile
from pathlib import Path

# Where container runtimes mount NVIDIA's driver. Neither Vulkan's loader nor EGL's looks there.
_MOUNTED_DRIVER = "/usr/local/nvidia/share"


class Bundle:
    def __init__(self, archive: Path, folder: Path) -> None:
        self.folder = folder
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
        for program in (folder / "bin").iterdir():
            program.chmod(0o700)

    def cuda_environment(self) -> dict[str, str]:
        """Turns WebGPU off: listing the devices would open its driver, which may crash."""
        return self._environment() | {"FERRY_DEVICE": "cuda:0", "FERRY_WGPU_LIBRARY": os.devnull}

    def webgpu_environment(self) -> dict[str, str]:
        """Adds the bundle's copy of each system library that this machine lacks."""
        libraries = self.folder / "lib"
        for spare in self.folder.glob("spare/*"):
            if not _is_installed(spare.name):
                spare.rename(libraries / spare.name)
        return self._environment() | {
            "FERRY_WGPU_LIBRARY": str(next(libraries.glob("libwgpu_native*"), "")),
            "LD_LIBRARY_PATH": _path(libraries, os.getenv("LD_LIBRARY_PATH")),
            "XDG_DATA_DIRS": _path(
                os.getenv("XDG_DATA_DIRS") or "/usr/local/share:/usr/share", _MOUNTED_DRIVER
            ),
            "__EGL_VENDOR_LIBRARY_DIRS": _path(
                os.getenv("__EGL_VENDOR_LIBRARY_DIRS")
                or "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d",
                f"{_MOUNTED_DRIVER}/glvnd/egl_vendor.d",
            ),
            "XDG_RUNTIME_DIR": os.getenv("XDG_RUNTIME_DIR", str(self.folder)),  # Mesa wants one.
        }

    def _environment(self) -> dict[str, str]:
        return {
            **os.environ,
            "FERRY_BUILD_DIR": str(self.folder),  # Where `bench` finds its libraries.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONPATH": _path(self.folder, os.getenv("PYTHONPATH")),
            "PYTHONSAFEPATH": "1",  # The caller's folder may have a `bench` of its own.
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": str(self.folder),  # So that what a killed step leaves is removed too.
        }


def _path(*folders: str | Path | None) -> str:
    return ":".join(str(folder) for folder in folders if folder)


def _is_installed(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True

"""Fails unless the installed package is fit to publish. cibuildwheel runs it on each wheel."""

import subprocess
import sys
from pathlib import Path

import tensorferry
from tensorferry import _core

assert tensorferry.simd_level() != "portable", "the wheel has no SIMD kernels"
if sys.platform == "linux":
    assert b".target sm_" in Path(_core.__file__).read_bytes(), "the wheel has no CUDA kernels"
subprocess.run([Path(sys.executable).with_name("ferry"), "demo"], check=True)

"""The makers' own code, which `need_oracles` in tools/setup.sh installs."""

import ctypes
import functools
import importlib
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np

from harness import TOP, cannot_run

LLAMA = TOP / "build/llama"
PACKAGES = TOP / "build/oracles"


def ggml_library() -> Path:
    found = [*LLAMA.glob("lib/libggml-base.so"), *LLAMA.glob("lib/libggml-base.dylib")]
    if not found:
        cannot_run("llama.cpp is not installed, which takes micromamba")
    return found[0]


@functools.cache
def ggml() -> ctypes.CDLL:
    library = ctypes.CDLL(str(ggml_library()))
    library.ggml_type_size.restype = ctypes.c_size_t
    library.ggml_blck_size.restype = ctypes.c_int64
    library.ggml_type_name.restype = ctypes.c_char_p
    return library


def ggml_decodes(kind: int, blocks: np.ndarray) -> np.ndarray:
    """Decodes rows of bytes to rows of f32 with ggml."""
    blocks = np.ascontiguousarray(blocks)
    width = blocks.shape[-1] // ggml().ggml_type_size(kind) * ggml().ggml_blck_size(kind)
    weights = np.empty((*blocks.shape[:-1], width), "f4")
    decode = getattr(ggml(), "dequantize_row_" + ggml().ggml_type_name(kind).decode())
    decode(blocks.ctypes, weights.ctypes, ctypes.c_int64(weights.size))
    return weights


def one_module(name: str, unused: tuple[str, ...] = ()) -> types.ModuleType:
    """Imports it without the packages around it, which import far more than it needs. Nor does it
    get the `unused` modules."""
    parts = name.split(".")
    if not (PACKAGES / parts[0]).is_dir():
        cannot_run(f"{parts[0]} is not installed in {PACKAGES}")
    for depth in range(1, len(parts)):
        package = types.ModuleType(".".join(parts[:depth]))
        package.__path__ = [str(PACKAGES.joinpath(*parts[:depth]))]
        sys.modules.setdefault(package.__name__, package)
    sys.modules.update(dict.fromkeys(unused, mock.MagicMock()))
    try:
        return importlib.import_module(name)
    finally:
        for each in unused:
            del sys.modules[each]

"""Writes quantised checkpoints, and compares what they decode to."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch

from harness import use_python_package

use_python_package()

import tensorferry as ferry  # noqa: E402

Tensors = Mapping[str, torch.Tensor]


def write_gguf(path: Path, tensors: Mapping[str, tuple[Any, np.ndarray]]) -> ferry.Checkpoint:
    """Writes a GGUF file. Each tensor is a type and rows of bytes, or None and a plain array."""
    writer = gguf.GGUFWriter(path, "test")
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    finish_gguf(writer)
    return ferry.open(path)


def finish_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(folder: Path, tensors: Tensors, config: object, **top: object) -> ferry.Checkpoint:
    """Writes a model's folder. `config` is its quantization_config, if it has one."""
    folder.mkdir(exist_ok=True)
    stored = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(stored, folder / "model.safetensors")
    if config is not None or top:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config, **top}))
    return ferry.open(folder)


def in_module(tensors: Tensors, module: str = "layer") -> dict[str, torch.Tensor]:
    return {f"{module}.{name}": tensor for name, tensor in tensors.items()}


def decoded(checkpoint: ferry.Checkpoint, **options: Any) -> dict[str, torch.Tensor]:
    arrays = checkpoint.load("cpu", **{"dtype": "f32", "dequantize": True} | options)
    return {name: torch.from_dlpack(arrays.pop(name).into_buffer()) for name in list(arrays)}


def assert_same_bits(actual: torch.Tensor, expected: torch.Tensor | np.ndarray) -> None:
    """Asserts that the bits are equal, except that any NaN matches any other."""
    expected = torch.as_tensor(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    same = (actual == expected) & (actual.signbit() == expected.signbit())
    wrong = ~(same | (actual.isnan() & expected.isnan()))
    assert not wrong.any(), (wrong.nonzero()[:3], actual[wrong][:3], expected[wrong][:3])


def with_odd_values(scales: torch.Tensor) -> torch.Tensor:
    """Returns a copy that starts with zeros, a subnormal, infinity and NaN, if it has room."""
    odd = [0.0, torch.finfo(scales.dtype).tiny / 4, torch.inf, torch.nan, -0.0]
    flat = scales.flatten().clone()
    if len(flat) > len(odd):
        flat[: len(odd)] = torch.tensor(odd, dtype=torch.float64).to(scales.dtype)
    return flat.reshape(scales.shape)


def block_fp8(weights: torch.Tensor, size: int = 128) -> tuple[torch.Tensor, ...]:
    """Quantises to fp8 in blocks. Returns the codes, the scales and the decoded weights."""
    rows, columns = weights.shape[-2:]
    largest = torch.nn.functional.max_pool2d(weights.abs()[None], size, ceil_mode=True)[0]
    scales = largest / 448
    spread = scales.repeat_interleave(size, -2).repeat_interleave(size, -1)[..., :rows, :columns]
    codes = (weights / spread).to(torch.float8_e4m3fn)
    return codes, scales, codes.float() * spread

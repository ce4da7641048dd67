"""Reads the values of expressions from a checkpoint, into memory that no budget counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch

import tensorferry as ferry
from tensorferry.torch._expressions import Expression, Part, View
from tensorferry.torch._files import torch_layout

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Reader:
    checkpoint: ferry.Checkpoint
    dequantize: bool

    def parts(self) -> list[Part]:
        """Each of the checkpoint's tensors that PyTorch has a dtype for."""
        plain = {info.name for info in self.checkpoint.tensors() if not info.encoding}
        parts = []
        for info in self.checkpoint.tensors(dequantize=self.dequantize):
            try:
                dtype, shape = torch_layout(info)
            except (BufferError, ferry.UnsupportedError):
                continue
            parts.append(
                Part(info.name, dtype, tuple(shape), self.dequantize and info.name not in plain)
            )
        return parts

    def read_into(self, values: torch.Tensor, parts: Iterable[Part]) -> torch.Tensor:
        """Fills a contiguous tensor with the parts, end to end, and returns it."""
        flat, start, reads = values.view(-1), 0, []
        for part in parts:
            if size := math.prod(part.shape):
                reads.append((part.name, part.region, flat[start : start + size].view(part.shape)))
            start += size
        self.checkpoint.load_into(reads, dequantize=self.dequantize)
        return values

    def value_of(self, expression: Expression, device: torch.device = CPU) -> torch.Tensor:
        def fetch(readable: Expression) -> torch.Tensor:
            values = torch.empty(readable.shape, dtype=readable.dtype, device=device)
            return self.read_into(values, readable.parts or ())

        return expression.evaluate(fetch, device)

    def read(self, view: View, device: torch.device = CPU) -> torch.Tensor:
        view = view.narrowed()
        return view.of(self.value_of(view.expression, device))

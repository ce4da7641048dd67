"""A model's weights in a pager: the group that holds each, and PyTorch's leases on them."""

import threading
from collections.abc import Sequence

import torch

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._expressions import CASTABLE, Expression, Part
from tensorferry.torch._reader import Reader


class PagedWeights:
    def __init__(
        self,
        reader: Reader,
        device: torch.device,
        device_budget: int | str | None,
        host_budget: int | str,
    ) -> None:
        if (shared := _devices.shared_with(device)) is None:
            raise ferry.UnsupportedError(
                f"offload: the device must be the CPU or CUDA's, not {device}"
            )
        self.reader = reader
        self.device = device
        self.pager = ferry.Pager(shared, device_budget=device_budget, host_budget=host_budget)
        self.budget = self.pager.stats().device_budget
        # Where the budget holds every weight nothing is ever evicted, so leases need not end.
        self.keeps_leases = False
        self._is_on_cpu = device.type == "cpu"
        self._adding = threading.Lock()  # Guards the making of a group.
        self._keys: dict[Expression, str] = {}
        self._keys_by_value: dict[tuple[tuple[Part, ...], torch.dtype], str] = {}
        self._kept: dict[tuple[Expression, int], torch.Tensor] = {}  # By expression and stream.
        self._kept_operands: dict[tuple[Expression, int], torch.Tensor] = {}

    def add(self, expression: Expression) -> None:
        """Makes the groups that its value needs. Raises if one is larger than the budget."""
        for readable in expression.readable():
            self._key_of(readable)

    def value_of(self, expression: Expression) -> torch.Tensor:
        """The pager keeps its memory for as long as the tensor or any view of it exists."""
        if (kept := self._kept.get((expression, self._stream()))) is not None:
            return kept
        return expression.evaluate(self._lease_one, self.device)

    def operand_of(self, expression: Expression) -> torch.Tensor:
        """As `value_of`, but the tensor requires a gradient. Use it only while autograd is off."""
        key = expression, self._stream()
        if (operand := self._kept_operands.get(key)) is None:
            operand = self.value_of(expression).detach().requires_grad_()
            if key in self._kept:
                self._kept_operands[key] = operand
        return operand

    def values_of(self, expressions: Sequence[Expression]) -> list[torch.Tensor]:
        """The same for several, which are fetched together."""
        if any(expression.parts is None for expression in expressions):
            return [self.value_of(expression) for expression in expressions]
        return self._lease(expressions)

    def value_if_on_device(self, expression: Expression) -> torch.Tensor | None:
        if (kept := self._kept.get((expression, self._stream()))) is not None:
            return kept
        if expression not in self._keys:
            return None
        lease = self.pager.try_acquire(self._keys[expression], self._borrowed_stream())
        return None if lease is None else self._tensor_of(lease, expression)

    def _stream(self) -> int:
        return 0 if self._is_on_cpu else int(torch.cuda.current_stream(self.device).cuda_stream)

    def _borrowed_stream(self) -> ferry.Stream | None:
        """A lease ends on PyTorch's stream, so after the kernels that use it."""
        return None if self._is_on_cpu else ferry.Stream.borrow(self.pager.device, self._stream())

    def _lease_one(self, expression: Expression) -> torch.Tensor:
        return self._lease([expression])[0]

    def _lease(self, expressions: Sequence[Expression]) -> list[torch.Tensor]:
        stream = self._stream()
        if self._kept and all((each, stream) in self._kept for each in expressions):
            return [self._kept[each, stream] for each in expressions]
        keys = [self._key_of(expression) for expression in expressions]
        try:
            leases = self.pager.acquire_all(keys, self._borrowed_stream())
        except ferry.OutOfMemoryError:
            if not self._kept:
                raise
            # A stack that is used both whole and by experts takes its room twice.
            self.keeps_leases = False
            self._kept.clear()
            self._kept_operands.clear()
            leases = self.pager.acquire_all(keys, self._borrowed_stream())
        if not self.keeps_leases:
            return list(map(self._tensor_of, leases, expressions))
        with torch.inference_mode(False):  # They may later be used outside it.
            values = list(map(self._tensor_of, leases, expressions))
        self._kept |= {
            (each, stream): value for each, value in zip(expressions, values, strict=True)
        }
        return values

    def _tensor_of(self, lease: ferry.Lease, expression: Expression) -> torch.Tensor:
        if not self._is_on_cpu:
            lease.ready.synchronize()  # PyTorch's kernels would run even if the read had failed.
        capsule = lease.view().__dlpack__(stream=-1, max_version=(1, 0))
        value = torch.from_dlpack(capsule)
        return value if value.shape == expression.shape else value.view(expression.shape)

    def _key_of(self, expression: Expression) -> str:
        if (key := self._keys.get(expression)) is None:
            with self._adding:
                value = expression.parts or (), expression.dtype
                if value not in self._keys_by_value:
                    self._keys_by_value[value] = self._add_group(*value)
                key = self._keys[expression] = self._keys_by_value[value]
        return key

    def _add_group(self, parts: tuple[Part, ...], dtype: torch.dtype) -> str:
        """Its key is the name of what is stored, so that errors and traces have that."""
        key = " + ".join(map(str, parts)) if len(parts) < 3 else f"{parts[0]} to {parts[-1]}"
        while key in self.pager:
            key += "'"
        checkpoint, dequantize = self.reader.checkpoint, self.reader.dequantize
        cast = dtype if dtype in CASTABLE else None
        if len(parts) == 1:
            only = parts[0].name, parts[0].name, parts[0].region
            self.pager.add_parts(key, checkpoint, [only], dtype=cast, dequantize=dequantize)
        else:
            regions = [(part.name, part.region) for part in parts]
            self.pager.add_joined(key, checkpoint, regions, dtype=cast, dequantize=dequantize)
        return key

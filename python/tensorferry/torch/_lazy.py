"""Tensors that record how a library rearranges them, instead of being rearranged.

A loader that is given these runs its own rules for stacking, fusing, transposing and casting, and
reads nothing. What it puts into the model is an expression for each weight.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tensorferry.torch._expressions import Concatenation, Copy, Expression, Read, View
from tensorferry.torch._reader import CPU, Reader
from tensorferry.torch._virtual import VirtualTensor

aten = torch.ops.aten

_COMPARED_AT_ONCE = 16 << 20  # Bytes.

# For the storage of a tensor on the meta device, the lazy tensor that was copied over all of it.
_copied_to: WeakIdKeyDictionary = WeakIdKeyDictionary()

# The values that a loader has written to, as some zero an embedding's row for padding.
_written: weakref.WeakKeyDictionary[Expression, torch.Tensor] = weakref.WeakKeyDictionary()


class LazyTensor(VirtualTensor):
    """Any other operator on it reads its values from the checkpoint, each time."""

    def __new__(cls, reader: Reader, stored: View) -> "LazyTensor":
        return cls._make(reader, stored, CPU)

    def _with_view(self, meta: torch.Tensor, func: Any) -> "LazyTensor":
        return LazyTensor(self.reader, View(self.stored.expression, meta))

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        if not _are_alike([self, value]) or (self.shape, self.stride()) != (
            value.shape,
            value.stride(),
        ):
            self._refuse("cannot be replaced while the model is being loaded")
        self.stored = value.stored

    def _fetch(self) -> torch.Tensor:
        if (value := _written.get(self.stored.expression)) is not None:
            return self.stored.of(value)
        return self.reader.read(self.stored)

    def _prepare_write(self, func: Any) -> None:
        if self.stored.expression not in _written:
            _written[self.stored.expression] = self.reader.value_of(self.stored.expression)

    @classmethod
    def _run_without_fetching(cls, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func is aten._unsafe_view.default:  # The second half of a `reshape` that copies.
            return args[0]._view(aten.view.default, args[1:], kwargs)
        if func is aten.constant_pad_nd.default and not any(args[1]):  # As a tied head's bias is.
            return args[0].clone()
        if func is aten.equal.default and _are_alike(args):
            return _equal(*args)
        if func is aten.copy_.default and args[0].is_meta:
            return _record_copy(*args[:2])
        if func in (aten.clone.default, aten._to_copy.default) and _are_alike(args[:1]):
            first, expression = args[0], _copy(func, args[0], kwargs)
        elif func in (aten.cat.default, aten.stack.default) and _are_alike(args[0]):
            first, expression = args[0][0], _concatenation(func, *args, **kwargs)
        else:
            expression = None
        if expression is None:
            return NotImplemented
        return LazyTensor(first.reader, View.whole(expression))


def lazy_tensors(reader: Reader) -> dict[str, LazyTensor]:
    return {part.name: LazyTensor(reader, View.whole(Read(part))) for part in reader.parts()}


def ordinary_if_written(tensor: torch.Tensor) -> torch.Tensor:
    """A lazy tensor that has been written is no longer what its expression says."""
    is_written = isinstance(tensor, LazyTensor) and tensor.stored.expression in _written
    return tensor._fetch() if is_written else tensor


def copied_to(tensor: torch.Tensor) -> LazyTensor | None:
    """The lazy tensor that `copy_` was last asked to write to this one, on the meta device."""
    source: LazyTensor | None = _copied_to.get(tensor.untyped_storage())
    return source


def _record_copy(target: torch.Tensor, source: LazyTensor) -> torch.Tensor:
    storage = target.untyped_storage()
    is_whole = target.is_contiguous() and target.nbytes == storage.nbytes()
    _copied_to[storage] = source if is_whole and target.shape == source.shape else None
    return target


def _are_alike(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether they are all lazy and unchanged, and an expression could be made of them."""
    return all(
        isinstance(each, LazyTensor)
        and each.reader is tensors[0].reader
        and (each.dtype, each.ndim) == (tensors[0].dtype, tensors[0].ndim)
        and each.numel() > 0
        and each.stored.expression not in _written
        for each in tensors
    )


def _copy(func: Any, tensor: LazyTensor, kwargs: dict[str, Any]) -> Expression | None:
    if (kwargs.get("device") or CPU).type != "cpu":
        return None
    result = func(
        tensor.stored.meta, **{k: kwargs[k] for k in ("dtype", "memory_format") if k in kwargs}
    )
    return Copy(tensor.stored, result.dtype) if result.is_contiguous() else None


def _concatenation(func: Any, tensors: Sequence[LazyTensor], dim: int = 0) -> Expression | None:
    views = [tensor.stored for tensor in tensors]
    if func is aten.stack.default:
        views = [View(view.expression, view.meta.unsqueeze(dim)) for view in views]
    axis = dim + views[0].meta.ndim if dim < 0 else dim
    other_axes = {(*view.meta.shape[:axis], *view.meta.shape[axis + 1 :]) for view in views}
    # Where the shapes do not fit, PyTorch gives the error.
    is_valid = 0 <= axis < views[0].meta.ndim and len(other_axes) == 1
    return Concatenation(views, axis) if is_valid else None


def _equal(a: LazyTensor, b: LazyTensor) -> Any:
    """Some rows at a time. transformers compares tied embeddings that are both stored."""
    if a.nbytes <= _COMPARED_AT_ONCE or a.shape != b.shape:
        return NotImplemented
    step = max(_COMPARED_AT_ONCE * len(a) // a.nbytes, 1)
    return all(
        torch.equal(*(each.reader.read(each.stored.rows(at, at + step)) for each in (a, b)))
        for at in range(0, len(a), step)
    )

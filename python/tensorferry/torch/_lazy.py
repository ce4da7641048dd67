"""Tensors that record how a library rearranges them, instead of being rearranged.

A loader that is given these runs its own rules for stacking, fusing, transposing and casting, and
reads nothing. What it puts into the model is an expression for each weight.
"""

from collections.abc import Sequence
from typing import Any

import torch

from tensorferry.torch._expressions import Concatenation, Copy, Expression, Part, Read, View
from tensorferry.torch._reader import CPU, Reader
from tensorferry.torch._virtual import VirtualTensor

aten = torch.ops.aten

_COMPARED_AT_ONCE = 16 << 20  # Bytes.


class _Placeholder(Read):
    """A model's tensor, before a loader has given it a value."""

    def __init__(self, name: str, original: torch.Tensor) -> None:
        super().__init__(Part(name, original.dtype, tuple(original.shape), is_decoded=False))
        self._original = original

    def value(self) -> torch.Tensor:
        value = torch.zeros(self.shape, dtype=self.dtype)
        return value if self._original.is_meta else value.copy_(self._original.detach())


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
        if (self.shape, self.dtype) != (value.shape, value.dtype):
            self._refuse("cannot be given another shape or dtype while the model is being loaded")
        self.detach().copy_(value)

    @property
    def is_as_stored(self) -> bool:
        """Whether its expression still gives its values."""
        expression = self.stored.expression
        return expression.written is None and not isinstance(expression, _Placeholder)

    def _fetch(self) -> torch.Tensor:
        if self.is_as_stored:
            return self.reader.read(self.stored)
        return self.stored.of(self._value_of_expression())

    def _value_of_expression(self) -> torch.Tensor:
        expression = self.stored.expression
        if (value := expression.written) is not None:
            return value._fetch() if isinstance(value, LazyTensor) else value
        if isinstance(expression, _Placeholder):
            return expression.value()
        return self.reader.value_of(expression)

    def _prepare_write(self, func: Any) -> None:
        self.stored.expression.written = self._value_of_expression()

    @classmethod
    def _run_without_fetching(cls, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func is aten._unsafe_view.default:  # The second half of a `reshape` that copies.
            return args[0]._view(aten.view.default, args[1:], kwargs)
        if func is aten.constant_pad_nd.default and not any(args[1]):  # As a tied head's bias is.
            return args[0].clone()
        if func is aten.equal.default and _are_alike(args):
            return _equal(*args)
        if func is aten.copy_.default:
            return _assign(*args[:2])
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


def placeholder(reader: Reader, name: str, original: torch.Tensor) -> LazyTensor:
    """Takes a tensor's place in a model, and whatever a loader writes to it."""
    return LazyTensor(reader, View.whole(_Placeholder(name, original)))


def final_value(tensor: torch.Tensor) -> torch.Tensor | None:
    """What a loader has left in a model's tensor: a lazy one that is as stored, an ordinary one, or
    None if it has not written to a placeholder.
    """
    if not isinstance(tensor, LazyTensor) or tensor.is_as_stored:
        return None if tensor.is_meta else tensor
    value = tensor.stored.expression.written
    return value if value is None or tensor.stored.is_whole else tensor._fetch()


def _assign(target: torch.Tensor, source: torch.Tensor) -> Any:
    if not (isinstance(target, LazyTensor) and target.stored.is_whole and _are_alike([source])):
        return NotImplemented
    if target.shape != source.shape:
        return NotImplemented
    copy = Copy(source.stored, target.dtype)
    target.stored.expression.written = LazyTensor(source.reader, View.whole(copy))
    return target


def _are_alike(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether they are all lazy and unchanged, and an expression could be made of them."""
    return all(
        isinstance(each, LazyTensor)
        and each.reader is tensors[0].reader
        and (each.dtype, each.ndim) == (tensors[0].dtype, tensors[0].ndim)
        and each.numel() > 0
        and each.is_as_stored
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

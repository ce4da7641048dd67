"""How a model's tensor is made from a checkpoint's: by reading, concatenating and copying.

An expression holds no data, and its value is row-major. It can be cut along its first axis, which
is how one expert of a stack, or one row of an embedding, is read without the others.
"""

import bisect
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch

# The library casts among these as it reads.
CASTABLE = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Part(NamedTuple):
    """A stored tensor, or some rows of it."""

    name: str
    dtype: torch.dtype  # Before any cast.
    shape: tuple[int, ...]
    is_decoded: bool
    rows: range | None = None  # None for all of it.

    def __str__(self) -> str:
        return self.name if self.rows is None else f"{self.name}[{self.rows[0]}:{self.rows.stop}]"

    @property
    def region(self) -> tuple[slice, ...]:
        return () if self.rows is None else (slice(self.rows.start, self.rows.stop),)


class Expression(ABC):
    def __init__(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.nbytes: int = math.prod(self.shape) * dtype.itemsize
        # What a loader has written over its value, which only `LazyTensor` heeds. That is lazy if
        # a lazy tensor was copied over all of it, and otherwise in memory.
        self.written: torch.Tensor | None = None
        self.expert_views: dict[object, dict[int, View]] = {}  # For `View.experts`.
        self._cuts: dict[tuple[int, int], Expression] = {}

    def rows(self, start: int, stop: int) -> "Expression":
        """As `cut`, but the same rows always give the same object."""
        if stop - start == self.shape[0]:
            return self
        if (start, stop) not in self._cuts:
            self._cuts[start, stop] = self.cut(start, stop)
        return self._cuts[start, stop]

    @abstractmethod
    def cut(self, start: int, stop: int) -> "Expression":
        """The expression for `value[start:stop]`, which is not empty."""

    @abstractmethod
    def leaves(self) -> Iterator[Part]:
        """Everything that it reads."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...] | None:
        """The parts that are its value when laid end to end and cast, if there are such."""

    @property
    def operands(self) -> Sequence["View"]:
        return ()

    def readable(self) -> Iterator["Expression"]:
        """Those that `evaluate` will fetch."""
        if self.parts is not None:
            yield self
        else:
            for operand in self.operands:
                yield from operand.expression.readable()

    def evaluate(self, fetch: "Fetch", device: torch.device) -> torch.Tensor:
        """Its value. Unless it has `parts`, that is computed from one operand at a time."""
        if self.parts is not None:
            return fetch(self)
        value = torch.empty(self.shape, dtype=self.dtype, device=device)
        for place, operand in zip(self._places(value), self.operands, strict=True):
            place.copy_(operand.of(operand.expression.evaluate(fetch, device)))
        return value

    def _places(self, value: torch.Tensor) -> Sequence[torch.Tensor]:
        """Where in its value each operand goes."""
        return [value]


# Gives the value of an expression that has `parts`.
Fetch = Callable[[Expression], torch.Tensor]


@dataclass(frozen=True, eq=False)
class View:
    """A strided view of an expression's value."""

    expression: Expression
    meta: torch.Tensor  # The same view of a tensor on the meta device.

    @classmethod
    def whole(cls, expression: Expression) -> "View":
        return cls(expression, torch.empty(expression.shape, dtype=expression.dtype, device="meta"))

    def of(self, value: torch.Tensor) -> torch.Tensor:
        """This view of the expression's value."""
        meta = self.meta
        if value.dtype != meta.dtype:
            value = value.view(-1).view(meta.dtype)
        view = value.as_strided(meta.shape, meta.stride(), meta.storage_offset())
        view = view.conj_physical() if meta.is_conj() else view
        return view.neg() if meta.is_neg() else view

    @property
    def is_plain(self) -> bool:
        """Whether its elements are the expression's own, and not reinterpreted."""
        meta = self.meta
        return meta.dtype == self.expression.dtype and not (meta.is_conj() or meta.is_neg())

    @cached_property
    def covers_in_order(self) -> bool:
        """Whether it has every element of the expression, in order, though in any shape."""
        meta = self.meta
        return bool(
            self.is_plain and meta.is_contiguous() and meta.nbytes == self.expression.nbytes
        )

    @cached_property
    def is_whole(self) -> bool:
        """Whether it is the expression's value, in that shape too."""
        return self.meta.shape == self.expression.shape and self.covers_in_order

    def narrowed(self) -> "View":
        """The same values, as a view of only the rows of the expression that hold them."""
        meta, shape = self.meta, self.expression.shape
        if not shape or meta.numel() == 0 or not self.is_plain:
            return self
        row, first = math.prod(shape[1:]), meta.storage_offset()
        last = first + sum(
            (n - 1) * step for n, step in zip(meta.shape, meta.stride(), strict=True)
        )
        rows = self.expression.rows(first // row, last // row + 1)
        if rows is self.expression:
            return self
        return View(rows, View.whole(rows).meta.as_strided(meta.shape, meta.stride(), first % row))

    def rows(self, start: int, stop: int) -> "View":
        """The view `self[start:stop]`, narrowed."""
        return View(self.expression, self.meta[start:stop]).narrowed()

    def experts(self, indices: Sequence[int]) -> list["View"]:
        """The view `self[i]` for each index, narrowed. Each token asks, so they are remembered."""
        meta = self.meta
        layout = meta.shape, meta.stride(), meta.storage_offset()
        known = self.expression.expert_views.setdefault(layout, {}) if self.is_plain else {}
        for index in indices:
            if index not in known:
                view = View(self.expression, meta[index]).narrowed()
                if view.expression is self.expression:  # Remembering it would make a cycle.
                    return [View(self.expression, meta[i]).narrowed() for i in indices]
                known[index] = view
        return [known[index] for index in indices]


class Read(Expression):
    def __init__(self, part: Part) -> None:
        super().__init__(part.shape, part.dtype)
        self._part = part

    def cut(self, start: int, stop: int) -> Expression:
        rows = (self._part.rows or range(self.shape[0]))[start:stop]
        return Read(self._part._replace(shape=(len(rows), *self.shape[1:]), rows=rows))

    def leaves(self) -> Iterator[Part]:
        yield self._part

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self._part,)


class Copy(Expression):
    """A view, made row-major and cast."""

    def __init__(self, view: View, dtype: torch.dtype) -> None:
        super().__init__(view.meta.shape, dtype)
        self._view = view.narrowed()

    def cut(self, start: int, stop: int) -> Expression:
        if self._view.is_whole:
            return Copy(View.whole(self._view.expression.cut(start, stop)), self.dtype)
        return Copy(self._view.rows(start, stop), self.dtype)

    def leaves(self) -> Iterator[Part]:
        return self._view.expression.leaves()

    @cached_property
    def parts(self) -> tuple[Part, ...] | None:
        inner = self._view.expression
        if not self._view.covers_in_order or (parts := inner.parts) is None:
            return None
        # Two casts in a row would round differently from one.
        is_first_cast = all(part.dtype == inner.dtype for part in parts)
        is_cast_by_read = is_first_cast and self.dtype in CASTABLE and inner.dtype in CASTABLE
        return parts if self.dtype == inner.dtype or is_cast_by_read else None

    @property
    def operands(self) -> Sequence[View]:
        return (self._view,)


class Concatenation(Expression):
    """As `torch.cat`, of views that have one dtype and are not empty."""

    def __init__(self, views: Sequence[View], axis: int) -> None:
        self._views = [view.narrowed() for view in views]
        self._axis = axis
        self._sizes = [view.meta.shape[axis] for view in views]
        self._starts = [0, *itertools.accumulate(self._sizes)]
        shape = list(views[0].meta.shape)
        shape[axis] = self._starts[-1]
        super().__init__(shape, views[0].meta.dtype)

    def cut(self, start: int, stop: int) -> Expression:
        if self._axis > 0:
            return Concatenation([view.rows(start, stop) for view in self._views], self._axis)
        first = bisect.bisect_right(self._starts, start) - 1
        end = bisect.bisect_left(self._starts, stop)
        views = zip(self._views[first:end], self._starts[first:end], strict=True)
        return Concatenation([view.rows(max(start - at, 0), stop - at) for view, at in views], 0)

    def leaves(self) -> Iterator[Part]:
        return (part for view in self._views for part in view.expression.leaves())

    @cached_property
    def parts(self) -> tuple[Part, ...] | None:
        if math.prod(self.shape[: self._axis]) == 1:
            pieces = [
                view.expression.parts if view.covers_in_order else None for view in self._views
            ]
        elif self._axis == 1 and len(self.shape) > 2:
            pieces = [self.rows(i, i + 1).parts for i in range(self.shape[0])]
        else:
            return None  # The parts would be single rows, or less.
        if None in pieces:
            return None
        parts = tuple(part for piece in pieces for part in piece or ())
        return parts if len({part.is_decoded for part in parts}) == 1 else None

    @property
    def operands(self) -> Sequence[View]:
        return self._views

    def _places(self, value: torch.Tensor) -> Sequence[torch.Tensor]:
        places: Sequence[torch.Tensor] = value.split(self._sizes, self._axis)
        return places

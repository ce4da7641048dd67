"""Operators that read only some of a weight: the routed experts of a stack, or a table's rows.

Each takes the pager's weights, the weight, and the operator's other arguments. It gives
`NotImplemented` where the weight should be fetched whole.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tensorferry.torch._expressions import Part, View
from tensorferry.torch._weights import PagedWeights

# The share of the budget that the experts which are fetched together may take.
_BATCHES_PER_BUDGET = 4

# A smaller matrix, such as the experts' biases, is quicker to page whole than to read by rows.
_SMALLEST_INDEXED_TABLE = 1 << 20


def _for_each_expert(
    weights: PagedWeights,
    stack: View,
    experts: Sequence[int],
    use: Callable[[int, torch.Tensor], object],
) -> None:
    views = stack.experts(experts)
    largest = max((view.expression.nbytes for view in views), default=1)
    step = max(weights.budget // _BATCHES_PER_BUDGET // max(largest, 1), 1)
    for start in range(0, len(views), step):
        batch = range(start, min(start + step, len(views)))
        values = weights.values_of([views[i].expression for i in batch])
        for i in batch:
            use(experts[i], views[i].of(values[i - start]))
        del values  # Their leases end before the next batch needs the room.


def _grouped_mm(
    weights: PagedWeights,
    stack: View,
    rows: torch.Tensor,
    offs: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Any:
    """Each expert multiplies the rows from the end of the last one's up to its own offset."""
    meta = stack.meta
    if offs is None or bias is not None or out_dtype not in (None, rows.dtype):
        return NotImplemented
    if (rows.ndim, meta.ndim) != (2, 3) or offs.shape != meta.shape[:1]:
        return NotImplemented
    bounds = [0, *offs.tolist()]
    result = rows.new_zeros(len(rows), meta.shape[2])

    def multiply(expert: int, matrix: torch.Tensor) -> None:
        own = slice(bounds[expert], bounds[expert + 1])
        torch.mm(rows[own], matrix, out=result[own])

    routed = [expert for expert in range(len(meta)) if bounds[expert] < bounds[expert + 1]]
    _for_each_expert(weights, stack, routed, multiply)
    return result


def _bmm(
    weights: PagedWeights, stack: View, batches: torch.Tensor, out_dtype: torch.dtype | None = None
) -> Any:
    """It reads every expert, so it is taken apart only if they do not fit together."""
    meta = stack.meta
    if stack.expression.nbytes <= weights.budget or batches.shape[:1] != meta.shape[:1]:
        return NotImplemented
    if out_dtype is not None:
        return NotImplemented
    result = batches.new_empty(*batches.shape[:2], meta.shape[2])

    def multiply(expert: int, matrix: torch.Tensor) -> None:
        torch.bmm(batches[expert, None], matrix[None], out=result[expert, None])

    _for_each_expert(weights, stack, range(len(meta)), multiply)
    return result


def _mm(
    weights: PagedWeights, matrix: View, rows: torch.Tensor, *others: object, **also: object
) -> Any:
    """Some models call every expert, and give no rows to those that no token is routed to."""
    if others or also or rows.shape != (0, len(matrix.meta)) or rows.dtype != matrix.meta.dtype:
        return NotImplemented
    return rows.new_empty(0, matrix.meta.shape[1])


def _linear(weights: PagedWeights, matrix: View, rows: torch.Tensor, *others: object) -> Any:
    if rows.numel() > 0 or matrix.meta.ndim != 2:
        return NotImplemented
    return _mm(weights, View(matrix.expression, matrix.meta.T), rows, *others)


def _embedding(
    weights: PagedWeights, table: View, ids: torch.Tensor, *unused: object, **also_unused: object
) -> Any:
    """Its other arguments matter only to the gradient."""
    return _take(weights, table, ids) if table.meta.ndim == 2 else NotImplemented


def _index(weights: PagedWeights, tensor: View, indices: Sequence[torch.Tensor | None]) -> Any:
    if len(indices) != 1 or indices[0] is None or not _is_worth_indexing(tensor):
        return NotImplemented
    return _take(weights, tensor, indices[0], counts_from_end=True)


def _index_select(weights: PagedWeights, tensor: View, dim: int, ids: torch.Tensor) -> Any:
    if dim != 0 or ids.ndim != 1 or not _is_worth_indexing(tensor):
        return NotImplemented
    return _take(weights, tensor, ids)


def _is_worth_indexing(tensor: View) -> bool:
    meta = tensor.meta
    return bool(meta.ndim > 2 or (meta.ndim == 2 and meta.nbytes >= _SMALLEST_INDEXED_TABLE))


def _take(
    weights: PagedWeights, tensor: View, ids: torch.Tensor, counts_from_end: bool = False
) -> Any:
    """`tensor[ids]`."""
    shape = tensor.meta.shape
    if not tensor.is_whole or ids.dtype not in (torch.int32, torch.int64):
        return NotImplemented
    if (whole := weights.value_if_on_device(tensor.expression)) is not None:
        return whole[ids] if counts_from_end else _look_up(whole, ids)

    ids = ids.to(weights.device)
    wanted, places = (ids.where(ids >= 0, ids + shape[0]) if counts_from_end else ids).unique(
        return_inverse=True
    )
    rows: list[int] = wanted.tolist()
    if rows and not 0 <= rows[0] <= rows[-1] < shape[0]:
        raise IndexError(f"an index is out of range for an offloaded weight of {shape[0]} rows")
    if len(shape) == 2:
        table = _read_rows(weights, tensor, rows)
        return NotImplemented if table is None else _look_up(table, places)

    result = torch.empty(*ids.shape, *shape[1:], dtype=tensor.meta.dtype, device=weights.device)
    slots, uses = result.view(ids.numel(), *shape[1:]), {row: list[int]() for row in rows}
    for slot, place in enumerate(places.view(-1).tolist()):
        uses[rows[place]].append(slot)

    def copy(expert: int, value: torch.Tensor) -> None:
        for slot in uses[expert]:
            slots[slot].copy_(value)

    _for_each_expert(weights, tensor, rows, copy)
    return result


def _look_up(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return table.index_select(0, ids.reshape(-1)).view(*ids.shape, *table.shape[1:])


def _read_rows(weights: PagedWeights, table: View, rows: Sequence[int]) -> torch.Tensor | None:
    """Rows in ascending order, straight from the checkpoint. None if paging the table is better."""
    expression = table.expression
    is_remote = weights.reader.checkpoint.path is None
    if expression.nbytes <= weights.budget and (
        2 * len(rows) >= expression.shape[0] or (is_remote and weights.keeps_leases)
    ):
        return None
    parts: list[Part] = []
    for _, numbered in itertools.groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
        run = [row for _, row in numbered]
        if (of_run := expression.cut(run[0], run[-1] + 1).parts) is None:
            return None
        parts += of_run
    values = torch.empty(
        len(rows), expression.shape[1], dtype=expression.dtype, device=weights.device
    )
    return weights.reader.read_into(values, parts)


# By an operator's name: the position of its weight, and what runs it.
OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "aten::_grouped_mm": (1, _grouped_mm),
    "transformers::grouped_mm_fallback": (1, _grouped_mm),
    "aten::bmm": (1, _bmm),
    "aten::mm": (1, _mm),
    "aten::linear": (1, _linear),
    "aten::embedding": (0, _embedding),
    "aten::index": (0, _index),
    "aten::index_select": (0, _index_select),
}

"""A tensor whose bytes a pager holds, and which are on the device only while an operator runs."""

import traceback
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from tensorferry.torch import _partial_reads
from tensorferry.torch._expressions import View
from tensorferry.torch._virtual import VirtualTensor, never_compile
from tensorferry.torch._weights import PagedWeights

# The functions that most weights go into. Each makes a new tensor, and writes no argument.
_COMMON_FUNCTIONS = {
    functional.linear,
    functional.layer_norm,
    functional.rms_norm,
    torch.addmm,
    torch.Tensor.mul,
}


class PagedTensor(VirtualTensor):
    """Weights are caught where an operator uses them, not where a module is called. So it makes no
    difference which module uses one, in what order or how often.
    """

    weights: PagedWeights
    is_expert: bool  # It was selected from a stack, so only its own rows are fetched.
    weight_name: str  # The model's name for the weight that it is a view of.

    def __new__(
        cls, weights: PagedWeights, name: str, stored: View, is_expert: bool = False
    ) -> "PagedTensor":
        self = cls._make(weights.reader, stored, weights.device)
        self.weights, self.weight_name, self.is_expert = weights, name, is_expert
        return self

    @property
    def label(self) -> str:
        return self.weight_name

    def _with_view(self, meta: torch.Tensor, func: Any) -> "PagedTensor":
        selects_expert = func is torch.ops.aten.select.int and meta.ndim >= 2
        view = View(self.stored.expression, meta)
        return type(self)(self.weights, self.weight_name, view, self.is_expert or selects_expert)

    def _fetch(self) -> torch.Tensor:
        if self.stored.is_whole:
            return self.weights.value_of(self.stored.expression)
        view = self.stored
        if self.is_expert or view.expression.nbytes > self.weights.budget:
            view = view.narrowed()
        return view.of(self.weights.value_of(view.expression))

    @classmethod
    def _run_without_fetching(cls, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if (operator := _partial_reads.OPERATORS.get(func._schema.name)) is None:
            return NotImplemented
        position, run = operator
        paged = [i for i, argument in enumerate(args) if isinstance(argument, VirtualTensor)]
        if paged != [position] or func._schema.is_mutable:
            return NotImplemented
        weight = args[position]
        return run(weight.weights, weight.stored, *args[:position], *args[position + 1 :], **kwargs)


class FastPagedTensor(PagedTensor):
    """It runs the common functions itself, which saves a round through Python for each operator
    that they are made of. PyTorch's attention modules take other kernels for a tensor like this.
    """

    @classmethod
    @never_compile
    def __torch_function__(
        cls,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            # Autograd and autocast would keep the leased tensors.
            if (
                func not in _COMMON_FUNCTIONS
                or torch.is_grad_enabled()
                or torch._C._is_any_autocast_enabled()
                or kwargs.get("out") is not None
                or (func is functional.linear and args and args[0].numel() == 0)  # Needs no fetch.
            ):
                return func(*args, **kwargs)
            try:
                if not kwargs:
                    return func(*map(_leased, args))
                return func(*map(_leased, args), **{k: _leased(kwargs[k]) for k in kwargs})
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)
                raise


def _leased(argument: Any) -> Any:
    if not isinstance(argument, PagedTensor):
        return argument
    if not argument.requires_grad:
        return argument._fetch()
    # PyTorch picks some kernels by `requires_grad`, so keeping it keeps the results' last bits.
    if argument.stored.is_whole:
        return argument.weights.operand_of(argument.stored.expression)
    return argument._fetch().detach().requires_grad_()

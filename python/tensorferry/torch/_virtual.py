"""A read-only tensor that has no memory, and gets its values only when an operator needs them."""

import functools
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import torch
from torch._C._dynamo import eval_frame
from torch.utils._pytree import tree_map_only

import tensorferry as ferry
from tensorferry.torch._expressions import View
from tensorferry.torch._reader import Reader


def never_compile(function: Any) -> Any:
    """As `torch.compiler.disable`, but it imports no compiler and adds nothing to a call."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    function._torchdynamo_disable = True
    return function


class _NoAddressError(BufferError, NotImplementedError):
    """Libraries that compare addresses, as peft does, expect the second from a tensor with none."""


class VirtualTensor(torch.Tensor):  # type: ignore[misc]  # mypy does not read PyTorch's types
    """It has the shape, strides, dtype and device of the real thing. So have its views, which stay
    virtual, so that nothing that a program or autograd keeps holds memory.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl

    reader: Reader
    stored: View

    @classmethod
    def _make(cls, reader: Reader, stored: View, device: torch.device) -> Self:
        meta = stored.meta
        self: Self = torch.Tensor._make_wrapper_subclass(
            cls,
            meta.shape,
            strides=meta.stride(),
            storage_offset=meta.storage_offset(),
            dtype=meta.dtype,
            device=device,
            storage_size=stored.expression.nbytes,
        )
        self.reader, self.stored = reader, stored
        return self

    def _with_view(self, meta: torch.Tensor, func: Any) -> "VirtualTensor":
        """Another view of the same expression, which the operator `func` has made."""
        raise NotImplementedError

    def _fetch(self) -> torch.Tensor:
        """Its values, as an ordinary tensor that must not be written."""
        raise NotImplementedError

    def _prepare_write(self, func: Any) -> None:
        """Raises, unless what `_fetch` gives from now on may be written."""
        self._refuse(f"is read-only, but {func} writes it; name it in resident=")

    @classmethod
    def _run_without_fetching(cls, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The operator's result, or `NotImplemented` if that takes the whole of its arguments."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        """Its name in messages."""
        return next(self.stored.expression.leaves()).name

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f'{kind}("{self.label}", {list(self.shape)}, {self.dtype}, {self.device})'

    def _refuse(self, what: str) -> NoReturn:
        raise ferry.UsageViolationError(f'the offloaded weight "{self.label}" {what}')

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        # `Module.to` assigns this, past the dispatcher. The old values would go on being read.
        if value is not self:
            self.refuse_replacement()

    def refuse_replacement(self) -> NoReturn:
        self._refuse(
            "cannot be replaced; give the model its dtype before offload(), "
            "or name the weight in resident="
        )

    def __deepcopy__(self, memo: object) -> NoReturn:
        self._refuse("cannot be copied with its module; name it in resident=")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        self._refuse("cannot be pickled; save it with tensorferry.torch.save_file")

    def _refuse_address(self, *args: object, **kwargs: object) -> NoReturn:
        raise _NoAddressError(f'the offloaded weight "{self.label}" has no address; clone() it')

    __dlpack__ = data_ptr = share_memory_ = _refuse_address

    def tolist(self) -> Any:
        return self._fetch().tolist()

    @classmethod
    @never_compile
    def __torch_dispatch__(
        cls,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func.is_view and not func._schema.is_mutable and isinstance(args[0], VirtualTensor):
            return args[0]._view(func, args[1:], kwargs)
        try:
            if (result := cls._run_without_fetching(func, args, kwargs)) is not NotImplemented:
                return result
            if func._schema.is_mutable:
                _prepare_writes(func, args, kwargs)
            return _run(func, args, kwargs)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # Whoever keeps it would keep the values.
            raise

    def _view(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # In inference mode, operators that only may return a view, such as `to`, arrive whole.
        if _is_composite(func):
            return func.decompose(self, *args, **kwargs)
        # A view shares its base's version counter, which an inference tensor cannot have.
        with torch._C._InferenceMode(self.is_inference()):
            views = func(self.stored.meta, *args, **kwargs)
            if isinstance(views, torch.Tensor):
                return self._with_view(views, func)
            return [self._with_view(view, func) for view in views]


@functools.cache
def _is_composite(func: Any) -> bool:
    return bool(func._can_decompose())


def _run(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls an operator with the values of its virtual arguments."""
    fetched: list[torch.Tensor] = []

    def unshared(result: torch.Tensor) -> torch.Tensor:
        # Some operators hand back an argument without saying so, as `type_as` does.
        is_shared = any(torch._C._is_alias_of(result, weight) for weight in fetched)
        return result.clone() if is_shared else result

    try:
        results = func(
            *_with_values([*args], fetched), **{k: _with_values(kwargs[k], fetched) for k in kwargs}
        )
        if isinstance(results, torch.Tensor):
            return unshared(results)
        return tree_map_only(torch.Tensor, unshared, results)
    finally:
        fetched.clear()


def _with_values(argument: Any, fetched: list[torch.Tensor]) -> Any:
    if isinstance(argument, VirtualTensor):
        fetched.append(argument._fetch())
        return fetched[-1]
    if isinstance(argument, list):
        return [_with_values(each, fetched) for each in argument]
    return argument


def _prepare_writes(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    for position, parameter in enumerate(func._schema.arguments):
        given = args[position] if position < len(args) else kwargs.get(parameter.name)
        for tensor in given if isinstance(given, list) else [given]:
            if parameter.is_write and isinstance(tensor, VirtualTensor):
                tensor._prepare_write(func)

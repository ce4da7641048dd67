"""Redirects a process's calls to `safetensors`, wherever their names have been bound."""

import functools
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from types import ModuleType
from typing import Any

from tensorferry._import_hook import ImportHook

_FILE_FUNCTIONS = "load", "load_file", "save", "save_file"
_NAMES = {
    "safetensors": ("safe_open", "deserialize", "serialize", "serialize_file"),
    "safetensors.torch": (*_FILE_FUNCTIONS, "load_model", "save_model"),
    "safetensors.numpy": _FILE_FUNCTIONS,
    "safetensors.flax": _FILE_FUNCTIONS,
    "safetensors.mlx": _FILE_FUNCTIONS,
}
_TRANSFORMERS_LOADING = "transformers.core_model_loading"
_MODULES = (*_NAMES, _TRANSFORMERS_LOADING)


class _Patch:
    def __init__(self) -> None:
        self._swaps: list[tuple[object, object]] = []  # Each original and its replacement.
        self.holders = 0  # The calls to `patch` whose `with` blocks have not ended.
        self._is_active = True
        self._hook = ImportHook(_MODULES, self._patch_new_module)

    def apply(self) -> None:
        # Our package imports the real one. With the hook in place, that would import ours again.
        importlib.import_module("tensorferry.safetensors")
        sys.meta_path.insert(0, self._hook)
        for name in _MODULES:
            if module := sys.modules.get(name):
                self._swaps += _swaps_for(module)
        _rebind(self._swaps, list(sys.modules.values()))

    def undo(self) -> None:
        self._is_active = False
        with suppress(ValueError):
            sys.meta_path.remove(self._hook)
        _rebind([(ours, original) for original, ours in self._swaps], list(sys.modules.values()))

    def _patch_new_module(self, module: ModuleType) -> None:
        if self._is_active:
            swaps = _swaps_for(module)
            self._swaps += swaps
            _rebind(swaps, [module])


_lock = threading.RLock()
_current: _Patch | None = None


def patch() -> AbstractContextManager[object]:
    """Redirects this process's calls to `safetensors` to `tensorferry.safetensors`.

    It applies to libraries that are imported before or after the call. As a context manager, it
    undoes the patch at the end of the block, unless another call still holds it in force.
    """
    global _current
    undoing = ExitStack()
    with _lock:
        if _current is None:
            _current = _Patch()
            try:
                _current.apply()
            except BaseException:
                unpatch()
                raise
        _current.holders += 1
        undoing.callback(_release, _current)
    return undoing


def _release(held: _Patch) -> None:
    with _lock:
        held.holders -= 1
        if held is _current and held.holders == 0:
            unpatch()


def unpatch() -> None:
    """Undoes `patch`, if it is in force."""
    global _current
    with _lock:
        if _current is not None:
            _current.undo()
        _current = None


def _swaps_for(module: ModuleType) -> list[tuple[object, object]]:
    if module.__name__ == _TRANSFORMERS_LOADING:
        from tensorferry import _transformers

        return _transformers.swaps_for(module)
    ours = importlib.import_module(f"tensorferry.{module.__name__}")
    names = _NAMES[module.__name__]
    if module.__name__ == "safetensors" and not _is_known(module.__version__, ours.__version__):
        names = ("safe_open",)  # The other functions' arguments differ between versions.
    return [
        (getattr(module, name), _replacement_for(getattr(module, name), getattr(ours, name)))
        for name in names
        if hasattr(module, name)
    ]


def _is_known(installed: str, replaced: str) -> bool:
    if installed.split(".")[:2] == replaced.split(".")[:2]:
        return True
    warnings.warn(
        f"tensorferry.patch: safetensors {installed} is installed, but its calls will now behave "
        f"as those of {replaced}",
        stacklevel=2,
    )
    return False


def _replacement_for(original: Callable[..., Any], ours: Callable[..., Any]) -> object:
    """Wraps `ours` in a new object, so that `undo` does not rebind the user's imports of `ours`."""
    if not isinstance(ours, type):
        # Pickle stores a function by name. The original's name works with or without the patch.
        return functools.wraps(original)(lambda *args, **kwargs: ours(*args, **kwargs))

    from tensorferry.safetensors._frameworks import NAMES

    class safe_open(ours):  # type: ignore[valid-type, misc]  # noqa: N801
        def __new__(cls, filename: Any, framework: str, *args: Any, **kwargs: Any) -> Any:
            if framework in NAMES:
                return super().__new__(cls)
            return original(filename, framework, *args, **kwargs)  # We lack this framework.

    return safe_open


def _rebind(swaps: list[tuple[object, object]], modules: Iterable[object]) -> None:
    by_id = {id(old): new for old, new in swaps}
    for module in modules if by_id else ():
        if not issubclass(type(module), ModuleType):
            continue
        # Asking a lazy module for any attribute, even its `__dict__`, could load it.
        names = object.__getattribute__(module, "__dict__")
        if by_id.keys().isdisjoint(map(id, names.values())):  # Much quicker than the loop.
            continue
        for name, value in list(names.items()):
            if id(value) in by_id:
                names[name] = by_id[id(value)]

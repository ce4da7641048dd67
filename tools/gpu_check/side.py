"""What every contender can do."""

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypeAlias

# Starts some work, and may return before it is done.
Start: TypeAlias = Callable[[], object]


class Kind(Enum):
    DEVICE = auto()
    PINNED = auto()
    PAGEABLE = auto()


@dataclass(eq=False)
class Block:
    """Bytes at a unified address, which last as long as this object."""

    address: int
    size: int
    handle: Any = None  # The contender's own object for these bytes.

    @staticmethod
    def of(memory: bytearray) -> "Block":
        return Block(ctypes.addressof(ctypes.c_char.from_buffer(memory)), len(memory), memory)

    def freed_by(self, free: Callable[[], object]) -> "Block":
        weakref.finalize(self, free).atexit = False
        return self


@dataclass(frozen=True)
class Loader:
    load: Callable[[Path], Mapping[str, Any]]  # May return before the tensors have arrived.
    address_of: Callable[[Any], int]


class Side(ABC):
    """One contender, with two streams. By default it offers no gather and no loaders."""

    name: str

    @abstractmethod
    def allocate(self, kind: Kind, size: int) -> Block: ...

    @abstractmethod
    def copy(self, dst: Block, src: Block, stream: int) -> None: ...

    @abstractmethod
    def wait(self) -> None: ...

    def trim(self) -> None:  # noqa: B027
        """Gives back the memory that it has cached."""

    def gatherer(self, dst: Block, src: Block, indices: Sequence[int]) -> Start | None:
        """Prepares to copy block `indices[i]` of `src` to block `i` of `dst`."""
        return None

    def loaders(self) -> dict[str, Loader]:
        return {}

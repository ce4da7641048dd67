"""For PyTorch: whole checkpoints, each rank's shards, and inference under a memory budget."""

from typing import TYPE_CHECKING, Any

from tensorferry.torch._files import load_file
from tensorferry.torch._install import pager_of, undo_offload
from tensorferry.torch._offload import offload
from tensorferry.torch._pretrained import from_pretrained
from tensorferry.torch._save import save_file

if TYPE_CHECKING:
    from tensorferry.torch._distributed import StorageReader

__all__ = [
    "StorageReader",
    "from_pretrained",
    "load_file",
    "offload",
    "pager_of",
    "save_file",
    "undo_offload",
]


def __getattr__(name: str) -> Any:
    # PyTorch's distributed checkpoints take a second to import.
    if name != "StorageReader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tensorferry.torch._distributed import StorageReader

    return StorageReader

"""Replaces `safetensors.torch`. Tensors are saved by value, so may be strided or share memory."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import torch

from tensorferry.safetensors import _open, _write
from tensorferry.torch._save import readable_tensors

__all__ = [
    "load",
    "load_file",
    "load_model",
    "save",
    "save_file",
    "save_model",
    "storage_ptr",
    "storage_size",
]


def save(tensors: Mapping[str, torch.Tensor], metadata: _write.Metadata = None) -> bytes:
    """Returns the bytes of a safetensors file that holds the tensors."""
    return _write.to_bytes(readable_tensors(tensors), metadata)


def save_file(
    tensors: Mapping[str, torch.Tensor], filename: _open.FileName, metadata: _write.Metadata = None
) -> None:
    """Writes the tensors to one safetensors file."""
    _write.to_file(readable_tensors(tensors), filename, metadata)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """Returns the tensors in the bytes of a safetensors file, by name."""
    return _open.load(data, "pt")


def load_file(
    filename: _open.FileName, device: str | int = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """Returns the tensors in a safetensors file, by name, on `device`.

    On the CPU they are a private mapping of the file, unless `backend` is "pread".
    """
    return _open.load_file(filename, "pt", device, backend)


def save_model(
    model: torch.nn.Module,
    filename: _open.FileName,
    metadata: _write.Metadata = None,
    force_contiguous: bool = True,
) -> None:
    """Saves tied weights once, and lists the names that were left out in the metadata.

    `force_contiguous` has no effect, since any layout can be saved.
    """
    state = model.state_dict()
    if left_out := _aliases(state):
        metadata = left_out | (metadata or {})
    save_file({name: state[name] for name in state if name not in left_out}, filename, metadata)


def load_model(
    model: torch.nn.Module,
    filename: _open.FileName,
    strict: bool = True,
    device: str | int = "cpu",
    *,
    backend: str = "mmap",
) -> tuple[set[str], list[str]]:
    """Loads what `save_model` wrote, and gives the missing names and the unexpected ones."""
    stored = load_file(filename, device, backend=backend)
    aliases = _aliases(model.state_dict(), preferred=stored)
    result = model.load_state_dict(stored, strict=False)
    missing = set(result.missing_keys) - aliases.keys()
    unexpected = [*result.unexpected_keys, *(n for n in aliases if n not in result.missing_keys)]
    if strict and (missing or unexpected):
        problems = {"Missing": missing, "Unexpected": unexpected}
        lines = (f"{kind} key(s): {sorted(names)}" for kind, names in problems.items() if names)
        raise RuntimeError(f"{filename} does not fit {type(model).__name__}. {'. '.join(lines)}")
    return missing, unexpected


def storage_ptr(tensor: torch.Tensor) -> int:
    """Returns the address of the tensor's storage, or 0 if it has none."""
    try:
        return int(tensor.untyped_storage().data_ptr())
    except NotImplementedError:
        return 0


def storage_size(tensor: torch.Tensor) -> int:
    """Returns the size of the tensor's storage in bytes."""
    return int(tensor.untyped_storage().nbytes())


def _aliases(state: Mapping[str, torch.Tensor], preferred: Collection[str] = ()) -> dict[str, str]:
    """Maps each name that need not be stored to a name whose tensor covers the same storage."""
    aliases: dict[str, str] = {}
    for names in _sharing_storage(state):
        if whole := [name for name in names if _fills_storage(state[name])]:
            kept = min(whole, key=lambda name: (name not in preferred, name))
            aliases |= {name: kept for name in names if name != kept}
    return aliases


def _sharing_storage(state: Mapping[str, torch.Tensor]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for name in sorted(state):
        if state[name].numel() > 0 and (address := storage_ptr(state[name])):
            groups[state[name].device, address, storage_size(state[name])].append(name)
    return (names for names in groups.values() if len(names) > 1)


def _fills_storage(tensor: torch.Tensor) -> bool:
    """Whether the tensor covers its whole storage. An expanded one may match only in size."""
    is_expanded = any(
        n > 1 and step == 0 for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return (
        not is_expanded and tensor.storage_offset() == 0 and tensor.nbytes == storage_size(tensor)
    )

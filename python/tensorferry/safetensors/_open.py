"""`safe_open` and its slices, and the reading of a file that is in memory."""

import json
import os
from types import TracebackType
from typing import Any, Self, TypeAlias

import tensorferry as ferry
from tensorferry.safetensors import _frameworks
from tensorferry.safetensors._errors import SafetensorError
from tensorferry.safetensors._frameworks import Tensor
from tensorferry.safetensors._readers import CopyingReader, Reader, reader_for
from tensorferry.safetensors._stats import totals

FileName: TypeAlias = str | os.PathLike[str]


def _open(location: FileName | memoryview) -> ferry.Checkpoint:
    try:
        checkpoint = ferry.open(location, only_safetensors=True)
    except ferry.BadFormatError as error:
        raise SafetensorError(str(error)) from error
    totals.files += 1
    return checkpoint


def _counted(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    totals.bytes += sum(tensor.nbytes for tensor in tensors.values())
    return tensors


class SafeSlice:
    """A stored tensor. Indexing it reads only that part, even after the file's `with` block."""

    __slots__ = ("name", "reader")

    def __init__(self, reader: Reader, name: str) -> None:
        self.reader = reader
        self.name = name

    def get_shape(self) -> list[int]:
        """Returns the extent of each axis."""
        return self.reader.checkpoint._entry(self.name)[1]

    def get_dtype(self) -> str:
        """Returns the dtype as the format spells it, such as "BF16"."""
        return self.reader.checkpoint._entry(self.name)[0]

    def __getitem__(self, index: Any) -> Tensor:
        try:
            part = self.reader.part(self.name, index)
        except ferry.Error as error:
            raise SafetensorError(str(error)) from error
        totals.bytes += part.nbytes
        return part


class safe_open:  # noqa: N801
    """Opens one safetensors file. Any thread may take tensors from it.

    `framework` is "pt", "numpy", "flax" or "mlx". PyTorch's tensors on the CPU are a private
    mapping of the file, unless `backend` is "pread". All others have memory of their own.
    """

    def __init__(
        self, filename: FileName, framework: str, device: object = "cpu", *, backend: str = "mmap"
    ) -> None:
        path = os.fspath(filename)
        if backend not in ("mmap", "pread"):
            raise SafetensorError(f'backend {backend!r} is invalid; it is "mmap" or "pread"')
        library = _frameworks.named(framework, device)
        is_remote = isinstance(path, str) and "://" in path
        self._reader: Reader | None = reader_for(_open(path), library, backend == "mmap", is_remote)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def keys(self) -> list[str]:
        """Returns the tensors' names, sorted."""
        return sorted(self.offset_keys())

    def offset_keys(self) -> list[str]:
        """Returns the tensors' names, in the order in which they are stored."""
        return self._open_reader().checkpoint.names()

    def metadata(self) -> dict[str, str] | None:
        """Returns the file's metadata, or None if it has none."""
        checkpoint = self._open_reader().checkpoint
        if metadata := checkpoint.metadata:
            return metadata
        # Only the header's text tells empty metadata from none.
        length = int.from_bytes(checkpoint.read_file(0, 0, 8), "little")
        header = checkpoint.read_file(0, 8, length)
        return json.loads(header).get("__metadata__") if b"__metadata__" in header else None

    def get_tensor(self, name: str) -> Tensor:
        """Returns one tensor. Raises `SafetensorError` if the file has no such name."""
        try:
            tensor = self._open_reader().tensor(name)
        except ferry.Error as error:
            raise SafetensorError(str(error)) from error
        totals.bytes += tensor.nbytes
        return tensor

    def get_tensors(self) -> dict[str, Tensor]:
        """Returns all the tensors by name, in the order in which they are stored."""
        try:
            return _counted(self._open_reader().all_tensors())
        except ferry.Error as error:
            raise SafetensorError(str(error)) from error

    def get_slice(self, name: str) -> SafeSlice:
        """Returns an object that reads a part of the tensor when it is indexed."""
        reader = self._open_reader()
        if name not in reader.checkpoint:
            raise SafetensorError(f"File does not contain tensor {name}")
        return SafeSlice(reader, name)

    def _open_reader(self) -> Reader:
        if self._reader is None:
            raise SafetensorError("File is closed")
        return self._reader


def load_file(
    filename: FileName, framework: str, device: object, backend: str
) -> dict[str, Tensor]:
    with safe_open(filename, framework, device, backend=backend) as file:
        return file.get_tensors()


def load(data: bytes, framework: str) -> dict[str, Tensor]:
    reader = CopyingReader(_open(memoryview(data)), _frameworks.named(framework), is_remote=False)
    return _counted(reader.all_tensors())


def deserialize(bytes: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Lists the tensors in a file's contents, each with its "shape", "dtype" and "data"."""
    contents = memoryview(bytes)
    checkpoint = _open(contents)
    tensors = []
    for name in checkpoint.names():
        dtype, shape, offset, size = checkpoint._entry(name)
        data = bytearray(contents[offset : offset + size])
        tensors.append((name, {"shape": shape, "dtype": dtype, "data": data}))
        totals.bytes += size
    return tensors

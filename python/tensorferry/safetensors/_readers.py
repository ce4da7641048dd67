"""The three ways to get a file's tensors: mapped, copied to the host, or loaded onto a GPU."""

import os
import threading
from functools import cached_property
from typing import Any

import tensorferry as ferry
from tensorferry.safetensors._errors import SafetensorError
from tensorferry.safetensors._frameworks import Framework, Memory, Tensor, Torch

MIB = 1 << 20
MOST_READ_AHEAD = 256 * MIB
SMALLEST_LOAD = MIB  # Below this size, a plain read of a local file costs less than a load.


class CopyingReader:
    """Gives each tensor memory of its own, which does not depend on the file."""

    def __init__(self, checkpoint: ferry.Checkpoint, framework: Framework, is_remote: bool) -> None:
        self.checkpoint = checkpoint
        self.framework = framework
        self._smallest_load = 1 if is_remote else SMALLEST_LOAD
        self._forget_read_ahead()

    def _forget_read_ahead(self) -> None:
        """Starts afresh, as a forked child must: the loads in flight belong to its parent."""
        self._process = os.getpid()
        self._lock = threading.Lock()  # Guards the next three.
        self._ahead: dict[str, ferry.Array] = {}
        self._started: set[str] = set()
        self._taken_bytes = 0

    def tensor(self, name: str) -> Tensor:
        dtype, shape, offset, size = self.checkpoint._entry(name)
        if size < self._smallest_load:
            memory: Memory = self.checkpoint.read_file(0, offset, size)
        else:
            memory = _memory_of(self._load_and_read_ahead(name, size))
        return self.framework.deliver(self.framework.view(memory, dtype, shape))

    def all_tensors(self) -> dict[str, Tensor]:
        checkpoint, view, deliver = self.checkpoint, self.framework.view, self.framework.deliver
        tensors: dict[str, Tensor] = dict.fromkeys(checkpoint.names())
        large = []
        for name in tensors:
            dtype, shape, offset, size = checkpoint._entry(name)
            if size < self._smallest_load:
                tensors[name] = deliver(view(checkpoint.read_file(0, offset, size), dtype, shape))
            else:
                large.append(name)
        arrays = checkpoint.load("cpu", names=large) if large else {}
        for name in large:
            dtype, shape, _, _ = checkpoint._entry(name)
            tensors[name] = deliver(view(_memory_of(arrays.pop(name)), dtype, shape))
        return tensors

    def part(self, name: str, index: Any) -> Tensor:
        if index is Ellipsis:
            return self.tensor(name)
        dtype, shape, offset, size = self.checkpoint._entry(name)
        try:
            if size < self._smallest_load or dtype == "F4":
                whole = self.framework.view(
                    self.checkpoint.read_file(0, offset, size), dtype, shape
                )
                part = self.framework.compact(whole[index])
            else:
                array = self.checkpoint.load("cpu", names=[name], slices={name: index})[name]
                extents = list(array.shape)
                part = self.framework.view(_memory_of(array), dtype, extents)
        except (IndexError, TypeError, ValueError) as error:
            raise SafetensorError(f"cannot slice {name!r} of shape {shape}: {error}") from error
        return self.framework.deliver(part)

    def close(self) -> None:
        if self._process == os.getpid():
            with self._lock:
                self._ahead.clear()

    @cached_property
    def _large(self) -> dict[str, tuple[int, int]]:
        """The size and the index, in stored order, of each tensor large enough for a load."""
        sizes = ((name, self.checkpoint._entry(name)[3]) for name in self.checkpoint.names())
        large = (entry for entry in sizes if entry[1] >= self._smallest_load)
        return {name: (size, place) for place, (name, size) in enumerate(large)}

    @cached_property
    def _large_names(self) -> list[str]:
        return list(self._large)

    def _load_and_read_ahead(self, name: str, size: int) -> ferry.Array:
        """Loads a tensor, and starts on the next ones, up to as many bytes as were taken before."""
        if self._process != os.getpid():
            self._forget_read_ahead()
        with self._lock:
            if name not in self._ahead:
                self._start([name])
            array = self._ahead.pop(name)
            if self._taken_bytes > 0:
                self._start(self._next_within(min(self._taken_bytes, MOST_READ_AHEAD), name))
            self._taken_bytes += size
        return array

    def _next_within(self, room: int, name: str) -> list[str]:
        if len(self._started) == len(self._large):
            return []
        room -= sum(self._large[ahead][0] for ahead in self._ahead)
        chosen = []
        for place in range(self._large[name][1] + 1, len(self._large)):
            following = self._large_names[place]
            if following not in self._started:
                room -= self._large[following][0]
                if room < 0:
                    break
                chosen.append(following)
        return chosen

    def _start(self, names: list[str]) -> None:
        if names:
            self._started.update(names)
            self._ahead.update(self.checkpoint.load(names=names, stream=ferry.Stream("cpu")))


class MappingReader:
    """Gives PyTorch views of one private mapping, as the real package does."""

    def __init__(self, checkpoint: ferry.Checkpoint, framework: Torch) -> None:
        self.checkpoint = checkpoint
        self.framework = framework
        self._mapping = ferry.MappedFile(checkpoint)
        self._memory = self._mapping.view().as_writable_bytes()

    def tensor(self, name: str) -> Tensor:
        dtype, shape, offset, size = self.checkpoint._entry(name)
        self._mapping.will_need(offset, size)
        return self.framework.deliver(self._view(dtype, shape, offset, size))

    def all_tensors(self) -> dict[str, Tensor]:
        entries = {name: self.checkpoint._entry(name) for name in self.checkpoint.names()}
        self._mapping.will_need(0, len(self._memory))
        deliver, view = self.framework.deliver, self._view
        return {name: deliver(view(*entry)) for name, entry in entries.items()}

    def part(self, name: str, index: Any) -> Tensor:
        if index is Ellipsis:
            return self.tensor(name)
        dtype, shape, offset, size = self.checkpoint._entry(name)
        # Indexing by a list reads the bytes, so first check that the file has not changed.
        self._mapping.will_need(offset + size, 0)
        whole = self._view(dtype, shape, offset, size)
        part = whole[index]
        if size >= SMALLEST_LOAD and part.numel() > 0:
            start = part.data_ptr() - whole.data_ptr()
            last = sum((n - 1) * step for n, step in zip(part.shape, part.stride(), strict=True))
            # Pages between widely spaced rows are better left unread.
            if 0 <= start < size and last < 16 * part.numel():
                self._mapping.will_need(offset + start, (last + 1) * part.element_size())
        return self.framework.deliver(part)

    def close(self) -> None:
        """Does nothing, because the tensors keep the mapping for as long as they need it."""

    def _view(self, dtype: str, shape: list[int], offset: int, size: int) -> Tensor:
        return self.framework.view(self._memory[offset : offset + size], dtype, shape)


class CudaReader:
    """Loads through pinned memory, into tensors that PyTorch allocates."""

    def __init__(self, checkpoint: ferry.Checkpoint, framework: Torch) -> None:
        from tensorferry.torch._files import load_tensors

        self.checkpoint = checkpoint
        self.framework = framework
        self._load = load_tensors

    def tensor(self, name: str) -> Tensor:
        return self._load(self.checkpoint, self.framework.device, [name])[name]

    def all_tensors(self) -> dict[str, Tensor]:
        return self._load(self.checkpoint, self.framework.device)

    def part(self, name: str, index: Any) -> Tensor:
        pieces = index if isinstance(index, tuple) else (index,)
        is_region = all(type(piece) in (int, slice) or piece is Ellipsis for piece in pieces)
        if not is_region or self.checkpoint._entry(name)[0] == "F4":
            return self.tensor(name)[index]
        device = self.framework.device
        return self._load(self.checkpoint, device, [name], slices={name: index})[name]

    def close(self) -> None:
        """Does nothing, because this reader holds no memory."""


Reader = CopyingReader | MappingReader | CudaReader


def reader_for(
    checkpoint: ferry.Checkpoint, framework: Framework, may_map: bool, is_remote: bool
) -> Reader:
    if isinstance(framework, Torch):
        if framework.is_on_cuda:
            return CudaReader(checkpoint, framework)
        if may_map:
            try:
                return MappingReader(checkpoint, framework)
            except ferry.UnsupportedError:
                pass
    return CopyingReader(checkpoint, framework, is_remote)


def _memory_of(array: ferry.Array) -> memoryview:
    return ferry.BufferView(array.into_buffer()).as_writable_bytes()

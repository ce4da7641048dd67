"""The compiled part of tensorferry, which exports all of it."""

from collections.abc import (
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence
)
import enum
import os
import pathlib
from typing import Any, overload

import tensorferry._sources
import tensorferry._types


class ErrorCode(enum.Enum):
    """What kind of thing went wrong."""

    InvalidArgument = 0

    OutOfRange = 1

    OutOfMemory = 2

    Unsupported = 3

    NoDevice = 4

    DeviceMismatch = 5

    UsageViolation = 6

    InvalidState = 7

    Io = 8

    BadFormat = 9

    DeviceLost = 10

    TaskFailed = 11

    Cancelled = 12

class Error(RuntimeError):
    """What the library raises. There is a subclass for each `code`."""

    code: ErrorCode

class InvalidArgumentError(ValueError, Error):
    """The arguments make no sense, or disagree with each other."""

    code: ErrorCode = ErrorCode.InvalidArgument

class OutOfRangeError(IndexError, Error):
    """An offset, size, axis or index lies outside what it refers to."""

    code: ErrorCode = ErrorCode.OutOfRange

class OutOfMemoryError(MemoryError, Error):
    """A limit was reached. The library stays usable."""

    code: ErrorCode = ErrorCode.OutOfMemory

class UnsupportedError(NotImplementedError, Error):
    """The device or the dtype cannot do this."""

    code: ErrorCode = ErrorCode.Unsupported

class NoDeviceError(Error):
    """The device is absent or would not open."""

    code: ErrorCode = ErrorCode.NoDevice

class DeviceMismatchError(ValueError, Error):
    """The stream, event or memory belongs to another device."""

    code: ErrorCode = ErrorCode.DeviceMismatch

class UsageViolationError(ValueError, Error):
    """
    The memory is read-only, lacks a usage flag or is hidden from the host.
    """

    code: ErrorCode = ErrorCode.UsageViolation

class InvalidStateError(Error):
    """
    An object that was used up, a wait that could never end, or use after a fork.
    """

    code: ErrorCode = ErrorCode.InvalidState

class IoError(OSError, Error):
    """A file could not be opened, read or written."""

    code: ErrorCode = ErrorCode.Io

class BadFormatError(ValueError, Error):
    """A file is not a valid checkpoint."""

    code: ErrorCode = ErrorCode.BadFormat

class DeviceLostError(Error):
    """The device has failed for good."""

    code: ErrorCode = ErrorCode.DeviceLost

class TaskFailedError(Error):
    """A user's function raised an exception."""

    code: ErrorCode = ErrorCode.TaskFailed

class CancelledError(Error):
    """A stop token ended the work."""

    code: ErrorCode = ErrorCode.Cancelled

class MissingFileError(FileNotFoundError, IoError):
    """The path does not exist."""

class PermissionDeniedError(PermissionError, IoError):
    """The user may not do that to the path."""

class IsAFolderError(IsADirectoryError, IoError):
    """A folder is where a file should be."""

class NotAFolderError(NotADirectoryError, MissingFileError):
    """A file is where a folder should be."""

class DType(enum.Enum):
    """The type of a tensor's elements."""

    Bool = 0

    U8 = 1

    I8 = 2

    U16 = 3

    I16 = 4

    U32 = 5

    I32 = 6

    U64 = 7

    I64 = 8

    F16 = 9

    BF16 = 10

    F32 = 11

    F64 = 12

    C64 = 13

    C128 = 14

    F8E4M3 = 15

    F8E5M2 = 16

    F8E4M3FNUZ = 17

    F8E5M2FNUZ = 18

    F8E8M0 = 19

    F6E2M3 = 20

    F6E3M2 = 21

    F4 = 22

    QInt8 = 23

    QUInt8 = 24

    QInt32 = 25

class DeviceType(enum.Enum):
    """Every device but the host's processor is a `Gpu`."""

    Cpu = 0

    Gpu = 1

class EventBackend(enum.Enum):
    """The kind of back end that completes an event."""

    Cpu = 1

    Metal = 2

    Cuda = 3

    WebGpu = 4

    Custom = 5

class EventState(enum.Enum):
    """How far an event's work has come."""

    Pending = 0

    Done = 1

    Failed = 2

class TimingClock(enum.Enum):
    """What a timed interval measures."""

    Host = 0

    Device = 1

    ActiveTime = 2

class MemoryLocation(enum.Enum):
    """Where a buffer should live: a hint."""

    Device = 0

    Host = 1

    Unified = 2

    HostCached = 3

    DeviceHost = 4

class BufferHandleKind(enum.Enum):
    """Whose memory a handle names."""

    Cpu = 0

    Cuda = 1

    Metal = 2

    WebGpu = 3

    Generic = 4

class HostTransferStorageKind(enum.Enum):
    """The memory behind a host transfer buffer."""

    Cpu = 0

    MetalShared = 1

    CudaPinned = 2

    CudaManaged = 3

class HostTransferPolicy(enum.Enum):
    """Which memory a host transfer buffer gets: met or refused."""

    Transfer = 0

    Managed = 1

class ReadMode(enum.Enum):
    """How a checkpoint's files are read."""

    Auto = 0

    Direct = 1

    Mapped = 2

    Buffered = 3

    ZeroCopy = 4

class LeaseMode(enum.Enum):
    """What a lease may do to a writable block."""

    ReadWrite = 0

    ReadOnly = 1

class PagerPolicy(enum.Enum):
    """How a pager chooses what to evict and prefetch."""

    Auto = 0

    Sequence = 1

    Frequency = 2

    Recency = 3

class BufferUsage(enum.Flag):
    """What a buffer may be used for."""

    Read = 1

    Write = 2

    Storage = 4

    Uniform = 8

    Vertex = 16

    Index = 32

    CopySrc = 64

    CopyDst = 128

    MapRead = 256

    MapWrite = 512

    ReadWrite = 3

    StorageReadWrite = 7

def parse_dtype(dtype: tensorferry._types.DTypeLike) -> DType:
    """
    A dtype as this library, safetensors, NumPy, PyTorch, MLX or JAX spells it.
    """

def parse_size(text: str) -> int:
    """Bytes, from '4096', '512MiB', '2GB' or '1.5 g'."""

def parse_read_mode(text: str) -> ReadMode:
    """From 'auto', 'direct', 'mapped', 'buffered' or 'zero-copy'."""

def parse_pager_policy(text: str) -> PagerPolicy:
    """From 'auto', 'sequence', 'frequency' or 'recency'."""

def dtype_bits(dtype: tensorferry._types.DTypeLike) -> int:
    """The width of one element."""

def byte_size(shape: Sequence[int], dtype: tensorferry._types.DTypeLike) -> int:
    """The bytes that a dense tensor takes."""

class DeviceInfo:
    """A device's make and limits. Sizes are in bytes."""

    def __repr__(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def backend(self) -> EventBackend: ...

    @property
    def hardware(self) -> bool:
        """False for a software renderer or a simulation."""

    @property
    def total_memory(self) -> int: ...

    @property
    def max_allocation(self) -> int: ...

    @property
    def alignment(self) -> int: ...

    @property
    def clock(self) -> TimingClock: ...

class Device:
    """
    The name of a device. Naming an absent one does not raise; using it does.
    """

    @overload
    def __init__(self, type: DeviceType, index: int = 0) -> None: ...

    @overload
    def __init__(self, name: tensorferry._types.DeviceLike) -> None: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def cpu() -> Device:
        """The host's processor."""

    @staticmethod
    def best() -> Device:
        """
        What FERRY_DEVICE names, else the first accelerator that opens, else the CPU.
        """

    @staticmethod
    def parse(text: str) -> Device:
        """Reads 'cpu', 'gpu', 'cuda:1', 'webgpu:0' or 'metal'."""

    @property
    def type(self) -> DeviceType: ...

    @property
    def index(self) -> int: ...

    @property
    def name(self) -> str: ...

    def info(self) -> DeviceInfo:
        """Opens the device, and describes it."""

    def default_stream(self) -> Stream:
        """
        A stream that the whole process shares. The library never uses it unasked.
        """

    def __str__(self) -> str: ...

    def __repr__(self) -> str: ...

class BackendStatus:
    """What one back end found."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def devices(self) -> list[Device]:
        """Those that work."""

    @property
    def problem(self) -> str:
        """Why a device is missing and what to do."""

def devices() -> list[Device]:
    """Opens every device and lists those that work, the CPU first."""

def backends() -> list[BackendStatus]:
    """Opens every device and reports on each back end."""

def prepare(device: tensorferry._types.DeviceLike) -> None:
    """
    Makes a CUDA device's context and compiles its kernels now, instead of at their first use.
    """

def synchronize_context(device: tensorferry._types.DeviceLike) -> None:
    """Blocks until all that any library has queued on a CUDA device has run."""

def simd_level() -> str:
    """
    The instruction set of the CPU's kernels, such as 'AVX2' or 'portable'.
    """

def simd_warning() -> str:
    """Why this build lacks its SIMD kernels, and the remedy, or ''."""

def worker_threads() -> int:
    """How many threads share a large copy on the CPU."""

class MemoryStats:
    """One of a device's pools."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def active_bytes(self) -> int:
        """Held by users or by work in flight."""

    @property
    def peak_bytes(self) -> int: ...

    @property
    def cached_bytes(self) -> int:
        """Free for reuse."""

    @property
    def limit_bytes(self) -> int: ...

    @property
    def active_allocations(self) -> int: ...

    @property
    def device_allocations(self) -> int: ...

    @property
    def staging_bytes(self) -> int: ...

    @property
    def staging_fallbacks(self) -> int: ...

def memory_stats(device: tensorferry._types.DeviceLike, location: MemoryLocation = MemoryLocation.Device) -> MemoryStats:
    """Describes the pool from which `device` serves `location`."""

def set_memory_limit(device: tensorferry._types.DeviceLike, limit: int | str, location: MemoryLocation = MemoryLocation.Device) -> None:
    """Bounds that pool. Memory in use is never taken away."""

def set_allocator(device: tensorferry._types.DeviceLike, allocate: Callable[[int], tensorferry._types.TensorLike] | None, free_bytes: Callable[[], int] | None = None) -> None:
    """
    Has buffers, loads and pagers take the device's memory from `allocate(nbytes)`, which returns a tensor there. None goes back to the device's own.
    """

def trim(device: tensorferry._types.DeviceLike) -> None:
    """Gives back what all of the device's pools have cached."""

class HostTransferMemoryStats:
    """The transfer buffers of one kind, in the whole process."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def active_bytes(self) -> int: ...

    @property
    def peak_bytes(self) -> int: ...

    @property
    def active_allocations(self) -> int: ...

    @property
    def peak_allocations(self) -> int: ...

def host_transfer_memory_stats(kind: HostTransferStorageKind) -> HostTransferMemoryStats:
    """Counts the transfer buffers that users or work in flight hold."""

def reset_host_transfer_peak_memory(kind: HostTransferStorageKind) -> None:
    """Sets the peaks to the current values."""

def host_transfer_capacity_upper_bound(nbytes: int, policy: HostTransferPolicy = HostTransferPolicy.Transfer, device: tensorferry._types.DeviceLike | None = None) -> int:
    """The most that a transfer buffer of `nbytes` can be charged."""

class EventStatus:
    """An event's state, and its error if it failed."""

    def __repr__(self) -> str: ...

    @property
    def state(self) -> EventState: ...

    @property
    def error(self) -> Error | None: ...

class Event:
    """
    The completion of submitted work. It can be awaited in asyncio. If the work failed, every wait and completed query raises that error.
    """

    def __init__(self) -> None:
        """An event that is complete, with no device."""

    def __repr__(self) -> str: ...

    def synchronize(self) -> None:
        """Blocks until the work is complete."""

    def wait_for(self, seconds: float) -> bool:
        """Blocks for at most that long, and says whether the work is complete."""

    def is_complete(self) -> bool:
        """Never blocks."""

    def status(self) -> EventStatus:
        """Never blocks and never raises."""

    def on_complete(self, callback: Callable[[EventStatus], object]) -> Event:
        """
        Has a thread of the library's call `callback(status)` once the work is done or has failed. Never blocks. Gives an event for the call, which fails if that raises.
        """

    def wait_on(self, stream: Stream) -> None:
        """The same as `stream.wait_event(self)`."""

    @property
    def device(self) -> Device | None: ...

    @property
    def backend(self) -> EventBackend: ...

    def __await__(self) -> Generator[Any, None, None]: ...

class TimedEvaluation:
    """An interval on a device's timeline."""

    def __repr__(self) -> str: ...

    @property
    def event(self) -> Event:
        """The end of the interval."""

    def is_complete(self) -> bool:
        """Never blocks."""

    def synchronize(self) -> None:
        """Blocks until the interval has ended."""

    def elapsed(self) -> float:
        """Blocks until the interval has ended, and gives its length in seconds."""

    def try_elapsed(self) -> float | None:
        """The same, or None if it has not ended."""

class Stream:
    """
    Work on a stream runs in order, and independently of other streams. After a failure it is skipped, until `recover()`.
    """

    def __init__(self, device: tensorferry._types.DeviceLike | None = None) -> None:
        """A new stream. By default it is on the best device."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def borrow(device: tensorferry._types.DeviceLike, handle: int) -> Stream:
        """
        Works on the caller's native stream. Each call returns once its work is on it.
        """

    @property
    def index(self) -> int:
        """A number that no other stream of this process has."""

    @property
    def device(self) -> Device: ...

    def synchronize(self) -> None:
        """Blocks until all work so far is complete, and raises the first error."""

    def wait_event(self, event: Event) -> None:
        """Orders later work after `event`, without blocking."""

    def record(self) -> Event:
        """An event for all work so far."""

    def recover(self) -> None:
        """
        Lets work submitted from now on run even if earlier work fails or has failed.
        """

    def native_handle(self) -> int:
        """The native stream, once all work so far is on it; 0 if there is none."""

    def submit(self, task: Callable[[], object], *, reads: Sequence[tensorferry._types.TensorLike] = (), writes: Sequence[tensorferry._types.TensorLike] = ()) -> Event:
        """
        Calls `task()` on another thread, in order with the stream and with other work on the memory that it declares. Its exception becomes `TaskFailedError`.
        """

    def launch(self, kernel: Callable[[int], object], *, reads: Sequence[tensorferry._types.TensorLike] = (), writes: Sequence[tensorferry._types.TensorLike] = ()) -> Event:
        """
        Calls `kernel(native_stream)` to put the caller's own work on the stream, ordered as `submit` orders it.
        """

    def timed(self, submit_work: Callable[[], object]) -> TimedEvaluation:
        """Calls `submit_work()` now, and times what it submits to this stream."""

class Viewable:
    """
    The base of all that holds memory. Other libraries take it with no copy, through DLPack or the buffer protocol.
    """

    def view(self) -> BufferView:
        """All of the memory. For an array, this submits its work."""

    def as_bytes(self) -> memoryview:
        """Waits for pending writes, and gives the bytes of host memory."""

    def as_writable_bytes(self) -> memoryview:
        """
        Waits for pending reads and writes, and gives the bytes of host memory.
        """

    def __dlpack__(self, *, stream: int | None = None, max_version: tuple[int, int] | None = None, dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> object:
        """
        Lends the memory once pending work on it is done, or on CUDA, ahead of `stream`.
        """

    def __dlpack_device__(self) -> tuple[int, int]: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...

    def __buffer__(self, flags: int, /) -> memoryview: ...

class BufferDescriptor:
    """What a `Buffer` should be. It is honoured in full or refused."""

    def __init__(self, size: int | str, usage: BufferUsage | None = None, *, location: MemoryLocation = MemoryLocation.Device, zero_init: bool = False, dtype: tensorferry._types.DTypeLike | None = None, shape: Sequence[int] | None = None, initial_data: tensorferry._types.TensorLike | None = None, alignment: int | None = None) -> None:
        """By default, the usage allows copies, kernels and host access."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def size(self) -> int: ...

    @property
    def usage(self) -> BufferUsage: ...

    @property
    def location(self) -> MemoryLocation: ...

    @property
    def zero_init(self) -> bool: ...

    @property
    def dtype(self) -> DType | None: ...

    @property
    def shape(self) -> tensorferry._types.Shape | None: ...

    @property
    def initial_data(self) -> bytes | None: ...

    @property
    def alignment(self) -> int | None: ...

class BufferHandle:
    """A back end's own name for some memory. It owns nothing."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def cpu(address: int, size: int) -> BufferHandle:
        """From an address in host memory."""

    @staticmethod
    def cuda(address: int, size: int) -> BufferHandle:
        """From a `CUdeviceptr`."""

    @staticmethod
    def metal(address: int, size: int) -> BufferHandle:
        """From the address of an `MTLBuffer`."""

    @staticmethod
    def webgpu(address: int, size: int) -> BufferHandle:
        """From the address of a `WGPUBuffer`."""

    @property
    def kind(self) -> BufferHandleKind: ...

    @property
    def id(self) -> int:
        """The address of the payload."""

    @property
    def offset(self) -> int: ...

    @property
    def size(self) -> int: ...

    @property
    def is_valid(self) -> bool:
        """Neither null nor empty."""

    def subrange(self, offset: int, size: int) -> BufferHandle:
        """A handle to some of the bytes."""

class Buffer(Viewable):
    """Bytes on a device."""

    def __init__(self, device: tensorferry._types.DeviceLike, descriptor: BufferDescriptor) -> None:
        """Allocates from the device's pool."""

    def __repr__(self) -> str: ...

    @staticmethod
    def adopt(device: tensorferry._types.DeviceLike, descriptor: BufferDescriptor, handle: BufferHandle, owner: object | None = None, id: int | None = None) -> Buffer:
        """Takes memory made elsewhere, and holds `owner` while anything uses it."""

    @property
    def id(self) -> int: ...

    @property
    def device(self) -> Device: ...

    @property
    def size(self) -> int: ...

    @property
    def usage(self) -> BufferUsage: ...

    @property
    def descriptor(self) -> BufferDescriptor: ...

    @property
    def location(self) -> MemoryLocation:
        """The memory that it got."""

    @property
    def handle(self) -> BufferHandle:
        """For use inside `Stream.launch`."""

    def supports_usage(self, usage: BufferUsage) -> bool:
        """Whether it has every one of these flags."""

def generate_buffer_id() -> int:
    """A number that is never 0 and never given out twice."""

class BufferView(Viewable):
    """
    Some of a buffer's bytes, perhaps seen as a strided tensor. Making one moves no data.
    """

    def __init__(self, tensor: tensorferry._types.TensorLike, offset: int = 0, size: int | None = None) -> None:
        """
        Views any tensor, and keeps it alive. An offset or a size picks untyped bytes.
        """

    def __repr__(self) -> str: ...

    @property
    def buffer(self) -> Buffer: ...

    @property
    def offset(self) -> int:
        """The lowest byte that the view touches."""

    @property
    def size(self) -> int:
        """The bytes from there to its highest."""

    @property
    def end_offset(self) -> int: ...

    @property
    def dtype(self) -> DType | None: ...

    @property
    def shape(self) -> tensorferry._types.Shape | None: ...

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""

    @property
    def is_contiguous(self) -> bool: ...

    def device_ptr(self) -> int:
        """The address of the first element, for use inside `Stream.launch`."""

    def typed(self, dtype: tensorferry._types.DTypeLike) -> BufferView:
        """The same bytes as another dtype."""

    def shaped(self, shape: Sequence[int]) -> BufferView:
        """
        A row-major tensor at the start of this view, which must be contiguous.
        """

    @overload
    def strided(self, strides: Sequence[int]) -> BufferView:
        """Other strides, from the same first element."""

    @overload
    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> BufferView:
        """Another shape as well."""

    def permuted(self, axes: Sequence[int]) -> BufferView:
        """Axis `i` of the result is axis `axes[i]` of this view."""

    def sliced(self, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> BufferView:
        """NumPy's `start:stop:step` along one axis."""

def copy(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
    """
    Copies a tensor to one of equal shape, changing layout and dtype in the same pass.

    With no stream it has finished when it returns. With one it returns at once, and keeps both alive.
    """

def fill(dst: tensorferry._types.TensorLike, value: complex, stream: Stream | None = None) -> Event:
    """Sets every element to `value`, cast to the tensor's dtype."""

def gather(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: tensorferry._types.TensorLike | Sequence[int], stream: Stream | None = None, *, axis: int = 0) -> Event:
    """`dst[i] = src[indices[i]]` along `axis`, casting as `copy` does."""

def scatter(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: tensorferry._types.TensorLike | Sequence[int], stream: Stream | None = None, *, axis: int = 0) -> Event:
    """
    `dst[indices[i]] = src[i]` along `axis`. Of duplicate indices, the last one wins.
    """

def copy_batch(pairs: Sequence[tuple[tensorferry._types.TensorLike, tensorferry._types.TensorLike]], stream: Stream | None = None) -> Event:
    """
    Copies many (dst, src) pairs as one operation. They succeed or fail together.
    """

class PinToken:
    """Keeps host memory pinned until it is dropped."""

    def __repr__(self) -> str: ...

    @property
    def is_pinned(self) -> bool:
        """False if the device had no need to pin this memory."""

def pin(tensor: tensorferry._types.TensorLike, device: tensorferry._types.DeviceLike) -> PinToken:
    """Lets `device` copy to and from host memory in place, with no staging."""

class TypedBuffer(Viewable):
    """A vector in a device's pooled memory."""

    def __init__(self, device: tensorferry._types.DeviceLike, length: int, dtype: tensorferry._types.DTypeLike) -> None:
        """Uninitialised."""

    def __repr__(self) -> str: ...

    @staticmethod
    def from_allocation(buffer: Buffer, length: int, dtype: tensorferry._types.DTypeLike) -> TypedBuffer:
        """The start of an existing buffer."""

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool: ...

    @property
    def size_bytes(self) -> int:
        """Of the whole allocation."""

    @property
    def dtype(self) -> DType: ...

    @property
    def device(self) -> Device: ...

    def device_ptr(self) -> int:
        """As `BufferView.device_ptr`."""

    def copy_from_host(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """`copy(self, src)`, but it has taken the values by the time it returns."""

    def copy_from_buffer(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """`copy(self, src)`."""

    def copy_from(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """`copy(self, src)`."""

    def copy_to_host(self, dst: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """`copy(dst, self)`."""

    def fill(self, value: complex, stream: Stream | None = None) -> Event:
        """`fill(self, value)`."""

class Array(Viewable):
    """
    An immutable, row-major tensor on a device. Given a stream, each step is lazy, and a chain of them runs as one copy.
    """

    def __repr__(self) -> str: ...

    @staticmethod
    def from_host(values: tensorferry._types.TensorLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """Has taken a copy of any tensor by the time it returns."""

    @staticmethod
    def zeros(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """An array of zeros."""

    @staticmethod
    def full(shape: Sequence[int], value: complex, dtype: tensorferry._types.DTypeLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """An array of one value."""

    @staticmethod
    def defer(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, inputs: Sequence[Array], producer: Callable[[BufferView, Sequence[BufferView]], object], stream: Stream) -> Array:
        """
        An array that `producer(output, inputs)` writes in full, in host memory.
        """

    @staticmethod
    def defer_launch(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, inputs: Sequence[Array], producer: Callable[[BufferView, Sequence[BufferView], int], object], stream: Stream) -> Array:
        """
        An array that `producer(output, inputs, native_stream)` writes in full, as `Stream.launch` runs a kernel.
        """

    def astype(self, dtype: tensorferry._types.DTypeLike, stream: Stream | None = None) -> Array:
        """The values cast as `copy` casts them."""

    def transpose(self, axes: Sequence[int], stream: Stream | None = None) -> Array:
        """As `BufferView.permuted`."""

    def slice(self, axis: int, start: int, stop: int, stream: Stream | None = None) -> Array:
        """As `BufferView.sliced`."""

    def reshape(self, shape: Sequence[int]) -> Array:
        """The same value in another shape, with no copy."""

    def to(self, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """A copy in memory of its own, on that device or the stream's."""

    @property
    def shape(self) -> tensorferry._types.Shape: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def device(self) -> Device: ...

    @property
    def nbytes(self) -> int: ...

    def eval(self) -> None:
        """Computes the value and blocks until it is there."""

    def into_buffer(self) -> Buffer:
        """
        Uses the array up, and gives its value as writable memory: its own if nothing else shares it, else a copy.
        """

def async_eval_with_event(arrays: Sequence[Array]) -> Event:
    """Submits the work for the arrays, and gives an event for it."""

def async_eval_timed(arrays: Sequence[Array], stream: Stream) -> TimedEvaluation:
    """The same, timed on `stream`."""

class HostTransferBuffer(Viewable):
    """A tensor in the host memory that a device transfers fastest."""

    def __init__(self, shape: Sequence[int], dtype: tensorferry._types.DTypeLike, policy: HostTransferPolicy = HostTransferPolicy.Transfer, device: tensorferry._types.DeviceLike | None = None) -> None:
        """Uninitialised. By default it is made for the best device."""

    def __repr__(self) -> str: ...

    @property
    def shape(self) -> tensorferry._types.Shape: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def capacity(self) -> int:
        """The bytes that it is charged."""

    @property
    def policy(self) -> HostTransferPolicy: ...

    @property
    def storage_kind(self) -> HostTransferStorageKind: ...

    @staticmethod
    def copy_from_array(array: Array, policy: HostTransferPolicy, stream: Stream) -> PendingHostTransfer:
        """Starts to copy `array` into a new buffer."""

    def copy_to_array(self, stream: Stream) -> PendingDeviceTransfer:
        """Uses the buffer up, and starts to copy it to the stream's device."""

    def freeze(self) -> ImmutableHostTransferBuffer:
        """
        Uses the buffer up, and makes its memory read-only. What other libraries have taken of it must not be written again.
        """

class ImmutableHostTransferBuffer(Viewable):
    """A frozen transfer buffer."""

    def __repr__(self) -> str: ...

    @property
    def shape(self) -> tensorferry._types.Shape: ...

    @property
    def dtype(self) -> DType: ...

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def capacity(self) -> int:
        """The bytes that it is charged."""

    @property
    def policy(self) -> HostTransferPolicy: ...

    @property
    def storage_kind(self) -> HostTransferStorageKind: ...

    def copy_to_array(self, stream: Stream) -> SubmittedDeviceTransfer:
        """Starts to copy the buffer to the stream's device."""

class PendingHostTransfer:
    """An array on its way to the host."""

    def __repr__(self) -> str: ...

    @property
    def completion(self) -> Event: ...

    def synchronize(self) -> HostTransferBuffer:
        """Blocks, uses this up, and gives the buffer."""

    def into_parts(self) -> tuple[HostTransferBuffer, Event]:
        """
        Uses this up without blocking. Access to the buffer still waits for the transfer.
        """

class PendingDeviceTransfer:
    """A transfer buffer on its way to a device."""

    def __repr__(self) -> str: ...

    @property
    def completion(self) -> Event: ...

    def synchronize(self) -> tuple[Array, HostTransferBuffer]:
        """
        Blocks, uses this up, and gives the array and the source, ready for reuse.
        """

class SubmittedDeviceTransfer:
    """A frozen buffer on its way to a device."""

    def __repr__(self) -> str: ...

    @property
    def value(self) -> Array:
        """Usable at once: work on it is ordered after the transfer."""

    @property
    def completion(self) -> Event: ...

    def synchronize(self) -> Array:
        """Blocks, uses this up, and gives the array."""

    def into_parts(self) -> tuple[Array, Event]:
        """Uses this up without blocking."""

class Slice:
    """The part of a tensor to load."""

    def __init__(self, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1, index: int | None = None) -> None:
        """
        NumPy's `start:stop:step` along one axis, or one `index`, which drops the axis.
        """

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @staticmethod
    def shard(axis: int, rank: int, ranks: int) -> Slice:
        """One rank's part, cut as `torch.chunk` cuts."""

    @property
    def rank(self) -> int: ...

    @property
    def ranks(self) -> int:
        """0 unless it is a shard."""

    @property
    def axis(self) -> int: ...

    @property
    def start(self) -> int | None: ...

    @property
    def stop(self) -> int | None: ...

    @property
    def step(self) -> int: ...

    @property
    def index(self) -> int | None: ...

class TensorInfo:
    """One tensor of a checkpoint."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def dtype(self) -> DType:
        """`U8` for GGUF's quantised types."""

    @property
    def dtype_name(self) -> str:
        """As the file format spells it."""

    @property
    def shape(self) -> tensorferry._types.Shape: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def file(self) -> int:
        """Its place in `Checkpoint.files`."""

    @property
    def offset(self) -> int:
        """Of its bytes in that file."""

    @property
    def block_elements(self) -> int:
        """Above 1 for a quantised type."""

    @property
    def encoding(self) -> str:
        """The quantised scheme that it is a part of, if any."""

    @property
    def verbatim(self) -> bool:
        """Whether its elements are the bytes at `offset`."""

class ReadStats:
    """What has been read, in each way."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def buffered_bytes(self) -> int: ...

    @property
    def direct_bytes(self) -> int: ...

    @property
    def mapped_bytes(self) -> int: ...

    @property
    def direct_fallbacks(self) -> int: ...

    @property
    def zero_copy_bytes(self) -> int: ...

    @property
    def fetched_bytes(self) -> int:
        """From a server, headers included."""

    @property
    def requests(self) -> int: ...

    @property
    def retries(self) -> int:
        """The requests that repeated one that had failed."""

class StopToken:
    """Tells a load, a save or an acquisition to give up."""

    def __init__(self) -> None: ...

    def request_stop(self) -> None:
        """What is unfinished raises `CancelledError`."""

    def stop_requested(self) -> bool:
        """Whether `request_stop` has been called."""

class Checkpoint:
    """The tensors in safetensors, GGUF, PyTorch or NumPy files."""

    def __repr__(self) -> str: ...

    @staticmethod
    def open(path: str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, variant: str | None = None, revision: str | None = None, filesystem: tensorferry._sources.AbstractFileSystem | None = None, only_safetensors: bool = False) -> Checkpoint:
        """
        Reads and checks every header of a file, an index of shards, or the checkpoint in a folder. The path may be a URL: http, https, hf, s3, or any that fsspec knows. It also takes one file's contents, as a `memoryview` or a binary file that can seek. `filesystem` is one of fsspec's.
        """

    def __reduce__(self) -> tuple:
        """A copy opens its `location` again."""

    @property
    def path(self) -> pathlib.Path | None:
        """Of its index or its one file, if that is on this machine."""

    @property
    def location(self) -> str | None:
        """
        What `open` takes to open it again: that path, or its URL, with any secret in it.
        """

    def tensors(self, *, dtype: tensorferry._types.DTypeLike | None = None, names: Sequence[str] | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, dequantize: bool = False) -> list[TensorInfo]:
        """Describes the tensors that `load` would give with these arguments."""

    def tensor(self, name: str) -> TensorInfo:
        """Describes one tensor."""

    def names(self) -> list[str]:
        """Those of the tensors, in the order in which they are stored."""

    @property
    def warnings(self) -> list[str]:
        """What `open` warned of."""

    def check_complete(self) -> None:
        """
        Raises `BadFormatError` if the index lists a tensor that its shard lacks.
        """

    def read_file(self, file: int, offset: int, size: int) -> bytearray:
        """Bytes of `files[file]`, as they are stored."""

    def read_beside(self, name: str) -> bytes | None:
        """
        A small file of the checkpoint's folder, such as config.json, from the same storage and revision. None if there is no such file.
        """

    def __contains__(self, name: str) -> bool: ...

    @property
    def metadata(self) -> dict[str, str]: ...

    @property
    def typed_metadata(self) -> dict[str, Any]:
        """The same, with numbers and lists as such."""

    @property
    def files(self) -> list[pathlib.Path]:
        """The files that hold tensors."""

    def read_stats(self) -> ReadStats:
        """How many bytes its loads have read so far."""

    def load(self, device: tensorferry._types.DeviceLike | None = None, dtype: tensorferry._types.DTypeLike | None = None, *, names: Sequence[str] | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> dict[str, Array]:
        """
        Loads tensors onto a device, by default the best, casting floating ones to `dtype`.

        With a stream it returns at once, and each array is usable as soon as it has arrived. `progress(done, total)` is called on other threads. With `dequantize`, quantised tensors arrive as plain ones, by default of bf16.
        """

    @overload
    def load_into(self, dsts: Sequence[tuple[str, tensorferry._types.Region, tensorferry._types.TensorLike]], *, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> Event:
        """
        Reads parts into existing memory: each is a stored tensor's name, a region and a tensor.
        """

    @overload
    def load_into(self, dsts: Mapping[str, tensorferry._types.TensorLike], *, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> Event:
        """
        Reads tensors by name into existing memory, changing layout and dtype as `copy` does.
        """

    def _entry(self, name: str) -> tuple[str, list[int], int, int]: ...

def open(path: str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, variant: str | None = None, revision: str | None = None, filesystem: tensorferry._sources.AbstractFileSystem | None = None, only_safetensors: bool = False) -> Checkpoint:
    """
    Reads and checks every header of a file, an index of shards, or the checkpoint in a folder. The path may be a URL: http, https, hf, s3, or any that fsspec knows. It also takes one file's contents, as a `memoryview` or a binary file that can seek. `filesystem` is one of fsspec's.
    """

class MappedFile:
    """
    A private, writable mapping of one of a checkpoint's files. A file that shrinks under it ends the process.
    """

    def __init__(self, checkpoint: Checkpoint, file: int = 0) -> None: ...

    def __repr__(self) -> str: ...

    def view(self) -> BufferView:
        """The whole file. The view keeps the mapping alive."""

    def will_need(self, offset: int, size: int) -> None:
        """
        Has those bytes read in the background, and some after them. Raises `IoError` if the file has changed.
        """

class PendingSave:
    """A save that goes on in the background."""

    def __repr__(self) -> str: ...

    @property
    def captured(self) -> Event:
        """The tensors may be changed again."""

    @property
    def completion(self) -> Event:
        """The checkpoint is on the disk, or this has the error."""

def save(path: str | os.PathLike, tensors: Mapping[str, Any], *, metadata: Mapping[str, str] | None = None, max_shard_size: int | str | None = None, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, only_this_file: bool = False, flush: bool = True, keep_empty_metadata: bool = False) -> None:
    """
    Writes safetensors, after the stream's earlier work, and blocks until they are on the disk. Whatever goes wrong, `path` holds the old checkpoint or the new one. The names of nested dictionaries are joined with dots.
    """

def serialize(tensors: Mapping[str, Any], *, metadata: Mapping[str, str] | None = None, keep_empty_metadata: bool = False, stream: Stream | None = None) -> bytes:
    """The bytes of the file that `save` would write."""

def save_async(path: str | os.PathLike, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None, max_shard_size: int | str | None = None, *, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None) -> PendingSave:
    """
    As `save`, without waiting, even if there is no stream. Wait for `captured` before another library changes the tensors.
    """

def pending_saves() -> list[Event]:
    """The `completion` of each save in the background that has not ended."""

class ConvertResult:
    """What `convert` wrote."""

    def __repr__(self) -> str: ...

    @property
    def path(self) -> pathlib.Path:
        """Of the new index, or of the one new file."""

    @property
    def tensors(self) -> list[TensorInfo]: ...

    @property
    def files(self) -> list[pathlib.Path]:
        """Those that hold the tensors."""

    @property
    def copied_files(self) -> list[pathlib.Path]:
        """The config, the tokenizer and the like."""

    @property
    def warnings(self) -> list[str]: ...

class TensorDifference:
    """How two checkpoints differ in the tensor of one name."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def a(self) -> TensorInfo | None:
        """`None` if that checkpoint lacks it."""

    @property
    def b(self) -> TensorInfo | None: ...

    @property
    def dtype_differs(self) -> bool: ...

    @property
    def shape_differs(self) -> bool: ...

    @property
    def mismatches(self) -> int:
        """
        The values that do not match, or the bytes of a type that has no plain values.
        """

    @property
    def largest_difference(self) -> float | None:
        """`None` unless the shapes are equal and both have plain values."""

def convert(source: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, destination: str | os.PathLike, *, dtype: tensorferry._types.DTypeLike | None = None, dequantize: bool = False, max_shard_size: int | str | None = None, names: Sequence[str] | None = None, only: str | None = None, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None) -> ConvertResult:
    """
    Writes any checkpoint as safetensors, in little memory, and whole or not at all. `destination` is a folder unless it ends in .safetensors. `only` is a regular expression that is searched for in each name.
    """

def diff(a: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, b: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, atol: float = 0.0, rtol: float = 0.0, dequantize: bool = False, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None) -> list[TensorDifference]:
    """
    The tensors that only one checkpoint has, or that differ in dtype, shape or value. Values match if `abs(a - b) <= atol + rtol * abs(b)`, or if both are NaN.
    """

class PagerStats:
    """What a pager has done, and holds."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def hits(self) -> int:
        """Acquisitions of what was on the device, or on its way."""

    @property
    def misses(self) -> int: ...

    @property
    def prefetches(self) -> int: ...

    @property
    def evictions(self) -> int: ...

    @property
    def bytes_to_device(self) -> int: ...

    @property
    def bytes_from_device(self) -> int: ...

    @property
    def bytes_from_disk(self) -> int: ...

    @property
    def bytes_to_disk(self) -> int: ...

    @property
    def stall_time(self) -> float:
        """The sum of `room_wait_time` and `stream_stall_time`."""

    @property
    def device_budget(self) -> int: ...

    @property
    def device_bytes(self) -> int: ...

    @property
    def peak_device_bytes(self) -> int: ...

    @property
    def leased_bytes(self) -> int: ...

    @property
    def host_budget(self) -> int: ...

    @property
    def host_bytes(self) -> int: ...

    @property
    def peak_host_bytes(self) -> int: ...

    @property
    def in_flight_bytes(self) -> int: ...

    @property
    def staging_bytes(self) -> int: ...

    @property
    def room_wait_time(self) -> float:
        """The seconds for which acquisitions blocked the host."""

    @property
    def stream_stall_time(self) -> float:
        """
        The seconds for which streams had nothing to do but wait for their leases' data.
        """

    @property
    def stream_stalls(self) -> int:
        """How often they did."""

class Lease:
    """
    Keeps a group on the device. A tensor that another library has made of one of its views keeps it there too, even after `release()`.
    """

    def __repr__(self) -> str: ...

    def views(self) -> dict[str, BufferView]:
        """The group's tensors by name."""

    def __getitem__(self, name: str) -> BufferView: ...

    def view(self) -> BufferView:
        """The only tensor of the group."""

    @property
    def ready(self) -> Event:
        """Completes when the data has arrived."""

    def release(self) -> None:
        """Ends it. Any new use of its views raises."""

    def __enter__(self) -> Lease: ...

    def __exit__(self, *exception: object) -> None: ...

class Pager:
    """
    Keeps named groups of tensors on a device, in host memory or on disk, under budgets. It learns from their use what to fetch ahead, and what to evict.
    """

    def __init__(self, device: tensorferry._types.DeviceLike | None = None, *, device_budget: int | str | None = None, host_budget: int | str = 0, spill_directory: str | os.PathLike | None = None, policy: PagerPolicy | str = 'auto', lease_timeout: float = 0.0) -> None:
        """
        By default it has the best device, and half of what that device's pool can have.
        """

    def __repr__(self) -> str: ...

    @overload
    def add(self, key: str, checkpoint: Checkpoint, names: Sequence[str], *, dtype: tensorferry._types.DTypeLike | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """A read-only group of a checkpoint's tensors."""

    @overload
    def add(self, key: str, buffer: ImmutableHostTransferBuffer) -> None:
        """A read-only tensor that is copied from `buffer`."""

    @overload
    def add(self, key: str, shape: Sequence[int], dtype: tensorferry._types.DTypeLike) -> None:
        """A writable block, of zeros at first."""

    def add_parts(self, key: str, checkpoint: Checkpoint, parts: Sequence[tuple[str, str, tensorferry._types.Region]], *, dtype: tensorferry._types.DTypeLike | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """
        A read-only group of parts, each a name, a stored tensor's name and a region.
        """

    def add_joined(self, key: str, checkpoint: Checkpoint, parts: Sequence[tuple[str, tensorferry._types.Region]], *, dtype: tensorferry._types.DTypeLike | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """
        A read-only tensor of one axis that holds the parts end to end. Each is a stored tensor's name and a region.
        """

    def remove(self, key: str) -> None:
        """Forgets a group and its contents. Leases on it stay valid."""

    def __contains__(self, key: str) -> bool: ...

    def prefetch(self, key: str) -> None:
        """Asks for a group to be fetched as soon as there is room."""

    def cancel_prefetch(self, key: str) -> bool:
        """
        Takes back a `prefetch`, and says whether it was in time to save the transfer.
        """

    def acquire(self, key: str, stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite, *, stop: StopToken | None = None) -> Lease:
        """
        Leases a group. It orders `stream` after the data's arrival, or with none, waits.
        """

    def acquire_all(self, keys: Sequence[str], stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite, *, stop: StopToken | None = None) -> list[Lease]:
        """
        Leases all of the groups or none, and fetches the missing ones together.
        """

    def try_acquire(self, key: str, stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite) -> Lease | None:
        """
        Leases a group if it has arrived on the device. Otherwise gives None, and fetches nothing.
        """

    def synchronize(self) -> None:
        """Blocks until the pager's own transfers are complete."""

    @property
    def device(self) -> Device: ...

    def stats(self) -> PagerStats:
        """Its counters and levels, as they are now."""

class BlockCacheStats:
    """What a block cache has done, and holds."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def host_hits(self) -> int:
        """Blocks that `load` took from the host."""

    @property
    def disk_hits(self) -> int: ...

    @property
    def misses(self) -> int:
        """Keys that `match` was given and did not count."""

    @property
    def host_evictions(self) -> int: ...

    @property
    def disk_evictions(self) -> int: ...

    @property
    def losses(self) -> int:
        """Blocks that went because a read or a write failed."""

    @property
    def bytes_to_host(self) -> int: ...

    @property
    def bytes_from_host(self) -> int: ...

    @property
    def bytes_to_disk(self) -> int: ...

    @property
    def bytes_from_disk(self) -> int: ...

    @property
    def host_budget(self) -> int: ...

    @property
    def host_bytes(self) -> int: ...

    @property
    def disk_budget(self) -> int: ...

    @property
    def disk_bytes(self) -> int: ...

class BlockHold:
    """Keeps keys of a block cache from being evicted."""

    def __repr__(self) -> str: ...

    def release(self) -> None:
        """Ends it."""

    def __enter__(self) -> BlockHold: ...

    def __exit__(self, *exception: object) -> None: ...

class BlockCache:
    """
    Keeps copies of an engine's KV blocks by key, in host memory and then on disk. A block is one index of every layer, and a key is an integer of up to 256 bits.
    """

    def __init__(self, layers: Sequence[tensorferry._types.TensorLike], host_budget: int | str = 0, disk_budget: int | str = 0, directory: str | os.PathLike | None = None, *, block_axis: int = 0) -> None:
        """
        `layers` are the engine's own tensors. The host's budget is allocated at once.
        """

    def __repr__(self) -> str: ...

    def store(self, keys: Iterable[int], block_ids: Iterable[int], stream: Stream | None = None) -> Event:
        """
        Copies each block under its key. Later work on `stream` may overwrite the blocks.
        """

    def match(self, keys: Iterable[int]) -> int:
        """How many of the leading keys it has."""

    def load(self, keys: Iterable[int], block_ids: Iterable[int], stream: Stream | None = None) -> Event:
        """
        Copies what each key has into its block. If a key has gone, it raises and writes nothing.
        """

    def hold(self, keys: Iterable[int]) -> BlockHold:
        """Keeps the keys from being evicted, or raises if one has gone."""

    @property
    def block_bytes(self) -> int:
        """The size of one block, over all layers."""

    @property
    def device(self) -> Device: ...

    def stats(self) -> BlockCacheStats:
        """Its counters and levels, as they are now."""

def version() -> str:
    """The library's version, such as '0.1.0'."""

def start_trace(path: str | os.PathLike) -> None:
    """
    Starts to record all work submitted from now on, in a file that Perfetto opens.
    """

def stop_trace() -> None:
    """
    Finishes the trace, if there is one. Work that is still in flight is left out.
    """

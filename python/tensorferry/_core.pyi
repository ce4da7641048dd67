"""
The compiled part of tensorferry. The package exports all of its names.
"""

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
    """The kind of an error. Each exception class has one as its `code`."""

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
    """
    The base class of the library's exceptions. There is a subclass for each `ErrorCode`.
    """

    code: ErrorCode

class InvalidArgumentError(ValueError, Error):
    """The arguments make no sense, or disagree with each other."""

    code: ErrorCode = ErrorCode.InvalidArgument

class OutOfRangeError(IndexError, Error):
    """An offset, size, axis or index lies outside what it refers to."""

    code: ErrorCode = ErrorCode.OutOfRange

class OutOfMemoryError(MemoryError, Error):
    """
    There is not enough memory, or a limit or a budget was reached. The library stays usable.
    """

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
    An object was used after it was consumed or inherited through a fork, or a wait could never end.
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
    """The user lacks permission for the path."""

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
    """
    The kind of a device. Every device other than the host's processor is a `Gpu`.
    """

    Cpu = 0

    Gpu = 1

class EventBackend(enum.Enum):
    """The kind of back end that completes an event."""

    None_ = 0

    Cpu = 1

    Metal = 2

    Cuda = 3

    WebGpu = 4

    Custom = 5

class EventState(enum.Enum):
    """Whether an event's work is still pending, is done, or has failed."""

    Pending = 0

    Done = 1

    Failed = 2

class TimingClock(enum.Enum):
    """
    The clock that measures a timed interval. `Host` and `Device` include waits and idle gaps. `ActiveTime` counts only the time for which the device was working.
    """

    Host = 0

    Device = 1

    ActiveTime = 2

class MemoryLocation(enum.Enum):
    """
    Where a buffer should live. It is a hint, and `Buffer.location` says what was given.
    """

    Device = 0

    Host = 1

    Unified = 2

    HostCached = 3

    DeviceHost = 4

class BufferHandleKind(enum.Enum):
    """The back end whose memory a `BufferHandle` refers to."""

    Cpu = 0

    Cuda = 1

    Metal = 2

    WebGpu = 3

    Generic = 4

class HostTransferStorageKind(enum.Enum):
    """The kind of memory that a `HostTransferBuffer` was given."""

    Cpu = 0

    MetalShared = 1

    CudaPinned = 2

    CudaManaged = 3

class HostTransferPolicy(enum.Enum):
    """
    The kind of memory to ask for in a `HostTransferBuffer`. A device that cannot give it raises `UnsupportedError`.
    """

    Transfer = 0

    Managed = 1

class ReadMode(enum.Enum):
    """
    How a checkpoint's files are read.

    `Buffered` reads through the page cache, and `Direct` reads past it. `Auto` uses `Direct` for large tensors on a local disk that are not cached, and otherwise `Buffered`. `Mapped` copies from a mapping of the file. `ZeroCopy` returns a private mapping itself, for tensors on the CPU that need no change. With the last two, a file that shrinks while it is mapped ends the process.
    """

    Auto = 0

    Direct = 1

    Mapped = 2

    Buffered = 3

    ZeroCopy = 4

class LeaseMode(enum.Enum):
    """
    Whether a lease may write a writable block. A block that was only read need not be written back.
    """

    ReadWrite = 0

    ReadOnly = 1

class PagerPolicy(enum.Enum):
    """
    How a pager chooses what to evict and what to fetch ahead.

    `Sequence` suits layers: it learns their order, fetches ahead, and evicts what is needed last. `Frequency` suits experts: it evicts what has lately been used least often. `Recency` evicts the least recently used. `Auto` uses `Sequence` for the groups that come in order, and `Frequency` for the others.
    """

    Auto = 0

    Sequence = 1

    Frequency = 2

    Recency = 3

class BufferUsage(enum.Flag):
    """
    Flags that say what a buffer may be used for. The source of a copy needs `Read` or `CopySrc`, and its destination `Write` or `CopyDst`. The host needs `MapRead` to read the bytes, and `MapWrite` to write them.
    """

    None_ = 0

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
    Returns the `DType` for a dtype or its name, as this library, safetensors, NumPy, PyTorch, MLX or JAX spells it.
    """

def parse_size(text: str) -> int:
    """
    Returns the number of bytes for text such as '4096', '512MiB', '2GB' or '1.5 g'.
    """

def parse_read_mode(text: str) -> ReadMode:
    """
    Returns the `ReadMode` named 'auto', 'direct', 'mapped', 'buffered' or 'zero-copy'.
    """

def parse_pager_policy(text: str) -> PagerPolicy:
    """
    Returns the `PagerPolicy` named 'auto', 'sequence', 'frequency' or 'recency'.
    """

def dtype_bits(dtype: tensorferry._types.DTypeLike) -> int:
    """Returns the size of one element in bits."""

def byte_size(shape: Sequence[int], dtype: tensorferry._types.DTypeLike) -> int:
    """Returns the size in bytes of a dense tensor of that shape and dtype."""

class DeviceInfo:
    """Describes a device's model and limits."""

    def __repr__(self) -> str: ...

    @property
    def description(self) -> str:
        """The make and model."""

    @property
    def backend(self) -> EventBackend:
        """The kind of back end that drives the device."""

    @property
    def hardware(self) -> bool:
        """
        Whether it is real hardware, and not a software renderer or a simulation.
        """

    @property
    def total_memory(self) -> int:
        """The size of the device's memory in bytes."""

    @property
    def max_allocation(self) -> int:
        """The size in bytes of the largest buffer that it can hold."""

    @property
    def alignment(self) -> int:
        """The alignment of every buffer, in bytes."""

    @property
    def clock(self) -> TimingClock:
        """The clock by which its timed intervals are measured."""

class Device:
    """
    Names a device, such as 'cpu' or 'cuda:0'. Naming an absent device does not raise, but using it raises `NoDeviceError`.
    """

    @overload
    def __init__(self, type: DeviceType, index: int = 0) -> None: ...

    @overload
    def __init__(self, name: tensorferry._types.DeviceLike) -> None: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def cpu() -> Device:
        """Returns the host's processor."""

    @staticmethod
    def best() -> Device:
        """
        Returns the device that the environment variable FERRY_DEVICE names. Without it, returns the first hardware accelerator that opens, or else the CPU.
        """

    @staticmethod
    def parse(text: str) -> Device:
        """
        Returns the device with a name such as 'cpu', 'gpu', 'cuda:1', 'webgpu:0' or 'metal'. Raises `InvalidArgumentError` for an unknown name.
        """

    @property
    def type(self) -> DeviceType:
        """Whether the device is the CPU or a GPU."""

    @property
    def index(self) -> int:
        """The device's number within its back end."""

    @property
    def name(self) -> str:
        """The name that `parse` reads, such as 'cuda:0'."""

    def info(self) -> DeviceInfo:
        """Opens the device, and describes it."""

    def default_stream(self) -> Stream:
        """
        Returns the device's stream that the whole process shares. The library uses it only where it is passed in.
        """

    def __str__(self) -> str: ...

    def __repr__(self) -> str: ...

class BackendStatus:
    """Says which devices one back end found, and why any are missing."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str:
        """The back end's name, such as 'cuda'."""

    @property
    def devices(self) -> list[Device]:
        """The back end's devices that work."""

    @property
    def problem(self) -> str:
        """Why a device is missing and what to do about it, or '' if none is."""

def devices() -> list[Device]:
    """Opens every device, and returns those that work, the CPU first."""

def backends() -> list[BackendStatus]:
    """Opens every device, and returns the status of each back end."""

def prepare(device: tensorferry._types.DeviceLike) -> None:
    """
    Makes a CUDA device's context and compiles its kernels now, instead of at their first use.
    """

def synchronize_context(device: tensorferry._types.DeviceLike) -> None:
    """
    Blocks until all work that any library has queued on a CUDA device has run.
    """

def simd_level() -> str:
    """
    Returns the instruction set of the CPU's kernels, such as 'AVX2' or 'portable'.
    """

def simd_warning() -> str:
    """
    Returns why this build lacks its SIMD kernels and how to get them, or '' if there is nothing to warn of.
    """

def worker_threads() -> int:
    """Returns how many threads share a large copy on the CPU."""

class MemoryStats:
    """Describes one of a device's memory pools."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def active_bytes(self) -> int:
        """The bytes that users or work in flight hold."""

    @property
    def peak_bytes(self) -> int:
        """The highest value that `active_bytes` has had."""

    @property
    def cached_bytes(self) -> int:
        """The bytes that the pool has taken from the device and keeps for reuse."""

    @property
    def limit_bytes(self) -> int:
        """The limit on active and cached bytes together."""

    @property
    def active_allocations(self) -> int:
        """The number of allocations that are in use."""

    @property
    def device_allocations(self) -> int:
        """How often the pool has asked the device for more memory."""

    @property
    def staging_bytes(self) -> int:
        """
        The bytes of host memory that stage this device's transfers. The other figures do not include them.
        """

    @property
    def staging_fallbacks(self) -> int:
        """How often staging used pageable memory because pinning was refused."""

def memory_stats(device: tensorferry._types.DeviceLike, location: MemoryLocation = MemoryLocation.Device) -> MemoryStats:
    """Describes the pool from which `device` allocates memory in `location`."""

def set_memory_limit(device: tensorferry._types.DeviceLike, limit: int | str, location: MemoryLocation = MemoryLocation.Device) -> None:
    """
    Limits the pool from which `device` allocates memory in `location`. A request beyond the limit raises `OutOfMemoryError`. Memory in use is never taken away.
    """

def set_allocator(device: tensorferry._types.DeviceLike, allocate: Callable[[int], tensorferry._types.TensorLike] | None, free_bytes: Callable[[], int] | None = None) -> None:
    """
    Makes buffers, loads and pagers take the device's memory from `allocate(nbytes)`, which must return a contiguous, writable tensor on that device. `free_bytes()` says how much more it could give. Passing `None` restores the device's own allocator.
    """

def trim(device: tensorferry._types.DeviceLike) -> None:
    """Returns the cached memory of all of the device's pools to the system."""

class HostTransferMemoryStats:
    """Counts the transfer buffers of one kind, in the whole process."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def active_bytes(self) -> int:
        """The sum of the capacities of the buffers that are in use."""

    @property
    def peak_bytes(self) -> int:
        """The highest value of `active_bytes` since the peaks were reset."""

    @property
    def active_allocations(self) -> int:
        """The number of buffers that are in use."""

    @property
    def peak_allocations(self) -> int:
        """The highest value of `active_allocations` since the peaks were reset."""

def host_transfer_memory_stats(kind: HostTransferStorageKind) -> HostTransferMemoryStats:
    """
    Counts the transfer buffers of one kind that users or work in flight hold.
    """

def reset_host_transfer_peak_memory(kind: HostTransferStorageKind) -> None:
    """Sets the peaks for one kind of transfer buffer to the current values."""

def host_transfer_capacity_upper_bound(nbytes: int, policy: HostTransferPolicy = HostTransferPolicy.Transfer, device: tensorferry._types.DeviceLike | None = None) -> int:
    """
    Returns the largest `capacity` that a transfer buffer of `nbytes` can have.
    """

class EventStatus:
    """An event's state, and its error if it failed."""

    def __repr__(self) -> str: ...

    @property
    def state(self) -> EventState:
        """Whether the work is pending, is done, or has failed."""

    @property
    def error(self) -> Error | None:
        """The exception that the work failed with, or `None`."""

class Event:
    """
    Stands for the completion of submitted work. It can be awaited in asyncio. If the work failed, each wait and `is_complete` raise its error.
    """

    def __init__(self) -> None:
        """Makes an event that is already complete, and has no device."""

    def __repr__(self) -> str: ...

    def synchronize(self) -> None:
        """Blocks until the work is complete."""

    def wait_for(self, seconds: float) -> bool:
        """
        Blocks for at most `seconds`, and returns whether the work is complete.
        """

    def is_complete(self) -> bool:
        """
        Returns whether the work is complete, and raises its error if it failed. Never blocks.
        """

    def status(self) -> EventStatus:
        """Returns the event's state and error. Never blocks and never raises."""

    def on_complete(self, callback: Callable[[EventStatus], object]) -> Event:
        """
        Arranges for `callback(status)` to be called on one of the library's threads, once the work is done or has failed. Never blocks. Returns an event for that call, which fails if the callback raises.
        """

    def wait_on(self, stream: Stream) -> None:
        """
        Orders the stream's later work after this event, as `stream.wait_event(event)` does.
        """

    @property
    def device(self) -> Device | None:
        """The device whose work this is, or `None`."""

    @property
    def backend(self) -> EventBackend:
        """The kind of back end that completes the event."""

    def __await__(self) -> Generator[Any, None, None]: ...

class TimedEvaluation:
    """
    The time that some work takes on a device, from `Stream.timed` or `async_eval_timed`.
    """

    def __repr__(self) -> str: ...

    @property
    def event(self) -> Event:
        """The event that completes at the end of the interval."""

    def is_complete(self) -> bool:
        """Returns whether the interval has ended. Never blocks."""

    def synchronize(self) -> None:
        """Blocks until the interval has ended."""

    def elapsed(self) -> float:
        """
        Blocks until the interval has ended, and returns its length in seconds.
        """

    def try_elapsed(self) -> float | None:
        """
        Returns the interval's length in seconds, or `None` if it has not ended.
        """

class Stream:
    """
    A queue of work on one device. Its work runs in order, and independently of other streams. After a failure its later work is skipped, until `recover()` is called.
    """

    def __init__(self, device: tensorferry._types.DeviceLike | None = None) -> None:
        """Makes a new stream on `device`, by default the best one."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def borrow(device: tensorferry._types.DeviceLike, handle: int) -> Stream:
        """
        Wraps the caller's native stream, such as a `CUstream`, given as an integer. A call on the result returns once its work is on the native stream, so the caller's next kernel follows it.
        """

    @property
    def index(self) -> int:
        """A number that no other stream of this process has."""

    @property
    def device(self) -> Device:
        """The device that runs the stream's work."""

    def synchronize(self) -> None:
        """
        Blocks until all work submitted so far is complete, and raises the first error.
        """

    def wait_event(self, event: Event) -> None:
        """Orders the stream's later work after `event`, without blocking."""

    def record(self) -> Event:
        """Returns an event that completes when all work submitted so far has."""

    def recover(self) -> None:
        """
        Lets work submitted from now on run even if earlier work fails or has failed.
        """

    def native_handle(self) -> int:
        """
        Returns the native stream as an integer, or 0 if there is none. Blocks until all work submitted so far is on it.
        """

    def submit(self, task: Callable[[], object], *, reads: Sequence[tensorferry._types.TensorLike] = (), writes: Sequence[tensorferry._types.TensorLike] = ()) -> Event:
        """
        Queues a call of `task()` on another thread, and returns its event. The task is ordered with the stream, and with other work on the tensors in `reads` and `writes`. If it raises, the event fails with `TaskFailedError`.
        """

    def launch(self, kernel: Callable[[int], object], *, reads: Sequence[tensorferry._types.TensorLike] = (), writes: Sequence[tensorferry._types.TensorLike] = ()) -> Event:
        """
        Queues a call of `kernel(native_stream)`, which puts the caller's own work on the native stream. That work is ordered as a task from `submit` is. Returns its event.
        """

    def timed(self, submit_work: Callable[[], object]) -> TimedEvaluation:
        """
        Calls `submit_work()` now, and returns an interval that times the work that it submits to this stream.
        """

class Viewable:
    """
    The base class of every buffer, view and array. Other libraries take its memory with no copy, through DLPack or the buffer protocol.
    """

    def view(self) -> BufferView:
        """
        Returns a view of all of the memory. For a lazy array, this submits its work.
        """

    def as_bytes(self) -> memoryview:
        """
        Waits for pending writes, and returns the bytes as a read-only `memoryview`. The memory must be visible to the host.
        """

    def as_writable_bytes(self) -> memoryview:
        """
        Waits for pending reads and writes, and returns the bytes as a writable `memoryview`. The memory must be visible to the host.
        """

    def __dlpack__(self, *, stream: int | None = None, max_version: tuple[int, int] | None = None, dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> object:
        """
        Exports the memory through DLPack. It waits for pending work on the memory, or on CUDA, orders `stream` after that work.
        """

    def __dlpack_device__(self) -> tuple[int, int]: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...

    def __buffer__(self, flags: int, /) -> memoryview: ...

class BufferDescriptor:
    """
    Describes the `Buffer` to allocate or adopt. A descriptor is honoured in full or refused.
    """

    def __init__(self, size: int | str, usage: BufferUsage | None = None, *, location: MemoryLocation = MemoryLocation.Device, zero_init: bool = False, dtype: tensorferry._types.DTypeLike | None = None, shape: Sequence[int] | None = None, initial_data: tensorferry._types.TensorLike | None = None, alignment: int | None = None) -> None:
        """
        Describes a buffer of `size` bytes. By default, the usage allows copies, kernels and host access.
        """

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def size(self) -> int:
        """The size of the buffer in bytes."""

    @property
    def usage(self) -> BufferUsage:
        """What the buffer may be used for."""

    @property
    def location(self) -> MemoryLocation:
        """
        Where the buffer should live. This is a hint: `Buffer.location` says what was given.
        """

    @property
    def zero_init(self) -> bool:
        """Whether the bytes after the initial data are set to zero."""

    @property
    def dtype(self) -> DType | None:
        """The dtype of the buffer's views, or `None` for plain bytes."""

    @property
    def shape(self) -> tensorferry._types.Shape | None:
        """
        The shape of the buffer's views, or `None`. With the dtype, it must come to `size`.
        """

    @property
    def initial_data(self) -> bytes | None:
        """The first bytes of the buffer, or `None`."""

    @property
    def alignment(self) -> int | None:
        """
        The alignment in bytes, which is a power of two, or `None` for the device's.
        """

class BufferHandle:
    """
    A native reference to memory, such as a CUDA pointer or an `MTLBuffer`. It does not own the memory.
    """

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    @staticmethod
    def cpu(address: int, size: int) -> BufferHandle:
        """Makes a handle from an address in host memory."""

    @staticmethod
    def cuda(address: int, size: int) -> BufferHandle:
        """Makes a handle from a `CUdeviceptr`."""

    @staticmethod
    def metal(address: int, size: int) -> BufferHandle:
        """Makes a handle from the address of an `MTLBuffer`."""

    @staticmethod
    def webgpu(address: int, size: int) -> BufferHandle:
        """Makes a handle from the address of a `WGPUBuffer`."""

    @property
    def kind(self) -> BufferHandleKind:
        """The back end whose memory this is."""

    @property
    def id(self) -> int:
        """The address of the memory, or of the `MTLBuffer` or `WGPUBuffer`."""

    @property
    def offset(self) -> int:
        """
        Where the bytes start in the `MTLBuffer` or `WGPUBuffer`. It is always 0 for the CPU and CUDA.
        """

    @property
    def size(self) -> int:
        """The size in bytes."""

    @property
    def is_valid(self) -> bool:
        """Whether the handle is neither null nor empty."""

    def subrange(self, offset: int, size: int) -> BufferHandle:
        """Returns a handle to `size` of the bytes, from `offset`."""

class Buffer(Viewable):
    """A block of memory on a device."""

    def __init__(self, device: tensorferry._types.DeviceLike, descriptor: BufferDescriptor) -> None:
        """Allocates a buffer from the device's pool."""

    def __repr__(self) -> str: ...

    @staticmethod
    def adopt(device: tensorferry._types.DeviceLike, descriptor: BufferDescriptor, handle: BufferHandle, owner: object | None = None, id: int | None = None) -> Buffer:
        """
        Makes a buffer of memory that was allocated elsewhere, with no copy. `owner` is kept alive while anything uses the memory.
        """

    @property
    def id(self) -> int:
        """A number that identifies the buffer."""

    @property
    def device(self) -> Device:
        """The device that the buffer belongs to."""

    @property
    def size(self) -> int:
        """The size in bytes."""

    @property
    def usage(self) -> BufferUsage:
        """What the buffer may be used for."""

    @property
    def descriptor(self) -> BufferDescriptor:
        """The buffer's size, usage, dtype and shape, as a descriptor."""

    @property
    def location(self) -> MemoryLocation:
        """
        Where the memory really is, which may differ from the descriptor's hint.
        """

    @property
    def handle(self) -> BufferHandle:
        """The native handle of the memory, for use inside `Stream.launch`."""

    def supports_usage(self, usage: BufferUsage) -> bool:
        """Returns whether the buffer has every flag in `usage`."""

def generate_buffer_id() -> int:
    """
    Returns an id for `Buffer.adopt`. It is never 0, and is never returned twice.
    """

class BufferView(Viewable):
    """
    A range of a buffer's bytes, which may have a dtype, a shape and strides. Making a view moves no data.
    """

    def __init__(self, tensor: tensorferry._types.TensorLike, offset: int = 0, size: int | None = None) -> None:
        """
        Views any tensor with no copy, and keeps it alive. With `offset` or `size`, the view is that range of plain bytes.
        """

    def __repr__(self) -> str: ...

    @property
    def buffer(self) -> Buffer:
        """The buffer that the view lies in."""

    @property
    def offset(self) -> int:
        """The offset in the buffer of the lowest byte that the view touches."""

    @property
    def size(self) -> int:
        """
        The number of bytes from the lowest that the view touches to the highest, including any gaps.
        """

    @property
    def end_offset(self) -> int:
        """
        The offset in the buffer just past the highest byte that the view touches.
        """

    @property
    def dtype(self) -> DType | None:
        """The type of the elements, or `None` for plain bytes."""

    @property
    def shape(self) -> tensorferry._types.Shape | None:
        """The extent of each axis, or `None` if the view has no shape."""

    @property
    def strides(self) -> tuple[int, ...]:
        """The distance between neighbours along each axis, in elements."""

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements are in row-major order with no gaps."""

    def device_ptr(self) -> int:
        """
        Returns the address of the first element, for use inside `Stream.launch`.
        """

    def typed(self, dtype: tensorferry._types.DTypeLike) -> BufferView:
        """
        Returns a view of the same bytes as elements of `dtype`. Nothing is cast.
        """

    def shaped(self, shape: Sequence[int]) -> BufferView:
        """
        Returns a row-major view with that shape, at the start of this view, which must be contiguous.
        """

    @overload
    def strided(self, strides: Sequence[int]) -> BufferView:
        """
        Returns a view with other strides, in elements, from the same first element.
        """

    @overload
    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> BufferView:
        """
        Returns a view with another shape and other strides, from the same first element.
        """

    def permuted(self, axes: Sequence[int]) -> BufferView:
        """
        Returns a view with its axes reordered: axis `i` of the result is axis `axes[i]` of this view.
        """

    def sliced(self, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> BufferView:
        """Returns a view of NumPy's `start:stop:step` along one axis."""

def empty(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, device: tensorferry._types.DeviceLike | None = None) -> BufferView:
    """
    Allocates a writable, uninitialised, row-major tensor. The default device is the best one.
    """

def copy(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
    """
    Copies `src` to `dst`, which has the same shape, and returns the copy's event. Layout and dtype change in the same pass.

    With no stream it has finished when it returns. With one it returns at once, and keeps both tensors alive until the copy ends.
    """

def fill(dst: tensorferry._types.TensorLike, value: complex, stream: Stream | None = None) -> Event:
    """
    Sets every element of `dst` to `value`, cast to its dtype. With no stream it blocks.
    """

def gather(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: tensorferry._types.TensorLike | Sequence[int], stream: Stream | None = None, *, axis: int = 0) -> Event:
    """
    Sets `dst[i] = src[indices[i]]` along `axis`, casting as `copy` does. With no stream it blocks.
    """

def scatter(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: tensorferry._types.TensorLike | Sequence[int], stream: Stream | None = None, *, axis: int = 0) -> Event:
    """
    Sets `dst[indices[i]] = src[i]` along `axis`, casting as `copy` does. Of duplicate indices, the last one wins. With no stream it blocks.
    """

def copy_batch(pairs: Sequence[tuple[tensorferry._types.TensorLike, tensorferry._types.TensorLike]], stream: Stream | None = None) -> Event:
    """
    Copies many `(dst, src)` pairs as one operation, so they succeed or fail together. With no stream it blocks.
    """

class PinToken:
    """Keeps host memory pinned until it is dropped. It is made by `pin`."""

    def __repr__(self) -> str: ...

    @property
    def is_pinned(self) -> bool:
        """
        Whether the memory was pinned. It is false if the device had no need to pin it, or could not.
        """

def pin(tensor: tensorferry._types.TensorLike, device: tensorferry._types.DeviceLike) -> PinToken:
    """
    Pins a tensor's host memory, so that `device` copies to and from it with no staging. The memory stays pinned until the returned token is dropped.
    """

class TypedBuffer(Viewable):
    """A writable, one-dimensional tensor in a device's pooled memory."""

    def __init__(self, device: tensorferry._types.DeviceLike, length: int, dtype: tensorferry._types.DTypeLike) -> None:
        """Allocates `length` uninitialised elements on `device`."""

    def __repr__(self) -> str: ...

    @staticmethod
    def from_allocation(buffer: Buffer, length: int, dtype: tensorferry._types.DTypeLike) -> TypedBuffer:
        """
        Views the start of an existing buffer as `length` elements, with no copy.
        """

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool:
        """Whether the buffer has no elements."""

    @property
    def size_bytes(self) -> int:
        """
        The size in bytes of the whole allocation, which may hold more than the elements.
        """

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def device(self) -> Device:
        """The device that holds the buffer."""

    def device_ptr(self) -> int:
        """
        Returns the address of the first element, for use inside `Stream.launch`.
        """

    def copy_from_host(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """
        Copies `src` into the buffer. Even with a stream, the values have been read when it returns, so the caller may change `src` at once.
        """

    def copy_from_buffer(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """Copies `src` into the buffer. It is the same as `copy_from`."""

    def copy_from(self, src: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """Copies `src` into the buffer, as `copy(self, src)` does."""

    def copy_to_host(self, dst: tensorferry._types.TensorLike, stream: Stream | None = None) -> Event:
        """Copies the buffer to `dst`, as `copy(dst, self)` does."""

    def fill(self, value: complex, stream: Stream | None = None) -> Event:
        """Sets every element to `value`, as `fill(self, value)` does."""

class Array(Viewable):
    """
    An immutable, row-major tensor on a device.

    A method that is given no stream has finished when it returns. With a stream it is lazy: nothing runs until the value is needed, and a chain of casts, transposes and slices then runs as one copy.
    """

    def __repr__(self) -> str: ...

    @staticmethod
    def from_host(values: tensorferry._types.TensorLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """
        Makes an array from a copy of any tensor. The values have been copied when it returns, so the caller may change `values` at once.
        """

    @staticmethod
    def zeros(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """Makes an array of zeros."""

    @staticmethod
    def full(shape: Sequence[int], value: complex, dtype: tensorferry._types.DTypeLike, *, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """Makes an array in which every element is `value`."""

    @staticmethod
    def defer(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, inputs: Sequence[Array], producer: Callable[[BufferView, Sequence[BufferView]], object], stream: Stream) -> Array:
        """
        Makes a lazy array whose value comes from a Python function. When the value is needed, `producer(output, inputs)` is called with views in host memory, and must write all of `output`.
        """

    @staticmethod
    def defer_launch(shape: Sequence[int], dtype: tensorferry._types.DTypeLike, inputs: Sequence[Array], producer: Callable[[BufferView, Sequence[BufferView], int], object], stream: Stream) -> Array:
        """
        Makes a lazy array whose value comes from the caller's kernel. When the value is needed, `producer(output, inputs, native_stream)` is called as by `Stream.launch`, and its work must write all of `output`.
        """

    def astype(self, dtype: tensorferry._types.DTypeLike, stream: Stream | None = None) -> Array:
        """Returns the array cast to `dtype`, with the rounding of `copy`."""

    def transpose(self, axes: Sequence[int], stream: Stream | None = None) -> Array:
        """
        Returns the array with its axes reordered: axis `i` of the result is axis `axes[i]` of this array.
        """

    def slice(self, axis: int, start: int, stop: int, stream: Stream | None = None) -> Array:
        """Returns the part from `start` up to `stop` along one axis."""

    def reshape(self, shape: Sequence[int]) -> Array:
        """Returns the same elements in another shape, with no copy."""

    def to(self, device: tensorferry._types.DeviceLike | None = None, stream: Stream | None = None) -> Array:
        """
        Returns a copy in new memory, on `device` or on the device of `stream`.
        """

    @property
    def shape(self) -> tensorferry._types.Shape:
        """The extent of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def device(self) -> Device:
        """The device that holds the array."""

    @property
    def nbytes(self) -> int:
        """The size of the elements in bytes."""

    def eval(self) -> None:
        """Computes the array, and blocks until it is ready."""

    def into_buffer(self) -> Buffer:
        """
        Computes the array, and returns its value as a writable `Buffer`. The buffer takes over the array's memory if nothing else shares it, and is otherwise a copy. The array cannot be used afterwards.
        """

def async_eval_with_event(arrays: Sequence[Array]) -> Event:
    """Starts to compute the arrays, and returns one event for all of them."""

def async_eval_timed(arrays: Sequence[Array], stream: Stream) -> TimedEvaluation:
    """
    Starts to compute the arrays, and returns an interval that times the work on `stream`.
    """

class HostTransferBuffer(Viewable):
    """
    A writable tensor in the kind of host memory that a device transfers fastest, such as pinned memory for CUDA.
    """

    def __init__(self, shape: Sequence[int], dtype: tensorferry._types.DTypeLike, policy: HostTransferPolicy = HostTransferPolicy.Transfer, device: tensorferry._types.DeviceLike | None = None) -> None:
        """
        Allocates an uninitialised buffer for transfers with `device`, by default the best one.
        """

    def __repr__(self) -> str: ...

    @property
    def shape(self) -> tensorferry._types.Shape:
        """The extent of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool:
        """Whether the buffer has no elements."""

    @property
    def nbytes(self) -> int:
        """The size of the elements in bytes."""

    @property
    def capacity(self) -> int:
        """The bytes that the buffer takes from its pool: its size, rounded up."""

    @property
    def policy(self) -> HostTransferPolicy:
        """The kind of memory that was asked for."""

    @property
    def storage_kind(self) -> HostTransferStorageKind:
        """The kind of memory that was given."""

    @staticmethod
    def copy_from_array(array: Array, policy: HostTransferPolicy, stream: Stream) -> PendingHostTransfer:
        """
        Starts to copy `array` into a new buffer, and returns the pending transfer.
        """

    def copy_to_array(self, stream: Stream) -> PendingDeviceTransfer:
        """
        Starts to copy the buffer to the stream's device. The returned transfer takes over the buffer, so this object cannot be used afterwards.
        """

    def freeze(self) -> ImmutableHostTransferBuffer:
        """
        Makes the memory read-only for good, and returns it as an `ImmutableHostTransferBuffer`. This object cannot be used afterwards, and tensors that other libraries made from it must not be written.
        """

class ImmutableHostTransferBuffer(Viewable):
    """
    A read-only transfer buffer, made by `HostTransferBuffer.freeze`. Several threads may copy from it at once.
    """

    def __repr__(self) -> str: ...

    @property
    def shape(self) -> tensorferry._types.Shape:
        """The extent of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def size(self) -> int:
        """The number of elements."""

    @property
    def empty(self) -> bool:
        """Whether the buffer has no elements."""

    @property
    def nbytes(self) -> int:
        """The size of the elements in bytes."""

    @property
    def capacity(self) -> int:
        """The bytes that the buffer takes from its pool: its size, rounded up."""

    @property
    def policy(self) -> HostTransferPolicy:
        """The kind of memory that was asked for."""

    @property
    def storage_kind(self) -> HostTransferStorageKind:
        """The kind of memory that was given."""

    def copy_to_array(self, stream: Stream) -> SubmittedDeviceTransfer:
        """Starts to copy the buffer to the stream's device."""

class PendingHostTransfer:
    """
    A copy of an array to the host that is in progress. Dropping it neither waits nor cancels.
    """

    def __repr__(self) -> str: ...

    @property
    def completion(self) -> Event:
        """The event that completes when the transfer has."""

    def synchronize(self) -> HostTransferBuffer:
        """
        Blocks until the transfer is complete, and returns the buffer. This object cannot be used afterwards.
        """

    def into_parts(self) -> tuple[HostTransferBuffer, Event]:
        """
        Returns the buffer and the transfer's event, without blocking. Access to the buffer still waits for the transfer. This object cannot be used afterwards.
        """

class PendingDeviceTransfer:
    """
    A copy of a transfer buffer to a device that is in progress. Dropping it neither waits nor cancels.
    """

    def __repr__(self) -> str: ...

    @property
    def completion(self) -> Event:
        """The event that completes when the transfer has."""

    def synchronize(self) -> tuple[Array, HostTransferBuffer]:
        """
        Blocks until the transfer is complete, and returns the array and the source buffer, which can be reused. This object cannot be used afterwards.
        """

class SubmittedDeviceTransfer:
    """
    A copy of a frozen buffer to a device that is in progress. Dropping it neither waits nor cancels.
    """

    def __repr__(self) -> str: ...

    @property
    def value(self) -> Array:
        """
        The array on the device. It can be used at once, because work on it is ordered after the transfer.
        """

    @property
    def completion(self) -> Event:
        """The event that completes when the transfer has."""

    def synchronize(self) -> Array:
        """
        Blocks until the transfer is complete, and returns the array. This object cannot be used afterwards.
        """

    def into_parts(self) -> tuple[Array, Event]:
        """
        Returns the array and the transfer's event, without blocking. This object cannot be used afterwards.
        """

class Slice:
    """The part of a tensor to load, along one axis."""

    def __init__(self, axis: int = 0, start: int | None = None, stop: int | None = None, step: int = 1, index: int | None = None) -> None:
        """
        Selects NumPy's `start:stop:step` along `axis`, or else the one position `index`, which drops the axis.
        """

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @staticmethod
    def shard(axis: int, rank: int, ranks: int) -> Slice:
        """
        Returns the slice for one of `ranks` ranks, cut as `torch.chunk` cuts: the last parts may be short or empty.
        """

    @property
    def rank(self) -> int:
        """The rank whose part this is, if it was made by `shard`."""

    @property
    def ranks(self) -> int:
        """The number of ranks if it was made by `shard`, and otherwise 0."""

    @property
    def axis(self) -> int:
        """The axis that is cut."""

    @property
    def start(self) -> int | None:
        """The first position, or `None` for the default."""

    @property
    def stop(self) -> int | None:
        """The position to stop before, or `None` for the default."""

    @property
    def step(self) -> int:
        """The distance between the positions that are taken."""

    @property
    def index(self) -> int | None:
        """The one position to take, or `None` for a range."""

class TensorInfo:
    """Describes one tensor of a checkpoint."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str:
        """The tensor's name."""

    @property
    def dtype(self) -> DType:
        """The type of the elements. It is `U8` for GGUF's quantised types."""

    @property
    def dtype_name(self) -> str:
        """The type as the file format spells it, such as 'F8_E4M3' or 'Q4_K'."""

    @property
    def shape(self) -> tensorferry._types.Shape:
        """The extent of each axis, in elements."""

    @property
    def nbytes(self) -> int:
        """The size in bytes."""

    @property
    def file(self) -> int:
        """The index in `Checkpoint.files` of the file that holds the tensor."""

    @property
    def offset(self) -> int:
        """Where the tensor's bytes start in that file."""

    @property
    def block_elements(self) -> int:
        """
        The number of elements in one block of a quantised type, and otherwise 1.
        """

    @property
    def encoding(self) -> str:
        """
        The quantised scheme that the tensor is a part of, such as 'gptq', or '' for a plain tensor.
        """

    @property
    def verbatim(self) -> bool:
        """
        Whether the elements are the bytes at `offset`, unchanged. It is false for a tensor that is stored strided, big-endian or compressed, or is decoded.
        """

class ReadStats:
    """Counts what a checkpoint's loads have read, by method."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def buffered_bytes(self) -> int:
        """The bytes that were read through the page cache."""

    @property
    def direct_bytes(self) -> int:
        """The bytes that were read with direct I/O, past the page cache."""

    @property
    def mapped_bytes(self) -> int:
        """The bytes that were copied from a mapping of the file."""

    @property
    def direct_fallbacks(self) -> int:
        """
        The number of files for which direct I/O was refused, so that buffered reads were used.
        """

    @property
    def zero_copy_bytes(self) -> int:
        """The bytes that were given as a mapping of the file, with no copy."""

    @property
    def fetched_bytes(self) -> int:
        """
        The bytes that were received from a server, including the files' headers.
        """

    @property
    def requests(self) -> int:
        """The number of requests that were sent to a server."""

    @property
    def retries(self) -> int:
        """The number of those requests that repeated a failed one."""

class StopToken:
    """
    Cancels a load, a save, a conversion, a comparison or a pager's wait. Pass it as `stop=`, and call `request_stop` from any thread.
    """

    def __init__(self) -> None: ...

    def request_stop(self) -> None:
        """
        Asks the work to stop. Work that has not finished raises `CancelledError`.
        """

    def stop_requested(self) -> bool:
        """Returns whether `request_stop` has been called."""

class Checkpoint:
    """
    An open checkpoint: the tensors in one or more safetensors, GGUF, PyTorch or NumPy files. Any thread may use it.
    """

    def __repr__(self) -> str: ...

    @staticmethod
    def open(path: str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, variant: str | None = None, revision: str | None = None, filesystem: tensorferry._sources.AbstractFileSystem | None = None, only_safetensors: bool = False) -> Checkpoint:
        """
        Opens a checkpoint, and reads and checks its headers. No tensor is loaded yet.

        `path` is a file, an index of shards or a folder. It may be a URL: http, https, hf, s3, or any scheme that fsspec knows. It may also be one file's contents, as a `memoryview` or a binary file that can seek.

        `variant` picks a folder's files, such as 'fp16' for model.fp16.safetensors. `revision` is a branch, tag or commit on the Hugging Face Hub. `filesystem` is an fsspec file system in which to look up the path. With `only_safetensors`, anything but a single safetensors file is refused.

        Raises `IoError` or `BadFormatError`, with the path and the cause.
        """

    def __reduce__(self) -> tuple:
        """
        Pickles the checkpoint as its `location`, which is opened again when it is unpickled.
        """

    @property
    def path(self) -> pathlib.Path | None:
        """
        The absolute path of the checkpoint's index or only file, or `None` if that is not a local file.
        """

    @property
    def location(self) -> str | None:
        """
        The path or URL with which `open` can open the checkpoint again, or `None` if there is none. A URL keeps any password or signature that it was given with.
        """

    def tensors(self, *, dtype: tensorferry._types.DTypeLike | None = None, names: Sequence[str] | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, dequantize: bool = False) -> list[TensorInfo]:
        """Describes the tensors that `load` would return with these arguments."""

    def tensor(self, name: str) -> TensorInfo:
        """
        Describes the tensor `name`. Raises `InvalidArgumentError` if there is none.
        """

    def names(self) -> list[str]:
        """Returns the tensors' names, in the order in which they are stored."""

    @property
    def warnings(self) -> list[str]:
        """The warnings that `open` issued, as sentences."""

    def check_complete(self) -> None:
        """
        Raises `BadFormatError` if the index lists a tensor that its shard lacks.
        """

    def read_file(self, file: int, offset: int, size: int) -> bytearray:
        """
        Reads `size` bytes of `files[file]` from `offset`, as they are stored. It blocks.
        """

    def read_beside(self, name: str) -> bytes | None:
        """
        Reads a small file of the checkpoint's folder, such as config.json, from the same storage and revision. Returns `None` if there is no such file.
        """

    def __contains__(self, name: str) -> bool: ...

    @property
    def metadata(self) -> dict[str, str]:
        """
        The checkpoint's metadata as strings. GGUF's numbers, booleans and lists are given as JSON.
        """

    @property
    def typed_metadata(self) -> dict[str, Any]:
        """
        The checkpoint's metadata, with GGUF's numbers, booleans and lists as Python values.
        """

    @property
    def files(self) -> list[pathlib.Path]:
        """The paths of the files that hold the tensors."""

    def read_stats(self) -> ReadStats:
        """Returns how many bytes the checkpoint's loads have read so far."""

    def load(self, device: tensorferry._types.DeviceLike | None = None, dtype: tensorferry._types.DTypeLike | None = None, *, names: Sequence[str] | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> dict[str, Array]:
        """
        Loads tensors onto a device, by default the best one, and returns the arrays by name.

        `names` picks the tensors, and `slices` maps a name to the part of it to load. Floating tensors are cast to `dtype`. With `dequantize`, quantised weights are decoded, by default to bf16. `read` is a `ReadMode` or its name. `progress(done, total)` is called with byte counts, on other threads.

        With no stream it blocks. With one it returns at once, and each array can be used as soon as it has arrived.
        """

    @overload
    def load_into(self, dsts: Sequence[tuple[str, tensorferry._types.Region, tensorferry._types.TensorLike]], *, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> Event:
        """
        Reads parts of tensors into existing memory. Each item of `dsts` is a stored tensor's name, a region of it, and the tensor to write. The other arguments are as for `load`.
        """

    @overload
    def load_into(self, dsts: Mapping[str, tensorferry._types.TensorLike], *, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, dequantize: bool = False) -> Event:
        """
        Reads tensors into existing memory, changing layout and dtype as `copy` does. `dsts` maps each stored name to the tensor to write; a `DTensor` gets its local shard. The other arguments are as for `load`.
        """

    def _entry(self, name: str) -> tuple[str, list[int], int, int]: ...

def open(path: str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, variant: str | None = None, revision: str | None = None, filesystem: tensorferry._sources.AbstractFileSystem | None = None, only_safetensors: bool = False) -> Checkpoint:
    """
    Opens a checkpoint, and reads and checks its headers. No tensor is loaded yet.

    `path` is a file, an index of shards or a folder. It may be a URL: http, https, hf, s3, or any scheme that fsspec knows. It may also be one file's contents, as a `memoryview` or a binary file that can seek.

    `variant` picks a folder's files, such as 'fp16' for model.fp16.safetensors. `revision` is a branch, tag or commit on the Hugging Face Hub. `filesystem` is an fsspec file system in which to look up the path. With `only_safetensors`, anything but a single safetensors file is refused.

    Raises `IoError` or `BadFormatError`, with the path and the cause.
    """

class MappedFile:
    """
    A private, writable mapping of one of a checkpoint's files. Writes never reach the file. If the file shrinks while it is mapped, reading the lost bytes ends the process.
    """

    def __init__(self, checkpoint: Checkpoint, file: int = 0) -> None: ...

    def __repr__(self) -> str: ...

    def view(self) -> BufferView:
        """Returns a view of the whole file, which keeps the mapping alive."""

    def will_need(self, offset: int, size: int) -> None:
        """
        Starts to read those bytes, and some after them, in the background. Raises `IoError` if the file has changed.
        """

class PendingSave:
    """A save that is running in the background, from `save_async`."""

    def __repr__(self) -> str: ...

    @property
    def captured(self) -> Event:
        """The event that completes once the tensors may be changed again."""

    @property
    def completion(self) -> Event:
        """
        The event that completes once the checkpoint is on the disk, or fails with the save's error.
        """

def save(path: str | os.PathLike, tensors: Mapping[str, Any], *, metadata: Mapping[str, str] | None = None, max_shard_size: int | str | None = None, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, only_this_file: bool = False, flush: bool = True, keep_empty_metadata: bool = False) -> None:
    """
    Writes tensors as safetensors, after the stream's earlier work, and blocks until they are on the disk. Whatever goes wrong, `path` holds the old checkpoint or the new one, whole.

    `path` is a file, or a folder in which to write model.safetensors. The names of nested dictionaries are joined with dots. Above `max_shard_size`, the checkpoint is written as shards with an index.

    With `only_this_file`, `path` is the one file to write, and any index or shards beside it are left alone. With `flush=False` the save returns before the disk has the data, so it survives a kill but not a power cut. `keep_empty_metadata` writes `__metadata__` even if it is empty.
    """

def serialize(tensors: Mapping[str, Any], *, metadata: Mapping[str, str] | None = None, keep_empty_metadata: bool = False, stream: Stream | None = None) -> bytes:
    """Returns the bytes of the safetensors file that `save` would write."""

def save_async(path: str | os.PathLike, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None, max_shard_size: int | str | None = None, *, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None, stream: Stream | None = None, only_this_file: bool = False, flush: bool = True, keep_empty_metadata: bool = False) -> PendingSave:
    """
    Starts a `save` in the background, and returns without waiting, even if there is no stream. Wait for `captured` before another library changes the tensors. A normal exit waits for the save.
    """

def pending_saves() -> list[Event]:
    """
    Returns the `completion` event of each background save that has not ended.
    """

class ConvertResult:
    """Describes what `convert` wrote."""

    def __repr__(self) -> str: ...

    @property
    def path(self) -> pathlib.Path:
        """The path of the new index, or of the one new file."""

    @property
    def tensors(self) -> list[TensorInfo]:
        """The tensors of the new checkpoint."""

    @property
    def files(self) -> list[pathlib.Path]:
        """The files that hold the tensors."""

    @property
    def copied_files(self) -> list[pathlib.Path]:
        """
        The small files that were copied from the model's folder, such as its config and tokenizer.
        """

    @property
    def warnings(self) -> list[str]:
        """
        What the user should know about the result, such as values that overflowed, as sentences.
        """

class TensorDifference:
    """Describes how one tensor differs between two checkpoints."""

    def __repr__(self) -> str: ...

    @property
    def name(self) -> str:
        """The tensor's name."""

    @property
    def a(self) -> TensorInfo | None:
        """The tensor in the first checkpoint, or `None` if that lacks it."""

    @property
    def b(self) -> TensorInfo | None:
        """The tensor in the second checkpoint, or `None` if that lacks it."""

    @property
    def dtype_differs(self) -> bool:
        """Whether the two dtypes differ."""

    @property
    def shape_differs(self) -> bool:
        """Whether the two shapes differ."""

    @property
    def mismatches(self) -> int:
        """
        The number of values that do not match. For a type with no plain values, such as GGUF's blocks, it counts bytes.
        """

    @property
    def largest_difference(self) -> float | None:
        """
        The largest `abs(a - b)`, which is infinite if a NaN meets a number. It is `None` unless the shapes are equal and both tensors have plain values.
        """

def convert(source: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, destination: str | os.PathLike, *, dtype: tensorferry._types.DTypeLike | None = None, dequantize: bool = False, max_shard_size: int | str | None = None, names: Sequence[str] | None = None, only: str | None = None, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None) -> ConvertResult:
    """
    Writes any checkpoint as safetensors, a few MiB at a time. It blocks, and writes the whole result or nothing.

    `destination` is a folder unless it ends in .safetensors or .safetensors.index.json. Floating tensors are cast to `dtype`, and with `dequantize`, quantised weights are decoded. `names` picks the tensors, and `only` keeps those whose names contain a match of that regular expression.
    """

def diff(a: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, b: Checkpoint | str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, atol: float = 0.0, rtol: float = 0.0, dequantize: bool = False, progress: Callable[[int, int], object] | None = None, stop: StopToken | None = None) -> list[TensorDifference]:
    """
    Compares two checkpoints, and returns the tensors that only one has, or that differ in dtype, shape or value. It blocks.

    Two values match if `abs(a - b) <= atol + rtol * abs(b)`, or if both are NaN. With `dequantize`, quantised weights are compared by their decoded values.
    """

class PagerStats:
    """A pager's counters and current sizes, from `Pager.stats`."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def hits(self) -> int:
        """
        The number of acquisitions whose group was on the device, or on its way there.
        """

    @property
    def misses(self) -> int:
        """The number of acquisitions that had to fetch their group."""

    @property
    def prefetches(self) -> int:
        """The number of groups that were fetched before they were acquired."""

    @property
    def evictions(self) -> int:
        """The number of evictions from the device."""

    @property
    def bytes_to_device(self) -> int:
        """The bytes that have been moved to the device."""

    @property
    def bytes_from_device(self) -> int:
        """
        The bytes of writable blocks that have been written back from the device.
        """

    @property
    def bytes_from_disk(self) -> int:
        """The bytes that have been read from checkpoints and the spill file."""

    @property
    def bytes_to_disk(self) -> int:
        """The bytes that have been written to the spill file."""

    @property
    def stall_time(self) -> float:
        """The sum of `room_wait_time` and `stream_stall_time`, in seconds."""

    @property
    def device_budget(self) -> int:
        """The most bytes that the pager may keep on the device."""

    @property
    def device_bytes(self) -> int:
        """The bytes that the pager now has on the device."""

    @property
    def peak_device_bytes(self) -> int:
        """The highest value that `device_bytes` has had."""

    @property
    def leased_bytes(self) -> int:
        """The part of `device_bytes` that is under leases that are still held."""

    @property
    def host_budget(self) -> int:
        """The most bytes that the pager may keep in host memory."""

    @property
    def host_bytes(self) -> int:
        """The bytes that the pager now has in host memory."""

    @property
    def peak_host_bytes(self) -> int:
        """The highest value that `host_bytes` has had."""

    @property
    def in_flight_bytes(self) -> int:
        """The bytes of the pager's own transfers that have not finished."""

    @property
    def staging_bytes(self) -> int:
        """The bytes of the device's staging memory, which no budget counts."""

    @property
    def room_wait_time(self) -> float:
        """
        The seconds for which acquisitions blocked the host while they waited for room.
        """

    @property
    def stream_stall_time(self) -> float:
        """
        The seconds for which streams had nothing to do but wait for their leases' data.
        """

    @property
    def stream_stalls(self) -> int:
        """How often a stream had nothing to do but wait for a lease's data."""

class Lease:
    """
    Keeps a group of tensors on the device until it is released or dropped. It can be used in a `with` statement, and `lease[name]` is a view of one tensor.

    A tensor that another library has made from one of the views keeps the group on the device too, even after `release()`.
    """

    def __repr__(self) -> str: ...

    def views(self) -> dict[str, BufferView]:
        """Returns views of the group's tensors, by name."""

    def __getitem__(self, name: str) -> BufferView: ...

    def view(self) -> BufferView:
        """
        Returns a view of the group's only tensor. Raises `InvalidArgumentError` if it has several.
        """

    @property
    def ready(self) -> Event:
        """
        The event that completes when the group's data has arrived on the device.
        """

    def release(self) -> None:
        """
        Ends the lease. Work that was already submitted still runs, but any new use of its views raises `InvalidStateError`.
        """

    def __enter__(self) -> Lease: ...

    def __exit__(self, *exception: object) -> None: ...

class Pager:
    """
    Keeps named groups of tensors on a device, in host memory or on disk, under byte budgets. It learns from the order of their use what to fetch ahead and what to evict.
    """

    def __init__(self, device: tensorferry._types.DeviceLike | None = None, *, device_budget: int | str | None = None, host_budget: int | str = 0, spill_directory: str | os.PathLike | None = None, policy: PagerPolicy | str = 'auto', lease_timeout: float = 0.0) -> None:
        """
        Makes a pager for `device`, by default the best one.

        `device_budget` is by default half of the limit of the device's pool. `host_budget` is for evicted blocks, and for checkpoint tensors so that they need not be read again. Blocks that the host has no room for go to `spill_directory`, by default the temporary folder. An acquisition that does not fit waits up to `lease_timeout` seconds for other threads to release their leases.
        """

    def __repr__(self) -> str: ...

    @overload
    def add(self, key: str, checkpoint: Checkpoint, names: Sequence[str], *, dtype: tensorferry._types.DTypeLike | None = None, slices: Mapping[str, tensorferry._types.Region] | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """
        Adds a read-only group of a checkpoint's tensors, under `key`. Nothing is read yet. The options are as for `Checkpoint.load`.
        """

    @overload
    def add(self, key: str, buffer: ImmutableHostTransferBuffer) -> None:
        """
        Adds a read-only tensor that is copied from `buffer` whenever it is fetched. No budget counts the buffer.
        """

    @overload
    def add(self, key: str, shape: Sequence[int], dtype: tensorferry._types.DTypeLike) -> None:
        """
        Adds a writable block, which holds zeros at first. Its contents are kept when it is evicted.
        """

    def add_parts(self, key: str, checkpoint: Checkpoint, parts: Sequence[tuple[str, str, tensorferry._types.Region]], *, dtype: tensorferry._types.DTypeLike | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """
        Adds a read-only group of parts of tensors. Each part is its name in the group, a stored tensor's name, and a region of that tensor.
        """

    def add_joined(self, key: str, checkpoint: Checkpoint, parts: Sequence[tuple[str, tensorferry._types.Region]], *, dtype: tensorferry._types.DTypeLike | None = None, read: ReadMode | str = 'auto', dequantize: bool = False) -> None:
        """
        Adds a read-only group of one tensor with one axis, which holds the parts end to end. Each part is a stored tensor's name and a region.
        """

    def remove(self, key: str) -> None:
        """Removes a group and its contents. Leases on it stay valid."""

    def __contains__(self, key: str) -> bool: ...

    def prefetch(self, key: str) -> None:
        """
        Asks for a group to be fetched as soon as there is room, and does not wait for it.
        """

    def cancel_prefetch(self, key: str) -> bool:
        """
        Cancels a `prefetch`, and returns whether that was in time to avoid the transfer.
        """

    def acquire(self, key: str, stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite, *, stop: StopToken | None = None) -> Lease:
        """
        Brings a group onto the device, and returns a `Lease` that keeps it there.

        With no stream it blocks until the data has arrived. With one it blocks only to wait for room, and the stream's later work runs after the data has arrived. Raises `OutOfMemoryError` if the group cannot fit beside the leases that are held.
        """

    def acquire_all(self, keys: Sequence[str], stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite, *, stop: StopToken | None = None) -> list[Lease]:
        """
        Acquires several groups as `acquire` does, and returns their leases in the order of `keys`. It leases all of them or none, and fetches the missing ones together.
        """

    def try_acquire(self, key: str, stream: Stream | None = None, mode: LeaseMode = LeaseMode.ReadWrite) -> Lease | None:
        """
        Returns a lease if the group has already arrived on the device and no thread is waiting for leases to be released. Otherwise returns `None`, and fetches nothing.
        """

    def synchronize(self) -> None:
        """Blocks until the pager's own transfers are complete."""

    @property
    def device(self) -> Device:
        """The device onto which groups are fetched."""

    def stats(self) -> PagerStats:
        """Returns the pager's counters and current sizes."""

class BlockCacheStats:
    """A block cache's counters and current sizes, from `BlockCache.stats`."""

    def __repr__(self) -> str: ...

    def __eq__(self, other: object, /) -> bool: ...

    @property
    def host_hits(self) -> int:
        """The number of blocks that `load` took from host memory."""

    @property
    def disk_hits(self) -> int:
        """The number of blocks that `load` took from the disk."""

    @property
    def misses(self) -> int:
        """
        The number of keys that were given to `match` and that it did not count.
        """

    @property
    def host_evictions(self) -> int:
        """The number of blocks that left host memory, for the disk or for good."""

    @property
    def disk_evictions(self) -> int:
        """The number of blocks that were dropped from the disk to make room."""

    @property
    def losses(self) -> int:
        """
        The number of blocks that were dropped because a read or a write failed.
        """

    @property
    def bytes_to_host(self) -> int:
        """The bytes that have been copied into the cache's host memory."""

    @property
    def bytes_from_host(self) -> int:
        """The bytes that have been copied out of the cache's host memory."""

    @property
    def bytes_to_disk(self) -> int:
        """The bytes that have been written to the disk."""

    @property
    def bytes_from_disk(self) -> int:
        """The bytes that have been read from the disk."""

    @property
    def host_budget(self) -> int:
        """The most bytes that the cache may keep in host memory."""

    @property
    def host_bytes(self) -> int:
        """The bytes of the blocks that are now in host memory."""

    @property
    def disk_budget(self) -> int:
        """The most bytes that the cache may keep on the disk."""

    @property
    def disk_bytes(self) -> int:
        """The bytes of the blocks that are now on the disk."""

class BlockHold:
    """
    Keeps some keys of a `BlockCache` from being evicted, until it is released or dropped. It can be used in a `with` statement.
    """

    def __repr__(self) -> str: ...

    def release(self) -> None:
        """Ends the hold, so that its keys may be evicted again."""

    def __enter__(self) -> BlockHold: ...

    def __exit__(self, *exception: object) -> None: ...

class BlockCache:
    """
    Keeps copies of an engine's KV blocks by key, in host memory and then on disk. A block is one index of every layer, and a key is an integer of up to 256 bits.
    """

    def __init__(self, layers: Sequence[tensorferry._types.TensorLike], host_budget: int | str = 0, disk_budget: int | str = 0, directory: str | os.PathLike | None = None, *, block_axis: int = 0) -> None:
        """
        Makes a cache for `layers`, which are the engine's own KV tensors, with their blocks along `block_axis`. The whole host budget is allocated at once. The disk's blocks go in a nameless file in `directory`, by default the temporary folder.
        """

    def __repr__(self) -> str: ...

    def store(self, keys: Iterable[int], block_ids: Iterable[int], stream: Stream | None = None) -> Event:
        """
        Copies the blocks `block_ids` into the cache, each under its key. The least recently used keys are evicted to make room. With no stream it blocks. With one it returns at once, and later work on that stream may overwrite the blocks.
        """

    def match(self, keys: Iterable[int]) -> int:
        """
        Returns how many of `keys` are in the cache, counting from the first up to one that is missing.
        """

    def load(self, keys: Iterable[int], block_ids: Iterable[int], stream: Stream | None = None) -> Event:
        """
        Copies the cached block of each key into the layers, at `block_ids`. With no stream it blocks. If a key is not in the cache, it raises `InvalidArgumentError` and writes nothing.
        """

    def hold(self, keys: Iterable[int]) -> BlockHold:
        """
        Keeps the keys from being evicted until the returned hold is released. Raises `InvalidArgumentError` if a key is not in the cache.
        """

    @property
    def block_bytes(self) -> int:
        """The size in bytes of one block, over all layers."""

    @property
    def device(self) -> Device:
        """The device that holds the layers."""

    def stats(self) -> BlockCacheStats:
        """Returns the cache's counters and current sizes."""

def version() -> str:
    """Returns the library's version, such as '0.1.0'."""

def start_trace(path: str | os.PathLike) -> None:
    """
    Starts to record all work that is submitted from now on, in a file that Perfetto opens.
    """

def stop_trace() -> None:
    """
    Finishes the trace and its file, if one is being recorded. Work that is still in flight is left out.
    """

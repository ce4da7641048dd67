"""WebGPU transfers against hand-written calls to wgpu-native. All sides are C++."""

from dataclasses import replace
from enum import IntEnum
from functools import partial

import torch

from bench import native, tensors
from bench.measure import MIB, OURS, Outcome, Row, WrongBytesError, take_turns

SIZE = 256 * MIB
CHUNKS = (MIB, 4 * MIB, 16 * MIB)


class Method(IntEnum):
    """As in native/webgpu_side.cpp."""

    UPLOAD = 0
    DOWNLOAD = 1
    WRITE_BUFFER = 2
    MAPPED_LOOP = 3


def _time(method: Method, host: torch.Tensor, chunk: int, repeats: int) -> float:
    seconds: float = native.side("webgpu").time_webgpu(
        repeats, method, host.data_ptr(), SIZE, chunk
    )
    return seconds


def _compete(ours: Method, peers: dict[str, tuple[Method, int]], turns: int) -> Outcome:
    src, dst = tensors.random([SIZE], "u8"), tensors.empty([SIZE], "u8")
    uploading = ours == Method.UPLOAD
    timers = {
        name: partial(_time, method, src if uploading else dst, chunk)
        for name, (method, chunk) in {OURS: (ours, SIZE), **peers}.items()
    }
    upload = partial(_time, Method.UPLOAD, src, SIZE)
    download = partial(_time, Method.DOWNLOAD, dst, SIZE)
    for name, timer in timers.items():
        _time(Method.UPLOAD, dst.zero_(), SIZE, 1)
        for step in (timer, download) if uploading else (upload, timer):
            step(1)
        if not torch.equal(dst, src):
            raise WrongBytesError(name)
    return Outcome.of(take_turns(timers, turns))


def _upload(turns: int) -> Outcome:
    outcome = _compete(Method.UPLOAD, {"one call": (Method.WRITE_BUFFER, SIZE)}, turns)
    adapter = native.side("webgpu").describe_webgpu().decode()
    return replace(outcome, notes=[f"The adapter is {adapter}."])


def _in_chunks(ours: Method, peer: Method, turns: int) -> Outcome:
    return _compete(ours, {f"{chunk // MIB} MiB": (peer, chunk) for chunk in CHUNKS}, turns)


def rows() -> list[Row]:
    row = partial(Row, "webgpu")
    return [
        row("Upload 256 MiB, against wgpuQueueWriteBuffer", 2.5, _upload),
        row(
            "Upload 256 MiB, against a loop of wgpuQueueWriteBuffer",
            1,
            partial(_in_chunks, Method.UPLOAD, Method.WRITE_BUFFER),
        ),
        row(
            "Read back 256 MiB, against a mapped ring",
            0.9,
            partial(_in_chunks, Method.DOWNLOAD, Method.MAPPED_LOOP),
        ),
    ]

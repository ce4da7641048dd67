"""What is measured, and the ratio to the best peer that each row aims for."""

from functools import partial

from bench import (
    blocks,
    formats,
    libraries,
    loads,
    overheads,
    python,
    remote,
    saves,
    scale,
    transfers,
    webgpu,
)
from bench.measure import GIB, KIB, MIB, Row
from bench.transfers import Copy


def _size_text(size: int) -> str:
    unit, name = max(
        entry for entry in ((1, "B"), (KIB, "KiB"), (MIB, "MiB"), (GIB, "GiB")) if entry[0] <= size
    )
    return f"{size // unit} {name}"


def _memory() -> list[Row]:
    row = partial(Row, "memory")
    square = [8192, 8192]
    return [
        row("Copy 256 MiB", 1.7, Copy([64 * MIB], "f32", "f32")),
        row("Fill 256 MiB", 2.5, partial(transfers.fill, 256 * MIB)),
        row("Transpose 8192², f32", 7, Copy(square, "f32", "f32", [1, 0])),
        row("Transpose 8192², bf16", 7, Copy(square, "bf16", "bf16", [1, 0])),
        row("Transpose 8192², u8", 7, Copy(square, "u8", "u8", [1, 0])),
        row(
            "64 images, u8 to channels-first f32",
            3,
            Copy([64, 224, 224, 3], "u8", "f32", [0, 3, 1, 2]),
        ),
        row("Cast 64 Mi, f32 to bf16", 1.5, Copy([64 * MIB], "f32", "bf16")),
        row("Cast 64 Mi, bf16 to f32", 1.5, Copy([64 * MIB], "bf16", "f32")),
        row("Cast 64 Mi, f32 to f16", 1.5, Copy([64 * MIB], "f32", "f16")),
        row("Cast 64 Mi, e4m3 to bf16", 25, Copy([64 * MIB], "f8e4m3", "bf16")),
        row("Gather 4,096 rows of 16 KiB", 1.4, partial(transfers.gather, 4096, 16 * KIB)),
        row(
            "Store and load 256 KV blocks of 32 layers",
            1.5,
            partial(blocks.store_and_load, 256, 32),
        ),
    ]


def _files() -> list[Row]:
    row = partial(Row, "files")
    model = partial(loads.load_generated, 2 * GIB, 300)
    return [
        row("Load 2 GiB in 300 tensors, cached", 1.5, partial(model, loads.load_file)),
        row("Load 2 GiB, mapped; peers on huge pages", 1.4, partial(model, loads.load_mapped)),
        row("Load 2 GiB, not cached", 0.95, partial(model, loads.load_uncached)),
        row(
            "Load 2 GiB, zero-copy, cached", 1, partial(model, partial(loads.load_zero_copy, True))
        ),
        row(
            "Load 2 GiB, zero-copy, not cached",
            1.5,
            partial(model, partial(loads.load_zero_copy, False)),
        ),
        row("Save 2 GiB, until the caller is free", 1.5, partial(saves.until_free, 2 * GIB, 300)),
        row("Save 2 GiB, until it is on the disk", 1.3, partial(saves.until_flushed, 2 * GIB, 300)),
    ]


def _overheads() -> list[Row]:
    row = partial(Row, "overheads")
    return [
        row("Submit a tiny task and wait", 5, partial(overheads.tasks, wait_for_each=True)),
        row(
            "Submit a tiny task, without waiting", 15, partial(overheads.tasks, wait_for_each=False)
        ),
        row("Allocate and touch 64 MiB again", 50, partial(overheads.allocation, 64 * MIB)),
    ]


def _sweep() -> list[Row]:
    sizes = [64 * 4**step for step in range(13)]
    return [
        Row("sweep", f"Copy {_size_text(size)}", 1, Copy([size // 4], "f32", "f32", from_cpp=True))
        for size in sizes
    ]


def _gathers() -> list[Row]:
    return [
        Row(
            "gathers",
            f"Gather 32 MiB in rows of {_size_text(size)}",
            1,
            partial(transfers.gather, 32 * MIB // size, size),
        )
        for size in (64, 256, KIB, 4 * KIB, MIB)
    ]


def all_rows() -> list[Row]:
    return (
        _memory()
        + _sweep()
        + _gathers()
        + _files()
        + _overheads()
        + python.rows()
        + libraries.rows()
        + remote.rows()
        + formats.rows()
        + webgpu.rows()
        + scale.rows()
    )

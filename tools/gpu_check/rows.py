"""The work that is measured, and the target for each piece of it."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .driver_side import DriverSide
from .model_file import ModelFile, noise
from .side import Block, Kind, Loader, Side, Start

LINK = "link"  # The driver's copy of as many bytes, from or to pinned memory.
DISK = "disk"  # Raw reads of the same file, into host memory.

_UP, _DOWN = (Kind.DEVICE, Kind.PINNED), (Kind.PINNED, Kind.DEVICE)


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[], object]  # Returns once the work is done.
    is_right: Callable[[], bool]
    reset: Callable[[], object] = lambda: None  # After each run, and not timed.


@dataclass(frozen=True)
class Target:
    """How many times as fast as the slowest of some peers the library should be."""

    ratio: float
    peers: Sequence[str]


@dataclass(frozen=True)
class Row:
    name: str
    size: int
    targets: Sequence[Target]
    contenders: Sequence[Contender]
    before_each: Callable[[], object] = lambda: None


def _waiting(side: Side, start: Start) -> Callable[[], None]:
    def run() -> None:
        start()
        side.wait()

    return run


class Rows:
    """`sides` has the library first. `size` is that of one copy; other work is a multiple of it."""

    def __init__(self, sides: Sequence[Side], driver: DriverSide, size: int, folder: Path) -> None:
        self._sides = sides
        self._driver = driver
        self._size = size
        self._folder = folder

    def copies(self) -> Iterator[Row]:
        def row(name: str, targets: list[Target], *directions: tuple[Kind, Kind]) -> Row:
            contenders = [self._copier(side, *directions) for side in self._sides]
            return Row(name, self._size * len(directions), targets, contenders)

        def pageable(name: str, direction: tuple[Kind, Kind], pinned: tuple[Kind, Kind]) -> Row:
            made = row(name, [Target(2, ["PyTorch"]), Target(0.8, [LINK])], direction)
            return replace(made, contenders=[*made.contenders, self._link(pinned, copies=1)])

        level_with_driver = [Target(0.97, ["driver"])]
        yield row("Pinned upload", level_with_driver, _UP)
        yield row("Pinned download", level_with_driver, _DOWN)
        yield row("Pinned, both ways at once", level_with_driver, _UP, _DOWN)
        yield pageable("Pageable upload", (Kind.DEVICE, Kind.PAGEABLE), _UP)
        yield pageable("Pageable download", (Kind.PAGEABLE, Kind.DEVICE), _DOWN)

    def pinning(self) -> Iterator[Row]:
        data = noise(2 * self._size, seed=2)

        def contender(side: Side) -> Contender:
            held: list[Block] = []

            def reset() -> None:
                held.clear()
                side.trim()

            def is_right() -> bool:
                on_device = self._driver.allocate(Kind.DEVICE, len(data))
                self._driver.write(held[0], data)
                _waiting(self._driver, lambda: self._driver.copy(on_device, held[0], 0))()
                return self._driver.read(on_device) == data

            return Contender(
                side.name,
                lambda: held.append(side.allocate(Kind.PINNED, len(data))),
                is_right,
                reset,
            )

        # PyTorch would answer from its cache.
        contenders = [contender(self._sides[0]), contender(self._driver)]
        yield Row("Pinning memory", len(data), [Target(3, ["driver"])], contenders)

    def blocks(self) -> Iterator[Row]:
        yield self._blocks(4, Target(5, ["driver"]))
        # Blocks of 64 KiB are long enough for the library to leave them to the driver.
        yield self._blocks(64, Target(0.97, ["driver"]))
        # Within the device, a kernel reads the list of blocks from pinned memory. That must not
        # slow the copy to the speed of the link.
        within = self._blocks(64, Target(1, ["driver"]), (Kind.DEVICE, Kind.DEVICE))
        yield replace(within, name="64 KiB blocks, within the device")

    def cached(self) -> Iterator[Row]:
        yield self._load("Cached checkpoint", self._model(copies=8), [LINK])

    def uncached(self) -> Iterator[Row]:
        model = self._model(copies=4)
        model.evict()
        name = f"Uncached checkpoint ({model.cached_share():.0%} stays in the cache)"
        row = self._load(name, model, [DISK, LINK])
        memory = model.allocate_buffer()
        disk = Contender(DISK, lambda: model.read_into(memory), lambda: model.is_in(memory))
        yield replace(row, contenders=[*row.contenders, disk], before_each=model.evict)

    def _prepared(self, side: Side, dst: Kind, src: Kind, data: bytearray) -> tuple[Block, Block]:
        blocks = side.allocate(dst, len(data)), side.allocate(src, len(data))
        self._driver.write(blocks[0], bytearray(len(data)))
        self._driver.write(blocks[1], data)
        return blocks

    def _copier(self, side: Side, *directions: tuple[Kind, Kind], copies: int = 1) -> Contender:
        data = noise(self._size, seed=1)
        pairs = [self._prepared(side, dst, src, data) for dst, src in directions]

        def start() -> None:
            for stream, (dst, src) in [*enumerate(pairs)] * copies:
                side.copy(dst, src, stream)

        return Contender(
            side.name,
            _waiting(side, start),
            lambda: all(self._driver.read(dst) == data for dst, _ in pairs),
        )

    def _link(self, direction: tuple[Kind, Kind], copies: int) -> Contender:
        return replace(self._copier(self._driver, direction, copies=copies), name=LINK)

    def _blocks(self, kib: int, target: Target, direction: tuple[Kind, Kind] = _UP) -> Row:
        each = kib << 10
        data = noise(self._size // 4, seed=3)
        indices = list(range(len(data) // each))
        random.Random(3).shuffle(indices)
        expected = b"".join(data[i * each : (i + 1) * each] for i in indices)

        def contender(side: Side) -> Contender | None:
            blocks = self._prepared(side, *direction, data)
            if (start := side.gatherer(*blocks, indices)) is None:
                return None
            return Contender(
                side.name, _waiting(side, start), lambda: self._driver.read(blocks[0]) == expected
            )

        able = list(filter(None, map(contender, self._sides)))
        return Row(f"{kib} KiB blocks, batched", len(data), [target], able)

    def _model(self, copies: int) -> ModelFile:
        return ModelFile(self._folder / "model.safetensors", copies * self._size)

    def _load(self, name: str, model: ModelFile, limits: Sequence[str]) -> Row:
        size = model.tensor_size * len(model.names)
        loaders = [
            self._loader(side, title, loader, model)
            for side in self._sides
            for title, loader in side.loaders().items()
        ]
        targets = [
            Target(1, ["safetensors"]),
            Target(1, ["safetensors pread"]),
            Target(0.8, limits),
        ]
        return Row(name, size, targets, [*loaders, self._link(_UP, copies=size // self._size)])

    def _loader(self, side: Side, name: str, loader: Loader, model: ModelFile) -> Contender:
        tensors: dict[str, Any] = {}

        def is_right() -> bool:
            right, zeros = True, bytearray(model.tensor_size)
            for key in model.names:
                block = Block(loader.address_of(tensors[key]), model.tensor_size)
                right &= self._driver.read(block) == model.contents(key)
                self._driver.write(block, zeros)  # The next contender may get the same memory.
            return right

        def reset() -> None:
            """A program loads its model once, so each load starts with no memory at hand."""
            tensors.clear()
            for each in self._sides:
                each.trim()

        start = _waiting(side, lambda: tensors.update(loader.load(model.path)))
        return Contender(name, start, is_right, reset)

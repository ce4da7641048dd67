"""What only Python has: the cost of a call, PyTorch's loader, and a model under a budget."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

import tensorferry as ferry
import tensorferry.torch
from bench import offload
from bench.measure import OURS, Outcome, Row, Timer, WrongBytesError, python_timer, take_turns

State = dict[str, torch.Tensor]


def _small_copy(size: int, turns: int) -> Outcome:
    src, dst = torch.rand(size // 4), torch.zeros(size // 4)
    timers = {
        OURS: python_timer("copy(dst, src)", copy=ferry.copy, dst=dst, src=src),
        "PyTorch": python_timer("copy(src)", copy=dst.copy_, src=src),
    }
    timers[OURS](1)
    if not torch.equal(dst, src):
        raise WrongBytesError(OURS)
    return Outcome.of(take_turns(timers, turns))


def _mapped_and_read(path: Path) -> State:
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}


def _load_file(turns: int) -> Outcome:
    path = offload.gpt2() / "model.safetensors"
    expected = _mapped_and_read(path)

    def timer_for(name: str, load: Callable[[Path], State]) -> Timer:
        def once() -> float:
            ferry.trim("cpu")  # A program's first load finds the pool empty.
            started = time.perf_counter()
            state = load(path)
            seconds = time.perf_counter() - started
            if not all(torch.equal(state[key], tensor) for key, tensor in expected.items()):
                raise WrongBytesError(name)
            return seconds

        return lambda repeats: sum(once() for _ in range(repeats))

    loaders: dict[str, Callable[[Path], State]] = {
        OURS: tensorferry.torch.load_file,
        "safetensors mmap": _mapped_and_read,
        "safetensors pread": partial(safetensors.torch.load_file, backend="pread"),
    }
    return Outcome.of(take_turns({name: timer_for(name, loaders[name]) for name in loaders}, turns))


def rows() -> list[Row]:
    row = partial(Row, "python")
    return [
        row("Copy 64 B between tensors", 0.5, partial(_small_copy, 64)),
        row("Copy 4 KiB between tensors", 0.5, partial(_small_copy, 4096)),
        row("load_file of GPT-2, cached", 1.5, _load_file),
        row("A token of GPT-2 in 256 MiB", 1.6, partial(offload.token_of_gpt2, 256 << 20)),
        row("A token of a mixture, a quarter resident", 3, offload.token_of_mixture),
        row("A token of SmolLM2, all resident", 0.9, offload.token_with_room_for_all),
    ]

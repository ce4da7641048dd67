"""The package under other libraries: safetensors' own calls, transformers, and several ranks."""

import importlib
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import tensorferry as ferry
from bench import loaders, loads, offload, ranks
from bench.measure import OURS, Outcome, Row, Timing, WrongBytesError, python_timer, take_turns

_PACKAGES = {OURS: "tensorferry.safetensors", "safetensors": "safetensors"}


def _small_tensors(count: int) -> dict[str, torch.Tensor]:
    return {f"layers.{i}.weight": torch.rand(8, 8) for i in range(count)}


def _one_by_one(package: Any, path: Path) -> dict[str, torch.Tensor]:
    with package.safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def _small_loads(module: str, count: int, turns: int) -> Outcome:
    state = _small_tensors(count)
    with loads.scratch() as folder:
        path = folder / "model.safetensors"
        safetensors.torch.save_file(state, path)
        timers = {}
        for name, package in _PACKAGES.items():
            library = importlib.import_module(package + module)
            load = library.load_file if module else partial(_one_by_one, library)
            loaded = load(path)
            if not all(torch.equal(torch.as_tensor(loaded[key]), state[key]) for key in state):
                raise WrongBytesError(name)
            timers[name] = python_timer("load(path)", load=load, path=path)
        return Outcome.of(take_turns(timers, turns))


def _small_saves(count: int, turns: int) -> Outcome:
    state = _small_tensors(count)
    with loads.scratch() as folder:
        timers = {}
        for name, package in _PACKAGES.items():
            save = importlib.import_module(f"{package}.torch").save_file
            timers[name] = python_timer("save(x, path)", save=save, x=state, path=folder / name)
        outcome = Outcome.of(take_turns(timers, turns))
        if len({(folder / name).read_bytes() for name in _PACKAGES}) != 1:
            raise WrongBytesError(OURS)
    return outcome


def _first_logits(folder: Path, dtype: torch.dtype, is_patched: bool) -> tuple[float, bytes]:
    from transformers import GPT2LMHeadModel, logging

    logging.disable_progress_bar()
    started = time.perf_counter()
    if is_patched:
        ferry.patch()
    model = GPT2LMHeadModel.from_pretrained(folder, dtype=dtype)
    with torch.inference_mode():
        logits = model(torch.tensor([[464]])).logits
    return time.perf_counter() - started, logits.float().numpy().tobytes()


def _from_pretrained(prepare: Callable[[Path], None], dtype: torch.dtype, turns: int) -> Outcome:
    """Each load is the first of a process that has imported transformers. Patching is timed."""
    folder = offload.gpt2()
    timings = {name: Timing(name, []) for name in (OURS, "no patch")}
    results = set()
    for _ in range(turns):
        for name, timing in timings.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(_import_transformers).result()
                process.submit(loaders.touch_memory, folder / "model.safetensors").result()
                prepare(folder / "model.safetensors")
                seconds, logits = process.submit(
                    _first_logits, folder, dtype, name == OURS
                ).result()
            timing.samples.append(seconds)
            results.add(logits)
    if len(results) != 1:
        raise WrongBytesError(OURS)
    return Outcome.of(timings)


def _import_transformers() -> None:
    importlib.import_module("transformers.models.gpt2.modeling_gpt2")


def rows() -> list[Row]:
    row = partial(Row, "libraries")
    cached, uncached = loads.bring_into_cache, loads.drop_from_cache
    calls: dict[str, Callable[[int, int], Outcome]] = {
        "torch.load_file": partial(_small_loads, ".torch"),
        "numpy.load_file": partial(_small_loads, ".numpy"),
        "get_tensor": partial(_small_loads, ""),
        "torch.save_file": _small_saves,
    }
    return [
        row(
            "GPT-2 from_pretrained and a token, cached",
            1,
            partial(_from_pretrained, cached, torch.float32),
        ),
        row(
            "GPT-2 from_pretrained and a token, not cached",
            1.5,
            partial(_from_pretrained, uncached, torch.float32),
        ),
        row(
            "GPT-2 from_pretrained and a token, cached, as bf16",
            1.5,
            partial(_from_pretrained, cached, torch.bfloat16),
        ),
        *(
            row(f"{name}, {text}", 1, partial(call, count))
            for name, call in calls.items()
            for count, text in ((1, "one small tensor"), (100_000, "100,000 small tensors"))
        ),
        *(
            row(
                f"{count} ranks load 1 GiB by rows, {state}", 2, partial(ranks.load, count, prepare)
            )
            for count in (2, 4)
            for state, prepare in (("cached", cached), ("not cached", uncached))
        ),
    ]

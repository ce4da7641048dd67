"""Generation under a memory budget, beside accelerate's disk offload or the plain model."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import huggingface_hub
import torch

import tensorferry.torch
from bench import native
from bench.measure import OURS, Outcome, Timing, WrongBytesError

PROMPT = [464, 26450, 318, 2739, 780]
NEW_TOKENS = 12


def _downloaded(repository: str) -> Path:
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        path = huggingface_hub.hf_hub_download(repository, name)
    return Path(path).parent


def gpt2() -> Path:
    """Its folder, downloaded if need be."""
    return _downloaded("openai-community/gpt2")


def _peak_bytes() -> int | None:
    """The process's peak resident memory, mapped files included, where the system says."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 if found else None


def _ferry(kind: Any, folder: Path, budget: int, scratch: str) -> Any:
    return tensorferry.torch.from_pretrained(kind, folder, device_budget=budget)


def _plain(kind: Any, folder: Path, budget: int, scratch: str) -> Any:
    return kind.from_pretrained(folder)


def _accelerate(kind: Any, folder: Path, budget: int, scratch: str) -> Any:
    return kind.from_pretrained(
        folder, device_map="auto", max_memory={"cpu": budget}, offload_folder=scratch
    )


Maker = Callable[[Any, Path, int, str], Any]


class _Contender:
    """Lives in a process of its own, so that its peak is its own."""

    model: Any
    peak_before: int | None

    @classmethod
    def start(cls, make: Maker, folder: Path, budget: int, scratch: str) -> None:
        import transformers  # Slow to import, and no other row needs it.

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(folder)
        kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        cls.peak_before = _peak_bytes()
        cls.model = make(kind, folder, budget, scratch)

    @classmethod
    def generate(cls, seed: int) -> tuple[float, list[int]]:
        """It samples, so that each turn has other tokens, which go to other experts."""
        torch.manual_seed(seed)
        started = time.perf_counter()
        tokens = cls.model.generate(
            torch.tensor([PROMPT]),
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            do_sample=True,
        )
        return (time.perf_counter() - started) / NEW_TOKENS, tokens[0].tolist()

    @classmethod
    def growth(cls) -> str:
        before, after = cls.peak_before, _peak_bytes()
        return f"{(after - before) >> 20} MiB" if before and after else "an unknown amount"


def _compete(folder: Path, budget: int, peer: str, turns: int) -> Outcome:
    """The time is that of one token. The first turn is not counted."""
    makers = {OURS: _ferry, peer: {"accelerate": _accelerate, "the plain model": _plain}[peer]}
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=native.build_folder()))
        processes = {
            name: stack.enter_context(
                ProcessPoolExecutor(
                    1,
                    multiprocessing.get_context("spawn"),
                    _Contender.start,
                    (make, folder, budget, scratch),
                )
            )
            for name, make in makers.items()
        }
        timings = {name: Timing(name, []) for name in processes}
        for turn in range(1 + turns):
            results = {
                name: each.submit(_Contender.generate, turn).result()
                for name, each in processes.items()
            }
            if results[OURS][1] != results[peer][1]:
                raise WrongBytesError(OURS)
            for name, (seconds, _) in results.items() if turn > 0 else ():
                timings[name].samples.append(seconds)
        figures = [
            f"{name} {1 / timings[name].seconds:.1f} and {each.submit(_Contender.growth).result()}"
            for name, each in processes.items()
        ]
    outcome = Outcome.of(timings)
    outcome.notes.append(f"Tokens per second and growth of peak memory: {'; '.join(figures)}.")
    return outcome


def token_of_gpt2(budget: int, turns: int) -> Outcome:
    return _compete(gpt2(), budget, "accelerate", turns)


def token_with_room_for_all(turns: int) -> Outcome:
    folder = _downloaded("HuggingFaceTB/SmolLM2-135M-Instruct")
    return _compete(folder, 1 << 30, "the plain model", turns)


def token_of_mixture(turns: int) -> Outcome:
    """A Qwen3-MoE with random weights, which routes to 2 of 16 experts. A quarter is resident."""
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        vocab_size=32_000,
        hidden_size=512,
        moe_intermediate_size=1024,
        num_hidden_layers=8,
        num_attention_heads=8,
        num_experts=16,
        num_experts_per_tok=2,
    )
    with tempfile.TemporaryDirectory(dir=native.build_folder()) as folder:
        transformers.Qwen3MoeForCausalLM(config).save_pretrained(folder)
        size = Path(folder, "model.safetensors").stat().st_size
        return _compete(Path(folder), size // 4, "accelerate", turns)

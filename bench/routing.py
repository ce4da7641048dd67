"""The bytes that each of the pager's policies fetches, beside LRU, LFU and Belady's optimum.

A trace is a list of steps, each of which needs some groups at once: a layer's weights, or the
experts that its router chose. All groups have one size. The pager really reads them from a file,
and its prefetches count. The peers are simulated, and fetch only what a step needs.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory

import numpy as np
import torch

import tensorferry as ferry
from bench.measure import WrongBytesError

POLICIES = ["auto", "sequence", "frequency", "recency"]
GROUP_BYTES = 1024
LAYERS = 12
TOKENS = 600

Steps = list[list[int]]


@dataclass(frozen=True)
class Trace:
    name: str
    steps: Callable[[], Steps]
    groups: int
    room: int  # In groups.


def _routed(experts: int, chosen: int, every: int, share: float) -> Steps:
    """Popularity follows Zipf's law. After `every` tokens, a `share` of the experts trade ranks."""
    random = np.random.default_rng(0)
    weights = random.permuted(np.tile(1 / np.arange(1, experts + 1), (LAYERS, 1)), axis=1)
    steps = []
    for token in range(1, TOKENS + 1):
        for layer, popularity in enumerate(weights):
            picks = random.choice(experts, chosen, replace=False, p=popularity / popularity.sum())
            steps.append(sorted((layer * experts + picks).tolist()))
            if token % every == 0:
                movers = random.choice(experts, round(share * experts), replace=False)
                popularity[movers] = popularity[np.roll(movers, 1)]
    return steps


def _from_a_router(experts: int, chosen: int) -> Steps:
    """A small Qwen3-MoE with random weights reads English text, a byte to a token."""
    from transformers import Qwen3MoeConfig, Qwen3MoeModel

    torch.manual_seed(0)
    config = Qwen3MoeConfig.from_dict(
        {
            "vocab_size": 256,
            "hidden_size": 64,
            "moe_intermediate_size": 32,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": 4,
            "num_experts": experts,
            "num_experts_per_tok": chosen,
        }
    )
    tokens = torch.tensor([list(topics["execmodel"].encode()[:TOKENS])])
    with torch.no_grad():
        logits = Qwen3MoeModel(config)(tokens, output_router_logits=True).router_logits
    picks = torch.stack(logits, dim=1).topk(chosen).indices.sort().values
    numbers = picks + experts * torch.arange(LAYERS)[:, None]
    steps: Steps = numbers.flatten(0, 1).tolist()
    return steps


def _with_layers(routed: Callable[[], Steps], first: int, each: int) -> Steps:
    """Before a layer's experts come `each` groups that every token needs."""
    steps = []
    for index, experts in enumerate(routed()):
        start = first + index % LAYERS * each
        steps += [*([group] for group in range(start, start + each)), experts]
    return steps


def all_traces() -> list[Trace]:
    def mixture(name: str, steps: Callable[[], Steps], experts: int) -> Trace:
        return Trace(name, steps, LAYERS * experts, LAYERS * experts // 4)

    drifting = partial(_routed, 64, 4, 25, 0.1)
    both = partial(_with_layers, drifting, LAYERS * 64, 6)
    return [
        mixture("4 of 64 experts, steady", partial(_routed, 64, 4, 1, 0), 64),
        mixture("4 of 64 experts, drifting slowly", partial(_routed, 64, 4, 100, 0.1), 64),
        mixture("2 of 16 experts, drifting", partial(_routed, 16, 2, 25, 0.1), 16),
        mixture("4 of 64 experts, drifting", drifting, 64),
        mixture("8 of 128 experts, drifting", partial(_routed, 128, 8, 25, 0.1), 128),
        mixture("4 of 64, all new every 100 tokens", partial(_routed, 64, 4, 100, 1), 64),
        mixture("4 of 64, from a router", partial(_from_a_router, 64, 4), 64),
        mixture("4 of 64, between layers", both, 70),
        Trace("4 of 64, with room for 2/3 of the layers", both, LAYERS * 70, LAYERS * 4),
        Trace("64 layers, half resident", lambda: [[i % 64] for i in range(6400)], 64, 32),
    ]


def _fetches(steps: Steps, room: int, worths: Iterator[tuple[float, ...]]) -> int:
    """Simulates a cache that evicts what is worth least. Each use gives its group a new worth."""
    resident: dict[int, tuple[float, ...]] = {}
    heap: list[tuple[tuple[float, ...], int]] = []
    fetches = 0
    for step in steps:
        fetches += sum(resident.pop(group, None) is None for group in step)
        while len(resident) + len(step) > room:
            worth, group = heapq.heappop(heap)
            if resident.get(group) == worth:
                del resident[group]
        for group in step:
            resident[group] = next(worths)
            heapq.heappush(heap, (resident[group], group))
    return fetches


def _by_recency(uses: Sequence[int]) -> Iterator[tuple[float, ...]]:
    return ((time,) for time in range(len(uses)))


def _by_frequency(uses: Sequence[int]) -> Iterator[tuple[float, ...]]:
    """Counts survive eviction, and ties go by recency."""
    counts: Counter[int] = Counter()
    for time, group in enumerate(uses):
        counts[group] += 1
        yield counts[group], time


def _by_next_use(uses: Sequence[int]) -> Iterator[tuple[float, ...]]:
    next_use: dict[int, int] = {}
    worths = []
    for time, group in reversed(list(enumerate(uses))):
        worths.append((-next_use.get(group, math.inf),))
        next_use[group] = time
    return reversed(worths)


PEERS = {"LRU": _by_recency, "LFU": _by_frequency, "Belady": _by_next_use}


def _replay(steps: Steps, stacked: ferry.Checkpoint, trace: Trace, policy: str) -> int:
    pager = ferry.Pager("cpu", device_budget=trace.room * GROUP_BYTES, policy=policy)
    for group in range(trace.groups):
        pager.add(str(group), stacked, ["groups"], slices={"groups": group})
    for step in steps:
        leases = pager.acquire_all([str(group) for group in step])
        if [int(np.asarray(lease.view())[-1]) for lease in leases] != step:
            raise WrongBytesError(policy)
        leases.clear()
    pager.synchronize()
    return pager.stats().bytes_to_device


def fetched_bytes(trace: Trace) -> dict[str, int]:
    """By each policy and each peer, from an empty cache on."""
    steps = trace.steps()
    uses = [group for step in steps for group in step]
    rows = np.arange(trace.groups, dtype=np.int32)[:, None].repeat(GROUP_BYTES // 4, axis=1)
    with TemporaryDirectory() as folder:
        path = Path(folder, "stacked.safetensors")
        ferry.save(path, {"groups": rows})
        stacked = ferry.open(path)
        ours = {policy: _replay(steps, stacked, trace, policy) for policy in POLICIES}
    return ours | {
        name: GROUP_BYTES * _fetches(steps, trace.room, worths(uses))
        for name, worths in PEERS.items()
    }

"""Swapping KV blocks out and in again, against PyTorch's indexing of each layer."""

import torch

import tensorferry as ferry
from bench import tensors
from bench.measure import OURS, Outcome, WrongBytesError, python_timer, take_turns

BLOCK = (16, 8, 128)  # Tokens, heads and channels, as Llama 3 8B has them.


def store_and_load(blocks: int, layer_count: int, turns: int) -> Outcome:
    """A random half of a pool's blocks go to host memory, and come back to the other half."""
    layers = [tensors.random([2, 2 * blocks, *BLOCK], "bf16") for _ in range(layer_count)]
    for number, layer in enumerate(layers):
        layer[..., 0] = number
    shuffled = torch.randperm(2 * blocks, generator=torch.Generator().manual_seed(0))
    out, back = shuffled[:blocks], shuffled[blocks:]

    size = sum(layer.nbytes for layer in layers) // 2
    cache = ferry.BlockCache(layers, host_budget=size, block_axis=1)
    out_ids, back_ids = out.tolist(), back.tolist()
    next_keys = (range(start, start + blocks) for start in range(0, 2**62, blocks))

    def with_cache() -> None:
        keys = next(next_keys)  # New ones, which evict the last turn's.
        cache.store(keys, out_ids)
        cache.load(keys, back_ids)

    host = [tensors.empty([2, blocks, *BLOCK], "bf16") for _ in layers]

    def with_pytorch() -> None:
        for layer, saved in zip(layers, host, strict=True):
            torch.index_select(layer, 1, out, out=saved)
        for layer, saved in zip(layers, host, strict=True):
            layer.index_copy_(1, back, saved)

    # PyTorch is quickest with rows of the widest elements, along the first axis.
    flat = [
        [tensor.flatten(0, 1).flatten(1).view(torch.complex128) for tensor in pair]
        for pair in zip(layers, host, strict=True)
    ]
    out_rows, back_rows = (torch.cat([ids, ids + 2 * blocks]) for ids in (out, back))

    def with_flat_pytorch() -> None:
        for layer, saved in flat:
            torch.index_select(layer, 0, out_rows, out=saved)
        for layer, saved in flat:
            layer.index_copy_(0, back_rows, saved)

    swaps = {OURS: with_cache, "PyTorch": with_pytorch, "PyTorch, flat": with_flat_pytorch}
    for name, swap in swaps.items():
        for layer in layers:
            layer.index_fill_(1, back, -1)
        swap()
        if not all(torch.equal(layer[:, back], layer[:, out]) for layer in layers):
            raise WrongBytesError(name)
    timers = {name: python_timer("swap()", swap=swap) for name, swap in swaps.items()}
    return Outcome.of(take_turns(timers, turns))

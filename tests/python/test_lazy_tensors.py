"""Whatever a loader does to lazy tensors, every row of the result is what real ones would give."""

import random

import pytest
import torch

import tensorferry as ferry
from tensorferry.torch import save_file
from tensorferry.torch._lazy import LazyTensor, lazy_tensors
from tensorferry.torch._reader import Reader
from tensorferry.torch._weights import PagedWeights


def random_step(choose, shape):
    """A function of a list of tensors of that shape, which gives another such list."""
    axis, other = choose.randrange(len(shape)), choose.randrange(len(shape))
    start, dtype = choose.randrange(shape[axis]), choose.choice([torch.bfloat16, torch.float32])
    for_each = choose.choice(
        [
            lambda t: t.transpose(axis, other),
            lambda t: t.transpose(axis, other).contiguous(),
            lambda t: t.narrow(axis, start, shape[axis] - start),
            lambda t: t.select(axis, start) if len(shape) > 1 else t,
            lambda t: t.reshape(-1, shape[-1]),
            lambda t: t.contiguous().to(dtype),
        ]
    )
    join = choose.choice([torch.cat, torch.stack, None, None])
    if join:
        return lambda tensors: [join(pair, axis) for pair in (tensors[:2], tensors[::-1][:2])]
    return lambda tensors: list(map(for_each, tensors))


def test_random_rearrangements(tmp_path):
    state = {name: torch.randn(3, 4, 2) for name in "abc"}
    save_file(state, tmp_path)
    reader = Reader(ferry.open(tmp_path), dequantize=False)
    weights = PagedWeights(reader, torch.device("cpu"), "16KiB", 0)
    for seed in range(200):
        choose = random.Random(seed)
        lazy, real = [lazy_tensors(reader)[name] for name in state], list(state.values())
        for _ in range(choose.randint(1, 5)):
            step = random_step(choose, real[0].shape)
            lazy, real = step(lazy), step(real)
        assert isinstance(lazy[0], LazyTensor), seed
        start = choose.randrange(len(real[0]))
        for rows in (slice(0, len(real[0])), slice(start, start + 1), slice(start, len(real[0]))):
            view = lazy[0].stored.rows(rows.start, rows.stop)
            assert torch.equal(reader.read(view), real[0][rows]), seed
            assert torch.equal(view.of(weights.value_of(view.expression)), real[0][rows]), seed


@pytest.mark.parametrize("last", [0.0, 1.0])
def test_large_tensors_are_compared_to_their_last_element(tmp_path, last):
    a, b = torch.zeros(2, 5000, 1024)
    b[-1, -1] = last
    save_file({"a": a, "b": b}, tmp_path)
    assert torch.equal(*lazy_tensors(Reader(ferry.open(tmp_path), False)).values()) == (last == 0)

"""`BlockCache` as Python has it, and its example."""

import os
import runpy

import numpy as np
import pytest
import torch

import tensorferry as ferry
from harness import TOP
from models import downloaded_folder


def test_blocks_come_back_from_the_host_and_the_disk(stream, tmp_path):
    layers = [torch.randn(2, 8, 4, 16, dtype=torch.bfloat16) for _ in range(3)]
    before = [layer.clone() for layer in layers]
    cache = ferry.BlockCache(layers, "2KiB", "1MiB", tmp_path, block_axis=1)
    assert (cache.block_bytes, cache.device) == (768, ferry.Device.cpu())

    cache.store(range(4), torch.tensor([7, 0, 3, 4]), stream=stream)
    for layer in layers:
        ferry.fill(layer, 0, stream=stream)
    assert cache.match([0, 1, 2, 3, 4, 0]) == 4
    cache.load([], [], stream=stream)
    cache.load(np.arange(4), (1, 2, 5, 6))
    for layer, old in zip(layers, before, strict=True):
        assert torch.equal(layer[:, [1, 2, 5, 6]], old[:, [7, 0, 3, 4]])
        assert not layer[:, [0, 3, 4, 7]].any()
    stats = cache.stats()
    assert (stats.host_hits, stats.disk_hits, stats.misses) == (2, 2, 2)


def test_keys_that_differ_in_any_bit_or_in_sign_are_different():
    keys = [1, -1, 2**63, -(2**63), 2**64 - 1, 2**64 + 1, -(2**64) - 1, 2**256 - 1, 2**255 - 1]
    layer = np.arange(len(keys))
    cache = ferry.BlockCache([layer], host_budget=layer.nbytes)
    cache.store(keys, range(len(keys)))
    cache.load(keys[::-1], range(len(keys)))
    assert layer.tolist() == list(reversed(range(len(keys))))
    with pytest.raises(ferry.InvalidArgumentError, match="256 bits"):
        cache.match([2**256 + 1])
    with pytest.raises(TypeError):
        cache.store([1.0], [0])


def test_a_held_key_stays_and_one_that_has_gone_is_refused():
    layer = np.arange(3)
    cache = ferry.BlockCache([layer], host_budget=layer.itemsize)
    cache.store([10], [0])
    with cache.hold([10]):
        cache.store([11], [1])
        assert (cache.match([10]), cache.match([11])) == (1, 0)
    cache.store([11], [1])
    for call in (lambda: cache.hold([10]), lambda: cache.load([11, 10], [2, 0])):
        with pytest.raises(ferry.InvalidArgumentError, match="key 10"):
            call()
    assert layer.tolist() == [0, 1, 2]


def test_a_blocking_call_waits_only_for_its_own_blocks(stream, gate):
    layer = np.arange(8).reshape(2, 4)
    cache = ferry.BlockCache([layer], host_budget="1KiB", block_axis=1)
    gate(stream, writes=[layer[:, 1]])
    cache.store([5], [0])
    cache.load([5], [2])
    assert layer[:, 2].tolist() == [0, 4]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_cannot_write_the_parents_file():
    cache = ferry.BlockCache([np.arange(2)], disk_budget="1KiB")
    if (child := os.fork()) == 0:
        try:
            cache.store([1], [1])
        except ferry.InvalidStateError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_gpt2_answers_a_second_prompt_from_the_cache(capsys):
    example = runpy.run_path(str(TOP / "examples/prefix_cache.py"))
    example["main"](downloaded_folder("openai-community/gpt2"))
    printed = capsys.readouterr().out
    assert "the same tokens" in printed
    assert "ms saved" in printed
    assert "host: 16 hits" in printed
    assert "disk: 0 hits" not in printed

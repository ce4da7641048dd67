"""Decoding together with regions, layouts, shards, other storage, the pager and `offload`."""

import json
import random

import fsspec
import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from models import downloaded_folder
from quantised import (
    assert_same_bits,
    block_fp8,
    decoded,
    ferry,
    in_module,
    write_gguf,
    write_model,
)
from tensorferry.torch import offload, pager_of

FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
NAME = "layer.weight"


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def q4_k(folder):
    blocks = np.random.default_rng(0).integers(64, size=(3, 700, 9 * 144), dtype="u1")
    return write_gguf(folder / "m.gguf", {NAME: (gguf.GGMLQuantizationType.Q4_K, blocks)})


def fp8(folder):
    codes, scales, _ = block_fp8(torch.randn(3, 515, 1100))
    return write_model(folder, {NAME: codes, f"{NAME}_scale_inv": scales}, FP8)


def mxfp4(folder):
    blocks, scales = words(2, 1100, 70, 4).view(torch.uint8), words(2, 1100, 70).byte() % 8 + 120
    return write_model(folder, {f"{NAME}_blocks": blocks, f"{NAME}_scales": scales}, None)


def gptq(folder, desc_act=False):
    order = torch.randperm(4096) if desc_act else torch.arange(4096)
    tensors = {"qweight": words(384, 3008), "qzeros": words(32, 282), "g_idx": order.int() // 128}
    config = {"quant_method": "gptq", "bits": 3, "group_size": 128, "desc_act": desc_act}
    return write_model(folder, in_module(tensors | {"scales": torch.rand(32, 3008)}), config)


def reordered_gptq(folder):
    return gptq(folder, desc_act=True)


def awq(folder):
    tensors = {
        "qweight": words(4096, 300),
        "qzeros": words(32, 300),
        "scales": torch.rand(32, 2400),
    }
    config = {"quant_method": "awq", "bits": 4, "group_size": 128}
    return write_model(folder, in_module(tensors), config)


@pytest.fixture(scope="module", params=[q4_k, fp8, mxfp4, gptq, reordered_gptq, awq])
def model(request, tmp_path_factory):
    """A checkpoint whose one weight takes several tiles, and that weight."""
    torch.manual_seed(0)
    checkpoint = request.param(tmp_path_factory.mktemp("model"))
    return checkpoint, decoded(checkpoint)[NAME]


def any_slice(draw, axis, extent):
    if draw.random() < 0.2:
        index = draw.randrange(extent)
        return ferry.Slice(axis, index=index), index
    start, stop = sorted(draw.randrange(extent + 1) for _ in range(2))
    step = draw.choice([1, 1, 1, 3, 101, -1, -7])
    start, stop = (None, None) if draw.random() < 0.3 else (start, stop)[:: 1 if step > 0 else -1]
    return ferry.Slice(axis, start, stop, step), slice(start, stop, step)


def test_any_region_into_any_layout(model):
    checkpoint, whole = model
    draw = random.Random(0)
    for _ in range(15):
        cuts = [any_slice(draw, axis, extent) for axis, extent in enumerate(whole.shape)]
        region, key = zip(*cuts, strict=True)
        dtype = draw.choice([torch.float32, torch.bfloat16, torch.float64])
        expected = torch.tensor(whole.numpy()[key].copy()).to(dtype)
        order = draw.sample(range(expected.ndim), expected.ndim)
        around = torch.full([expected.shape[axis] + 2 for axis in order], 7, dtype=dtype)
        dst = around[(slice(1, -1),) * len(order)].permute(np.argsort(order).tolist())
        read = draw.choice(["auto", "direct", "mapped"])
        checkpoint.load_into({NAME: dst}, slices={NAME: region}, read=read, dequantize=True)
        assert_same_bits(dst, expected)
        dst.fill_(7)
        assert (around == 7).all()


def test_a_shard_reads_little_more_than_its_share(model):
    checkpoint, whole = model
    stored = sum(tensor.nbytes for tensor in checkpoint.tensors())
    before, calls = checkpoint.read_stats().buffered_bytes, []
    half = whole.shape[-2] // 2
    options = {"slices": {NAME: ferry.Slice(-2, half)}, "read": "buffered"}
    loaded = decoded(checkpoint, **options, progress=lambda *bytes: calls.append(bytes))
    assert_same_bits(loaded[NAME], whole[..., half:, :])
    assert calls[-1][0] == calls[-1][1] < 0.55 * stored
    if whole.shape[-2] != 2240:  # Those are MXFP4's short rows, whose gaps are not worth leaving.
        assert checkpoint.read_stats().buffered_bytes - before < 0.55 * stored


def test_the_pager_keeps_the_encoded_bytes_on_the_host(model):
    checkpoint, whole = model
    stored = sum(tensor.nbytes for tensor in checkpoint.tensors())
    pager = ferry.Pager("cpu", device_budget=whole.nbytes, host_budget=whole.nbytes)
    pager.add("whole", checkpoint, [NAME], dtype="f32", dequantize=True)
    pager.add_parts("part", checkpoint, [(NAME, NAME, ferry.Slice(-1, 5, 9))], dequantize=True)
    for round_number in range(3):
        for key, expected in [("whole", whole), ("part", whole[..., 5:9].bfloat16())]:
            with pager.acquire(key) as lease:
                assert_same_bits(torch.from_dlpack(lease.view()).clone(), expected)
        if round_number == 0:
            pager.synchronize()
            read = checkpoint.read_stats()
    assert pager.stats().evictions >= 5
    assert stored <= pager.stats().bytes_from_disk == pager.stats().host_bytes < 1.2 * stored
    assert checkpoint.read_stats() == read


def test_parts_in_different_shards_of_other_storage(tmp_path):
    codes, scales, expected = block_fp8(torch.randn(700, 900))
    storage = fsspec.filesystem("memory")
    shards = {"a.safetensors": {NAME: codes}, "b.safetensors": {f"{NAME}_scale_inv": scales}}
    index = {"weight_map": {name: shard for shard in shards for name in shards[shard]}}
    files = {shard: safetensors.torch.save(tensors) for shard, tensors in shards.items()}
    files["model.safetensors.index.json"] = json.dumps(index).encode()
    files["config.json"] = json.dumps({"text_config": {"quantization_config": FP8}}).encode()
    storage.pipe({f"{tmp_path}/{name}": contents for name, contents in files.items()})
    assert_same_bits(decoded(ferry.open(tmp_path, filesystem=storage))[NAME], expected)


def test_a_file_that_shrinks_fails_its_weight_in_the_pager_too(tmp_path):
    checkpoint = fp8(tmp_path)
    pager = ferry.Pager("cpu", host_budget="64MiB")
    pager.add("key", checkpoint, [NAME], dequantize=True)
    with (tmp_path / "model.safetensors").open("r+b") as file:
        file.truncate(1_000_000)
    for _ in range(2):
        with pytest.raises(ferry.IoError, match=NAME):
            pager.acquire("key")


def test_empty_weights(tmp_path):
    tensors = {
        NAME: torch.ones(0, 200).to(torch.float8_e4m3fn),
        f"{NAME}_scale_inv": torch.ones(0, 2),
    }
    assert decoded(write_model(tmp_path, tensors, FP8))[NAME].shape == (0, 200)


def test_gpt2_in_block_fp8_runs_under_a_budget_as_its_decoded_copy(tmp_path):
    original = transformers.GPT2LMHeadModel.from_pretrained(
        downloaded_folder("openai-community/gpt2")
    )
    prompt = torch.tensor([[464, 3139, 286, 4881, 318, 262, 1748, 286]])
    with torch.no_grad():
        unquantised = original(prompt).logits
    tensors = {}
    for name, weights in original.transformer.state_dict().items():
        tensors[name] = weights
        if weights.ndim == 2 and name.startswith("h."):
            tensors[name], tensors[f"{name}_scale_inv"], values = block_fp8(weights)
            weights.copy_(values)
    checkpoint = write_model(tmp_path, tensors, FP8)

    with torch.device("meta"):
        paged = transformers.GPT2LMHeadModel(original.config)
    with pytest.raises(ferry.InvalidArgumentError, match="dequantize=True"):
        offload(paged, checkpoint)
    offload(paged, checkpoint, device_budget="200MiB", host_budget="300MiB", dequantize=True)
    with torch.no_grad():
        expected = original(prompt).logits
        for _ in range(2):
            assert torch.equal(paged(prompt).logits, expected)
    assert not torch.equal(expected, unquantised)
    assert expected[0, -1].argmax() == unquantised[0, -1].argmax()
    assert pager_of(paged).stats().peak_device_bytes <= 200 << 20

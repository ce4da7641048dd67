"""GGUF's types, against ggml itself and the gguf package."""

import os
import struct
import subprocess
import sys

import gguf
import numpy as np
import pytest
import safetensors
import torch
from gguf import GGMLQuantizationType as Kind

import oracles
from harness import cannot_run
from models import downloaded
from quantised import assert_same_bits, decoded, ferry, finish_gguf, write_gguf

# The gguf package has the size of Q8_1 wrong, and ggml has no decoder for it.
QUANTISED = [kind for kind, (size, _) in gguf.GGML_QUANT_SIZES.items() if size > 1]
QUANTISED.remove(Kind.Q8_1)
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def with_ggml(monkeypatch):
    monkeypatch.setenv("FERRY_GGML_LIBRARY", str(oracles.ggml_library()))


def random_blocks(kind, *counts):
    """Any bytes are valid blocks, and many have scales that are subnormal or NaN. Whole blocks of
    two bytes repeated add scales of both zeros and both infinities."""
    size = oracles.ggml().ggml_type_size(kind)
    blocks = RANDOM.integers(256, size=(np.prod(counts), size), dtype="u1")
    for block, high in zip(blocks, [0x00, 0x80, 0x7C, 0xFC], strict=False):
        block[:] = np.resize(np.array([0, high], "u1"), size)
    return blocks.reshape(*counts[:-1], -1)


def one_tensor_of_id(path, type_id, extents, data):
    """A file that the gguf package cannot write, with a plain tensor after the one of that type."""
    padded = data + bytes(-len(data) % 32)
    header = b"GGUF" + struct.pack("<IQQ", 3, 2, 0)
    header += struct.pack("<Q1sI2QIQ", 1, b"q", 2, *extents[::-1], type_id, 0)
    header += struct.pack("<Q5sIQIQ", 5, b"plain", 1, 2, 0, len(padded))
    path.write_bytes(header + bytes(-len(header) % 32) + padded + struct.pack("<2f", 1, 2))
    return ferry.open(path)


@pytest.mark.parametrize("kind", QUANTISED, ids=lambda kind: kind.name)
def test_any_blocks_decode_as_ggml_decodes_them(tmp_path, kind):
    blocks = random_blocks(kind, 2, 41, 50)
    checkpoint = write_gguf(tmp_path / "m.gguf", {"q": (kind, blocks)})
    assert checkpoint.tensor("q").encoding == kind.name
    expected = torch.from_numpy(oracles.ggml_decodes(kind, blocks))
    assert_same_bits(decoded(checkpoint)["q"], expected)
    assert_same_bits(decoded(checkpoint, dtype=None)["q"], expected.bfloat16())
    assert_same_bits(decoded(checkpoint, dtype="f16")["q"], expected.half())


def test_the_types_that_ggml_does_not_decode_follow_their_definitions(tmp_path):
    scales = np.array([[0.5], [-3.0]], "f2")
    codes = RANDOM.integers(256, size=(2, 32), dtype="u1")
    assert oracles.ggml().ggml_type_size(Kind.Q8_1) == 36
    q8_1 = np.hstack([scales.view("u1"), scales.view("u1"), codes]).tobytes()
    weights = decoded(one_tensor_of_id(tmp_path / "a.gguf", 9, (2, 32), q8_1))["q"]
    assert_same_bits(weights, codes.view("i1") * scales.astype("f4"))

    q2_0 = np.hstack([scales.view("u1"), codes[:, :16]]).tobytes()
    levels = (codes[:, :16, None] >> np.array([0, 2, 4, 6]) & 3).reshape(2, 64) - 1
    weights = decoded(one_tensor_of_id(tmp_path / "b.gguf", 42, (2, 64), q2_0))["q"]
    assert_same_bits(weights, levels.astype("f4") * scales.astype("f4"))


def test_an_unknown_type_is_listed_and_the_other_tensors_load(tmp_path):
    checkpoint = one_tensor_of_id(tmp_path / "m.gguf", 77, (3, 64), bytes(range(50)))
    info = checkpoint.tensor("q")
    assert (info.dtype_name, info.encoding, info.shape) == ("type 77", "type 77", (3, 64))
    stored = decoded(checkpoint, dequantize=False)
    assert stored["q"].tolist() == [*range(50), *bytes(14)]
    assert decoded(checkpoint, names=["plain"])["plain"].tolist() == [1, 2]
    with pytest.raises(ferry.UnsupportedError, match=r'"q".*type 77'):
        decoded(checkpoint)
    with pytest.raises(ferry.UnsupportedError, match="cut a block"):
        checkpoint.load("cpu", slices={"q": ferry.Slice(0, 1)})


def test_the_types_that_need_tables_are_refused_by_name_without_ggml(tmp_path):
    write_gguf(tmp_path / "m.gguf", {"q": (Kind.IQ2_XS, random_blocks(Kind.IQ2_XS, 1, 1))})
    program = "import sys, tensorferry; tensorferry.open(sys.argv[1]).load('cpu', dequantize=True)"
    result = subprocess.run(
        [sys.executable, "-c", program, tmp_path],
        env=os.environ | {"FERRY_GGML_LIBRARY": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert 'cannot dequantize "q": IQ2_XS' in result.stderr
    assert "install llama.cpp" in result.stderr


def test_nvfp4_gets_the_global_scale_beside_it(tmp_path):
    blocks, scales = random_blocks(Kind.NVFP4, 3, 5, 2), np.array([0.3, 7, -1], "f4")
    tensors = {
        "up.weight": (Kind.NVFP4, blocks),
        "up.scale": (None, scales),
        "up.input_scale": (None, scales),
    }
    loaded = decoded(write_gguf(tmp_path / "m.gguf", tensors))
    assert list(loaded) == ["up.weight"]
    expected = oracles.ggml_decodes(Kind.NVFP4, blocks) * scales[:, None, None]
    assert_same_bits(loaded["up.weight"], expected)


@pytest.fixture(scope="module")
def gpt2():
    """Returns GPT-2's first block, as llama.cpp names it and lays it out."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, 1)
    with safetensors.safe_open(downloaded("openai-community/gpt2"), "numpy") as model:
        return {
            names.get_name(name, (".weight", ".bias")): model.get_tensor(name).T.copy()
            for name in model.keys()  # noqa: SIM118
            if name.startswith("h.0.") and name != "h.0.attn.bias"
        }


@pytest.mark.parametrize("kind", [Kind.Q4_0, Kind.Q5_1, Kind.Q8_0, Kind.TQ1_0, Kind.MXFP4])
def test_gpt2_as_the_gguf_package_quantises_it(tmp_path, gpt2, kind):
    blocks = gguf.quantize(gpt2["blk.0.attn_qkv.weight"], kind)
    checkpoint = write_gguf(tmp_path / "m.gguf", {"q": (kind, blocks)})
    assert_same_bits(decoded(checkpoint)["q"], gguf.dequantize(blocks, kind))


@pytest.mark.parametrize("recipe", ["Q4_K_M", "Q3_K_L"])
def test_gpt2_as_llama_cpp_quantises_it(tmp_path, gpt2, recipe):
    program = oracles.LLAMA / "bin/llama-quantize"
    if not program.exists():
        cannot_run("llama.cpp is not installed")
    writer = gguf.GGUFWriter(tmp_path / "f32.gguf", "gpt2")
    writer.add_block_count(1)
    writer.add_context_length(1024)
    writer.add_embedding_length(768)
    writer.add_feed_forward_length(3072)
    writer.add_head_count(12)
    writer.add_layer_norm_eps(1e-5)
    for name, weights in gpt2.items():
        writer.add_tensor(name, weights)
    finish_gguf(writer)
    path = tmp_path / "quantised.gguf"
    subprocess.run([program, tmp_path / "f32.gguf", path, recipe], check=True, capture_output=True)

    loaded, stored = decoded(ferry.open(path)), gguf.GGUFReader(path).tensors
    assert list(loaded) == [tensor.name for tensor in stored]
    assert len({tensor.tensor_type for tensor in stored}) >= 3
    for tensor in stored:
        assert_same_bits(
            loaded[tensor.name], gguf.dequantize(tensor.data, tensor.tensor_type).copy()
        )
        original = gpt2[tensor.name]
        assert np.linalg.norm(loaded[tensor.name].numpy() - original) < np.linalg.norm(original) / 4


def test_metadata_keeps_its_types(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "test")
    writer.add_int8("small", -5)
    writer.add_uint64("large", 2**63)
    writer.add_float32("limit", np.inf)
    writer.add_bool("flag", True)
    writer.add_string("digits", "12")
    writer.add_array("lists", [["a", "é"], [1.5]])
    finish_gguf(writer)
    checkpoint = ferry.open(tmp_path)
    expected = {"digits": "12", "flag": True, "general.architecture": "test", "large": 2**63}
    expected |= {"limit": np.inf, "lists": [["a", "é"], [1.5]], "small": -5}
    assert repr(checkpoint.typed_metadata) == repr(expected)
    assert checkpoint.metadata["limit"] == '"Infinity"'

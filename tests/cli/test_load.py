"""`ferry load` and `ferry inspect` against the safetensors package."""

import json
import struct

import pytest
import safetensors
import safetensors.torch
import torch

from harness import ferry, ferry_json
from models import as_safetensors_reads

# Every dtype of the format, with its width in bits.
DTYPES = {
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"], 8),
    **dict.fromkeys(["F8_E4M3FNUZ", "F8_E5M2FNUZ"], 8),
    **dict.fromkeys(["U16", "I16", "F16", "BF16"], 16),
    **dict.fromkeys(["U32", "I32", "F32"], 32),
    **dict.fromkeys(["U64", "I64", "F64", "C64"], 64),
    **{"F6_E2M3": 6, "F6_E3M2": 6, "F4": 4},
}


def check_load(path):
    expected = as_safetensors_reads(path)
    report = ferry_json("load", path, "--verify", "--device", "cpu")
    assert {tensor["name"]: tensor for tensor in report["tensors"]} == expected
    assert report["device"] == "cpu"
    assert report["bytes"] == sum(tensor["nbytes"] for tensor in expected.values())
    for tensor in report["tensors"]:
        del tensor["xxh3"]
    assert ferry_json("inspect", path)["tensors"] == report["tensors"]


@pytest.fixture
def model(tmp_path):
    generator = torch.Generator().manual_seed(0)
    tensors = {
        "large": torch.randn(1500, 1501, generator=generator),
        "half": torch.randn(3, 5, generator=generator).bfloat16(),
        "scalar": torch.tensor(7),
        "empty": torch.zeros(0, 4),
        'naïve "模型"\n\x1b[31m\x9b\u202e': torch.tensor([True, False, True]),
    }
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file(tensors, path, metadata={"format": "pt", "note": "a\x1bb"})
    return path


def test_a_file_from_safetensors_loads_exactly(model):
    check_load(model)
    assert ferry_json("inspect", model.parent)["metadata"] == {"format": "pt", "note": "a\x1bb"}
    assert "verified" in ferry("load", model.parent, "--verify").stdout


def test_every_dtype_loads_from_odd_offsets(tmp_path):
    header, end = {}, 0
    for name, bits in DTYPES.items():
        header[name] = {"dtype": name, "shape": [3, 4], "data_offsets": [end, end + 12 * bits // 8]}
        end += 12 * bits // 8
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    path = tmp_path / "all"
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(i % 251 for i in range(end)))
    check_load(path)


@pytest.mark.parametrize("mode", ["auto", "direct", "mapped", "buffered"])
def test_floats_are_cast_as_pytorch_casts_them_in_every_read_mode(model, mode):
    cast = {
        name: tensor.half() if tensor.is_floating_point() else tensor
        for name, tensor in safetensors.torch.load_file(model).items()
    }
    safetensors.torch.save_file(cast, model.parent / "cast")
    report = ferry_json("load", model, "--dtype", "float16", "--read", mode, "--verify")
    assert {t["name"]: t for t in report["tensors"]} == as_safetensors_reads(model.parent / "cast")
    read = report["read"]
    way = "buffered" if mode == "auto" or read["direct_fallbacks"] else mode
    assert read[f"{way}_bytes"] == ferry_json("inspect", model)["bytes"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_names_cannot_steer_a_terminal(model, flags):
    text = ferry("inspect", model, *flags).stdout
    assert not set(text) & {"\x1b", "\x9b", "\u202e"}
    assert "na" in text


def test_a_bad_file_gets_one_line_that_names_the_cause(model):
    whole = model.read_bytes()
    model.write_bytes(whole[:-1])
    result = ferry("load", model, "--json", status=1)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    for words in [str(model), "truncated", str(len(whole)), str(len(whole) - 1)]:
        assert words in result.stderr


def test_a_pytorch_file_is_read(tmp_path):
    for zipped in [True, False]:
        torch.save({"w": torch.ones(2)}, tmp_path / "w.bin", _use_new_zipfile_serialization=zipped)
        [tensor] = ferry_json("load", tmp_path, "--verify")["tensors"]
        assert (tensor["name"], tensor["dtype"], tensor["shape"]) == ("w", "F32", [2])

"""The summary, the filter and the order of `ferry inspect`."""

import json

import numpy as np
import safetensors.numpy

from harness import ferry, ferry_json


def listed(*arguments):
    return [tensor["name"] for tensor in ferry_json("inspect", *arguments)["tensors"]]


def test_layers_can_be_listed_in_their_order_and_filtered(tmp_path):
    names = [f"h.{layer}.{part}" for layer in range(30) for part in ("attn", "mlp")] + ["wte"]
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({name: np.ones((2, 5), "f4") for name in names}, path)
    assert listed(path) == sorted(names)
    assert listed(path, "--sort") == names
    assert listed(path, "--only", r"^h\.2\d\.mlp") == [f"h.2{digit}.mlp" for digit in range(10)]
    assert "30 tensors, 1.172 KiB, 300 parameters" in ferry("inspect", path, "--only", "mlp").stdout


def test_the_summary_counts_the_weights_that_packed_codes_stand_for(tmp_path):
    tensors = {
        "up.qweight": np.zeros((8, 32), "i4"),
        "up.qzeros": np.zeros((2, 4), "i4"),
        "up.scales": np.ones((2, 32), "f2"),
        "norm": np.ones(32, "f2"),
    }
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    config = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    report = ferry_json("inspect", tmp_path)
    assert report["parameters"] == 64 * 32 + 32
    assert report["summary"] == [
        {"dtype": "F16", "encoding": "", "tensors": 1, "bytes": 64},
        {"dtype": "F16", "encoding": "gptq", "tensors": 1, "bytes": 128},
        {"dtype": "I32", "encoding": "gptq", "tensors": 2, "bytes": 1056},
    ]
    assert ferry_json("inspect", tmp_path, "--only", "^up")["parameters"] == 64 * 32
    assert report["encoding_of"] == {name: "gptq" for name in tensors if name != "norm"}
    assert "I32 in gptq" in ferry("inspect", tmp_path).stdout

    config["quant_method"] = "unheard-of"
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    assert ferry_json("inspect", tmp_path)["parameters"] is None

"""Writes, in the current folder, a parser's first inputs and the shards that they name."""

import io
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

TENSORS = {
    "a": np.arange(6, dtype="f4").reshape(2, 3),
    "bé": np.arange(3, dtype="u1"),
    "empty": np.zeros((0, 4), "i8"),
    "scalar": np.array(1, "f2"),
}


def safetensors_files():
    return [safetensors.numpy.save(TENSORS, {"format": "pt"}), safetensors.numpy.save({})]


def indexes():
    shards = {name: f"{number}.safetensors" for number, name in enumerate(TENSORS)}
    for name, shard in shards.items():
        safetensors.numpy.save_file({name: TENSORS[name]}, shard)
    return [json.dumps({"metadata": {"total_size": [1.5, None]}, "weight_map": shards}).encode()]


def gguf_files():
    for split in [0, 1]:
        writer = gguf.GGUFWriter("model.gguf", "test", split_max_tensors=split)
        writer.add_array("lists", [["a"], ["b", "c"]])
        writer.add_float32("number", 0.5)
        writer.add_custom_alignment(32)
        writer.add_tensor("a", TENSORS["a"])
        writer.add_tensor("q", np.zeros((2, 34), "u1"), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return [Path(name).read_bytes() for name in ["model.gguf", "model-00001-of-00002.gguf"]]


def written(save: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def torch_files(is_zip: bool) -> list[bytes]:
    """The older format is bare pickles, so the fuzzer's changes reach the pickle parser best."""
    import torch  # Slow to import, and the other parsers do not need it.

    base = torch.arange(24.0).reshape(4, 6)
    views = [base.T[1:], torch.nn.Parameter(base[0]), base[0].expand(2, 6)]
    state = {"model": torch.nn.Linear(2, 1).state_dict(), 3: views, "step": 1.5, "set": {b"a"}}
    if is_zip:
        state["fp8"] = base.to(torch.float8_e4m3fn)
    save = partial(torch.save, state, _use_new_zipfile_serialization=is_zip)
    return [written(partial(save, pickle_protocol=protocol)) for protocol in (2, 4)]


ARRAYS = {"a": TENSORS["a"], "swapped": TENSORS["a"].astype(">i2", order="F")}


def numpy_archives() -> list[bytes]:
    return [written(partial(save, **ARRAYS)) for save in (np.savez, np.savez_compressed)]


def quantised_models() -> list[tuple[dict[str, object], bytes]]:
    """A config and a file for each family of schemes."""
    ones = np.ones
    group = {"weights": {"num_bits": 4, "group_size": 32, "symmetric": False}}
    sizes = {"bits": 4, "group_size": 32}
    terms = {"qzeros": ones((2, 1), "i4"), "scales": ones((2, 8), "f2")}
    packed = {"weight_packed": ones((8, 8), "i4"), "weight_shape": np.array([8, 64])}
    packed |= {"weight_scale": ones((8, 2), "f4"), "weight_zero_point": ones((1, 2), "i4")}
    models = [
        (
            {"quant_method": "gptq", "desc_act": True, "dynamic": {"+:a": {"bits": 8}}, **sizes},
            {"qweight": ones((8, 8), "i4"), "g_idx": ones(64, "i4"), **terms},
        ),
        ({"quant_method": "awq", **sizes}, {"qweight": ones((64, 1), "i4"), **terms}),
        ({"quant_method": "compressed-tensors", "config_groups": {"0": group}}, packed),
        (
            {"quant_method": "fp8", "weight_block_size": [2, 32]},
            {"weight": ones((3, 32), "i1"), "scale": ones((3, 2), "u1")},
        ),
        (
            {"quant_method": "mlx", **sizes},
            {
                "weight": ones((2, 4), "u4"),
                "scales": ones((2, 1), "f2"),
                "biases": ones((2, 1), "f2"),
            },
        ),
        (
            {"quant_method": "mxfp4"},
            {"up_blocks": ones((2, 3, 1, 16), "u1"), "up_scales": ones((2, 3, 1), "u1")},
        ),
    ]
    return [
        (
            {"quantization_config": config},
            safetensors.numpy.save({f"a.{k}": parts[k] for k in parts}),
        )
        for config, parts in models
    ]


def configs() -> list[bytes]:
    for number, (_, contents) in enumerate(quantised_models()):
        Path(f"{number}.safetensors").write_bytes(contents)
    return [json.dumps(config).encode() for config, _ in quantised_models()]


def configs_with_files() -> list[bytes]:
    return [json.dumps(config).encode() + b"\n" + file for config, file in quantised_models()]


SEEDS = {
    "safetensors": safetensors_files,
    "index": indexes,
    "gguf": gguf_files,
    "pytorch": partial(torch_files, True),
    "pickle": partial(torch_files, False),
    "npy": lambda: [written(partial(np.save, arr=array)) for array in ARRAYS.values()],
    "npz": numpy_archives,
    "config": configs,
    "schemes": configs_with_files,
    "size": lambda: [b"4096", b"512MiB", b"1.5 g", b"18446744073709551615"],
    "device": lambda: [b"cpu", b"CUDA:1", b" webgpu:0", b"metal"],
}

Path("corpus").mkdir(exist_ok=True)
for number, seed in enumerate(SEEDS[sys.argv[1]]()):
    Path(f"corpus/seed-{number}").write_bytes(seed)

"""Files that the gguf package writes."""

import json

import gguf
import numpy as np
import pytest
import xxhash

from harness import ferry, ferry_json


def write(path, tensors, configure=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    configure(writer)
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def as_gguf_reads(*paths):
    return [
        {
            "name": tensor.name,
            "dtype": tensor.tensor_type.name,
            "shape": tensor.shape.tolist()[::-1],
            "nbytes": tensor.n_bytes,
            "xxh3": xxhash.xxh3_64_hexdigest(tensor.data.tobytes()),
        }
        for path in paths
        for tensor in gguf.GGUFReader(path).tensors
    ]


def of_every_type():
    random = np.random.default_rng(0)
    return {
        f"blk.{kind.value}.{kind.name}": (
            kind,
            random.integers(256, size=(3, 2 * size), dtype="u1"),
        )
        for kind, (_, size) in gguf.GGML_QUANT_SIZES.items()
        if kind.name != "Q8_1"  # The package has its size wrong.
    }


@pytest.mark.parametrize("alignment", [32, 8, 4096])
def test_every_type_loads_as_the_package_reads_it(tmp_path, alignment):
    path = tmp_path / "no_extension"
    write(path, of_every_type(), lambda writer: writer.add_custom_alignment(alignment))
    assert ferry_json("load", path, "--verify")["tensors"] == as_gguf_reads(path)


def test_a_quantised_model_is_paged_and_its_floats_are_cast(tmp_path):
    weights = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    kinds = gguf.GGMLQuantizationType
    tensors = {
        f"blk.{number}.weight": (kind, gguf.quantize(weights, kind))
        for number, kind in enumerate([kinds.Q4_0, kinds.Q8_0, kinds.F32])
    }
    write(tmp_path / "model.gguf", tensors)
    expected = as_gguf_reads(tmp_path / "model.gguf")
    assert ferry_json("load", tmp_path, "--verify")["tensors"] == expected

    half = weights.astype(np.float16).tobytes()
    expected[2] |= {"dtype": "F16", "nbytes": len(half), "xxh3": xxhash.xxh3_64_hexdigest(half)}
    report = ferry_json("page", tmp_path, "--device-budget", "40k", "--dtype", "half", "--verify")
    assert report["tensors"] == expected


def test_any_part_of_a_split_model_leads_to_all(tmp_path):
    write(tmp_path / "model.gguf", of_every_type(), split_max_tensors=15)
    parts = sorted(tmp_path.iterdir())
    assert parts[1].name == "model-00002-of-00003.gguf"
    for path in [tmp_path, *parts]:
        assert ferry_json("load", path, "--verify")["tensors"] == as_gguf_reads(*parts)
    parts[2].unlink()
    assert parts[2].name in ferry("inspect", parts[0], status=1).stderr


def test_parts_that_are_padded_without_saying_so_are_refused(tmp_path):
    tensors = dict.fromkeys("ab", (None, np.ones(3, "f4")))
    write(tmp_path / "m.gguf", tensors, lambda w: w.add_custom_alignment(256), split_max_tensors=1)
    assert "alignment, 256" in ferry("load", tmp_path, status=1).stderr


def test_metadata_is_text_or_json(tmp_path):
    values = {"i8": -5, "u64": 2**63, "f32": 0.1, "bool": True, "list": [['a"\n', "é"], ["b"]]}

    def configure(writer):
        writer.add_int8("i8", values["i8"])
        writer.add_uint64("u64", values["u64"])
        writer.add_float32("f32", values["f32"])
        writer.add_bool("bool", values["bool"])
        writer.add_array("list", values["list"])

    write(tmp_path / "model.gguf", {}, configure)
    metadata = ferry_json("inspect", tmp_path)["metadata"]
    assert metadata.pop("general.architecture") == "test"
    assert {key: json.loads(value) for key, value in metadata.items()} == values


def test_the_other_byte_order_is_named(tmp_path):
    write(tmp_path / "model.gguf", {}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in ferry("inspect", tmp_path, status=1).stderr

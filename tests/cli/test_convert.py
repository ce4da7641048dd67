"""`ferry convert`, whose files are read back with the real safetensors package."""

import json
import os
import shutil
import signal
import struct
import subprocess
import time

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from harness import BUILD, ferry, ferry_json

MIB = 1 << 20


def weights():
    generator = torch.Generator().manual_seed(0)
    return {
        "rows": torch.randn(2500, 1001, generator=generator),
        "long_rows": torch.randn(2, 1, (1 << 21) + 3, generator=generator).half(),
        "steps": torch.arange(7),
        "scalar": torch.tensor(2.5, dtype=torch.float64),
        "empty": torch.zeros(0, 4),
        'naïve "模型"\n': torch.tensor([True, False]),
    }


def read_folder(folder):
    tensors = {}
    for path in folder.glob("*.safetensors"):
        tensors |= safetensors.torch.load_file(path)
    return tensors


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def write_model(folder, tensors, config=None):
    folder.mkdir()
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    if config is not None:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_zeros(path, shapes):
    """Writes a sparse checkpoint, which takes no room however large it is."""
    header, end = {}, 0
    for name, shape in shapes.items():
        size = 4 * int(np.prod(shape))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + end)


@pytest.fixture
def fp8_model(tmp_path):
    codes = torch.full((4, 6), 3.0).to(torch.float8_e4m3fn)
    tensors = {"up.weight": codes, "up.weight_scale": torch.tensor(0.5), "bias": torch.ones(4)}
    tensors["up.weight_activation_scale"] = torch.tensor(2.0)
    config = {"dtype": "float32", "quantization_config": {"quant_method": "fp8"}}
    return write_model(tmp_path / "fp8", tensors, config)


def test_a_pytorch_file_becomes_the_file_that_safetensors_would_write(tmp_path):
    tensors = weights()
    tensors |= {"transposed": tensors["rows"].T, "shared": tensors["rows"][3:9, ::2]}
    torch.save(tensors, tmp_path / "in.pt")
    report = ferry_json("convert", tmp_path / "in.pt", tmp_path / "out.safetensors")
    expected = safetensors.torch.save({k: v.contiguous().clone() for k, v in tensors.items()})
    assert (tmp_path / "out.safetensors").read_bytes() == expected
    assert report["files"] == [report["path"]] == [str(tmp_path / "out.safetensors")]
    assert report["tensors"] == ferry_json("inspect", report["path"])["tensors"]
    assert report["warnings"] == report["copied_files"] == []
    for cast in ([], ["--dtype", "bf16"]):
        ferry("load", tmp_path / "in.pt", "--verify", *cast)


def test_it_casts_filters_and_shards(tmp_path):
    source = write_model(tmp_path / "in", weights())
    out = tmp_path / "new" / "out"
    options = ["--dtype", "bf16", "--max-shard-size", "6MB", "--only", r"rows$|^s\w+"]
    assert "wrote 4 tensors" in ferry("convert", source, out, *options).stdout
    expected = {name: weights()[name].bfloat16() for name in ("rows", "long_rows", "scalar")}
    assert_same(read_folder(out), expected | {"steps": torch.arange(7)})
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert len(set(index["weight_map"].values())) == 2
    assert ferry_json("inspect", out)["file_of"] == index["weight_map"]
    assert index["weight_map"]["rows"] in ferry("inspect", out, "--only", "^rows").stdout
    assert "matches no tensor" in ferry("convert", source, out, "--only", "zz", status=1).stderr
    assert "no regular expression" in ferry("convert", source, out, "--only", "(", status=2).stderr


def test_a_models_small_files_come_along_with_the_config_brought_up_to_date(tmp_path):
    config = {
        "torch_dtype": "float32",
        "name": 'é "NaN"',
        "time_step_limit": [-float("inf"), float("inf")],
        "text_config": {"dtype": "float32", "eps": 1e-05},
        "encoder": {"model_type": "bert", "dtype": "float32"},
        "id2label": {"dtype": "a label"},
    }
    source = write_model(tmp_path / "in", {"w": torch.ones(3)}, config)
    small = {"tokenizer.json": b"{}", "empty.txt": b"", "1_Pooling/config.json": b"[1]"}
    others = ["pytorch_model.bin", "pytorch_model.bin.index.json", ".git/HEAD", "onnx/model.onnx"]
    for name, data in (small | dict.fromkeys([*others, "huge.txt"], b"x")).items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_bytes(data)
    os.truncate(source / "huge.txt", 65 * MIB)

    result = ferry("convert", source, tmp_path / "out", "--dtype", "f16")
    assert '"onnx/"' in result.stderr
    assert '"huge.txt"' in result.stderr
    written = contents(tmp_path / "out")
    config["torch_dtype"] = config["text_config"]["dtype"] = config["encoder"]["dtype"] = "float16"
    assert list(json.loads(written.pop("config.json")).items()) == list(config.items())
    del written["model.safetensors"]
    assert written == small
    with safetensors.safe_open(tmp_path / "out/model.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt"}

    ferry("convert", source, tmp_path / "same")
    assert (tmp_path / "same/config.json").read_bytes() == (source / "config.json").read_bytes()
    ferry("convert", source / "model.safetensors", tmp_path / "alone")
    assert list(contents(tmp_path / "alone")) == ["model.safetensors"]


def test_a_config_that_is_not_json_is_copied_as_it_is(tmp_path):
    source = write_model(tmp_path / "in", {"w": torch.ones(3)})
    (source / "config.json").write_text("{'dtype': 'float32'}")
    assert "up to date" in ferry("convert", source, tmp_path / "out", "--dtype", "f16").stderr
    assert (tmp_path / "out/config.json").read_text() == "{'dtype': 'float32'}"


def test_a_diffusers_model_keeps_its_name(tmp_path):
    (tmp_path / "unet").mkdir()
    torch.save(
        {"a": torch.ones(3), "b": torch.ones(3)}, tmp_path / "unet/diffusion_pytorch_model.bin"
    )
    for _ in range(2):
        report = ferry_json("convert", tmp_path / "unet", tmp_path / "out", "--max-shard-size", "1")
    assert report["path"] == str(tmp_path / "out/diffusion_pytorch_model.safetensors.index.json")


def test_dequantize_decodes_and_takes_the_quantiser_out_of_the_config(fp8_model, tmp_path):
    (fp8_model / "hf_quant_config.json").write_text("{}")
    out = tmp_path / "out"
    assert ferry("convert", fp8_model, out, "--dequantize", "--dtype", "f16").stderr == ""
    expected = {"up.weight": torch.full((4, 6), 1.5).half(), "bias": torch.ones(4).half()}
    assert_same(read_folder(out), expected)
    assert sorted(contents(out)) == ["config.json", "model.safetensors"]
    assert json.loads((out / "config.json").read_text()) == {"dtype": "float16"}


def test_a_cast_never_passes_codes_off_as_weights(fp8_model, tmp_path):
    assert "dequantize" in ferry("convert", fp8_model, tmp_path / "out", "--dtype", "bf16").stderr
    expected = read_folder(fp8_model) | {"bias": torch.ones(4).bfloat16()}
    assert_same(read_folder(tmp_path / "out"), expected)
    for command in (["load"], ["page", "--device-budget", "1MiB"]):
        assert "--dequantize" in ferry(*command, fp8_model, "--dtype", "bf16", "--verify").stderr
        result = ferry(*command, fp8_model, "--dequantize", "--verify", "--json")
        assert result.stderr == ""
        dtypes = {each["name"]: each["dtype"] for each in json.loads(result.stdout)["tensors"]}
        assert dtypes == {"up.weight": "BF16", "bias": "F32"}


@pytest.mark.parametrize("storage", [torch.uint8, torch.bfloat16])
def test_an_unknown_scheme_is_neither_cast_nor_decoded(tmp_path, storage):
    parts = {
        "up.weight": torch.ones(8, 1, dtype=storage),
        "up.weight.absmax": torch.tensor([1.001]),
        "up.weight.quant_map": torch.tensor([1.001]),
    }
    plain = {"up.bias": torch.ones(2), "norm.weight": torch.ones(2)}
    config = {"quantization_config": {"quant_method": "bitsandbytes"}}
    source = write_model(tmp_path / "in", parts | plain, config)
    ferry("convert", source, tmp_path / "out", "--dtype", "f16")
    assert_same(read_folder(tmp_path / "out"), parts | {k: v.half() for k, v in plain.items()})
    assert (
        "bitsandbytes" in ferry("convert", source, tmp_path / "x", "--dequantize", status=1).stderr
    )
    (source / "config.json").unlink()
    assert "absmax" in ferry("load", source, "--dequantize", status=1).stderr


def test_a_filter_never_parts_codes_from_their_scales(fp8_model, tmp_path):
    ferry("convert", fp8_model, tmp_path / "out", "--only", "weight$")
    assert sorted(read_folder(tmp_path / "out")) == [
        "up.weight",
        "up.weight_activation_scale",
        "up.weight_scale",
    ]


def test_weights_that_are_passed_over_are_named(tmp_path):
    source = write_model(tmp_path / "in", {"w": torch.ones(1)})
    torch.save({"w": torch.ones(1)}, source / "pytorch_model.bin")
    (source / "model.safetensors").rename(source / "value_head.safetensors")
    assert 'not "pytorch_model.bin"' in ferry("convert", source, tmp_path / "a").stderr
    (source / "value_head.safetensors").rename(source / "model.fp16.safetensors")
    shutil.copy(source / "model.fp16.safetensors", source / "model.safetensors")
    torch.save({"w": torch.ones(1)}, source / "colbert_linear.pt")
    assert ferry("convert", source, tmp_path / "b").stderr.endswith(': "colbert_linear.pt"\n')
    assert "already" in ferry("convert", source, source, "--variant", "fp16", status=1).stderr


def test_ggufs_blocks_are_decoded_or_refused(tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quantize(np.random.default_rng(0).normal(size=(2100, 1024)).astype("f4"), kind)
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "test")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    out = tmp_path / "out"
    assert "dequantize" in ferry("convert", writer.path, out, status=1).stderr
    assert not out.exists()
    ferry("convert", writer.path, out, "--dequantize", "--dtype", "f32")
    assert_same(read_folder(out), {"w": torch.from_numpy(gguf.dequantize(blocks, kind))})
    assert ferry_json("inspect", writer.path)["parameters"] == 2100 * 1024

    ferry("diff", writer.path, out, "--dequantize")
    assert "dtype Q8_0 and F32" in ferry("diff", writer.path, out, status=1).stdout
    changed = bytearray(writer.path.read_bytes())
    changed[-100] ^= 1
    (tmp_path / "changed.gguf").write_bytes(changed)
    found = ferry("diff", writer.path, tmp_path / "changed.gguf", status=1).stdout
    assert f"w: 1 of {blocks.size} bytes differs" in found


@pytest.mark.parametrize(
    ("dtype", "fits", "too_large"),
    [
        ("f16", 65519.0, 100_000.0),
        ("bf16", 3.39e38, 3.4e38),
        ("f32", 3.4028235e38, 1e39),
        ("float8_e4m3fn", 463.0, -500.0),
        ("float8_e5m2", 61439.0, 61440.0),
        ("float8_e4m3fnuz", 247.0, 249.0),
    ],
)
def test_an_overflow_is_named_by_every_command(tmp_path, dtype, fits, too_large):
    tensors = {
        "fine": torch.tensor([fits, torch.inf, torch.nan], dtype=torch.float64),
        "mask": torch.tensor([1, too_large], dtype=torch.float64),
    }
    source = write_model(tmp_path / "in", tensors)
    for arguments in (
        ["convert", source, tmp_path / "out"],
        ["load", source],
        ["page", source, "--device-budget", "1MiB"],
    ):
        (warning,) = ferry(*arguments, "--dtype", dtype).stderr.splitlines()
        assert 'tensor "mask" overflowed' in warning
        assert "1 of its values is" in warning


def test_no_output_replaces_an_input(tmp_path):
    source = write_model(tmp_path / "in", {"a": torch.ones(3), "b": torch.ones(3)})
    shards = tmp_path / "shards"
    ferry("convert", source, shards, "--max-shard-size", "1")
    (tmp_path / "link").symlink_to(source)
    before = contents(tmp_path)
    for given, destination in [
        (source, source),
        (source, tmp_path / "link/model.safetensors"),
        (shards, shards),
        (shards / "model-00001-of-00002.safetensors", shards),
    ]:
        assert "is being read" in ferry("convert", given, destination, status=1).stderr
    assert "only safetensors" in ferry("convert", source, tmp_path / "x.gguf", status=1).stderr
    assert "URL" in ferry("convert", source, "s3://bucket/model", status=1).stderr
    assert contents(tmp_path) == before


def test_beside_its_source_it_leaves_the_config_alone(tmp_path):
    torch.save({"w": torch.ones(3)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "config.json").write_text('{"dtype": "float32"}')
    assert "describes the source" in ferry("convert", tmp_path, tmp_path, "--dtype", "f16").stderr
    assert (tmp_path / "config.json").read_text() == '{"dtype": "float32"}'
    assert_same(read_folder(tmp_path), {"w": torch.ones(3).half()})


def test_a_failed_write_leaves_the_old_model_whole(tmp_path):
    source = write_model(tmp_path / "in", weights(), {"new": True})
    old = write_model(tmp_path / "old", {"w": torch.ones(3)}, {"new": False})
    before = contents(old)
    within_9_mib = ["bash", "-c", 'ulimit -f 9216; exec "$@"', "bash", BUILD / "ferry"]
    for destination in (old, tmp_path / "absent"):
        result = subprocess.run(
            [*within_9_mib, "convert", source, destination, "--max-shard-size", "9MB"],
            capture_output=True,
            check=False,
        )
        assert result.returncode == 1
        assert b"too large" in result.stderr
    assert contents(old) == before
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_the_old_model_whole(tmp_path, how):
    source = write_model(tmp_path / "in", {}, {"new": True})
    write_zeros(source / "model.safetensors", {"w": [1 << 30]})
    old = write_model(tmp_path / "old", {"w": torch.ones(3)}, {"new": False})
    before = contents(old)
    with subprocess.Popen([BUILD / "ferry", "convert", source, old]) as process:
        while process.poll() is None and not (old / ".model.safetensors.partial").exists():
            time.sleep(0.001)
        process.send_signal(how)
    assert process.returncode == -how
    visible = [name for name in os.listdir(old) if how == signal.SIGINT or name[0] != "."]  # noqa: PTH208
    assert {name: (old / name).read_bytes() for name in visible} == before

    ferry("convert", write_model(tmp_path / "next", {"w": torch.ones(1)}, {}), old)
    assert sorted(contents(old)) == ["config.json", "model.safetensors"]


def test_4_gib_take_under_256_mib(tmp_path):
    if BUILD.name != "build":
        pytest.skip("skipped: a sanitizer's own memory would be counted")
    write_zeros(tmp_path / "in.safetensors", {"one": [3 << 28], "two": [2, 8192, 16384]})
    try:
        report = ferry_json(
            "convert", tmp_path / "in.safetensors", tmp_path / "out", "--dtype", "f16"
        )
    finally:
        shutil.rmtree(tmp_path)
    assert report["bytes"] == 2048 * MIB
    assert report["peak_memory"] < 256 * MIB

"""The schemes of safetensors files, as their makers write and decode them."""

import json
import subprocess
import sys

import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.quant_scheme import PRESET_SCHEMES
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import oracles
from quantised import (
    assert_same_bits,
    block_fp8,
    decoded,
    ferry,
    in_module,
    with_odd_values,
    write_model,
)

E4M3 = torch.float8_e4m3fn
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def any_bytes(*shape, dtype=torch.uint8):
    return torch.randint(256, shape, dtype=torch.uint8).view(dtype)


def only_weight(checkpoint, encoding, name="layer.weight"):
    assert checkpoint.tensors()[-1].encoding == encoding
    [(found, weights)] = decoded(checkpoint).items()
    assert found == name
    for spelling, dtype in [("bf16", torch.bfloat16), ("f16", torch.float16)]:
        assert_same_bits(decoded(checkpoint, dtype=spelling)[name], weights.to(dtype))
    return weights


def compressed_config(form, *formats):
    groups = {str(i): {"weights": each.model_dump(mode="json")} for i, each in enumerate(formats)}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}


def compress(form, arguments, **tensors):
    """Returns what compressed-tensors stores, and a function that decompresses it."""
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    compressor = BaseCompressor.get_value_from_registry(form)
    stored = compressor.compress(tensors, scheme)
    return stored, lambda stored: compressor.decompress(stored, scheme)["weight"]


@pytest.mark.parametrize("shape", [(256, 384), (259, 131), (192, 300), (100, 700)])
@pytest.mark.parametrize("dtype", [E4M3, torch.float8_e5m2])
def test_block_fp8(tmp_path, shape, dtype):
    codes = any_bytes(*shape, dtype=dtype)
    scales = with_odd_values(torch.rand([-(-extent // 128) for extent in shape]))
    tensors = {"weight": codes, "weight_scale_inv": scales}
    checkpoint = write_model(tmp_path, in_module(tensors), FP8)
    blocks = QuantizationArgs(type="float", strategy="block", block_structure=[128, 128])
    assert_same_bits(only_weight(checkpoint, "fp8-block"), dequantize(codes, scales, args=blocks))


def test_each_expert_of_a_stack_has_ragged_blocks_of_its_own(tmp_path):
    codes, scales, expected = block_fp8(torch.randn(3, 200, 130))
    checkpoint = write_model(tmp_path, {"experts.up": codes, "experts.up_scale_inv": scales}, FP8)
    assert_same_bits(only_weight(checkpoint, "fp8-block", "experts.up"), expected)


@pytest.mark.parametrize("name", ["weight_scale_inv", "scale"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float8_e8m0fnu])
def test_scales_that_are_exponents(tmp_path, name, dtype):
    codes, exponents = any_bytes(256, 256, dtype=E4M3), torch.tensor([[0, 120], [254, 255]]).byte()
    tensors = {"weight": codes, name: exponents.view(dtype)}
    spread = exponents.view(torch.float8_e8m0fnu).float().kron(torch.ones(128, 128))
    checkpoint = write_model(tmp_path, in_module(tensors), FP8 | {"scale_fmt": "ue8m0"})
    assert_same_bits(decoded(checkpoint)["layer.weight"], codes.float() * spread)


@pytest.mark.parametrize(
    ("shape", "encoding", "config"),
    [
        ([], "fp8-tensor", {"quant_method": "fp8", "weight_block_size": None}),
        ([1], "fp8-tensor", None),
        ([33, 1], "fp8-channel", {"quant_method": "fbgemm_fp8"}),
        ([33], "fp8-channel", {"quant_method": "modelopt", "quant_algo": "FP8"}),
    ],
)
def test_tensor_and_channel_fp8(tmp_path, shape, encoding, config):
    codes, scales = any_bytes(33, 77, dtype=E4M3), with_odd_values(torch.rand(shape).bfloat16())
    tensors = {"weight": codes, "weight_scale": scales, "input_scale": torch.ones(1)}
    checkpoint = write_model(tmp_path, in_module(tensors), config)
    expected = codes.float() * scales.float().reshape(-1, 1)
    assert_same_bits(only_weight(checkpoint, encoding), expected)


@pytest.mark.parametrize(
    ("form", "encoding", "scales", "settings"),
    [
        ("float-quantized", "fp8-channel", (70, 1), {"type": "float", "strategy": "channel"}),
        ("float-quantized", "fp8-block", (70, 7), {"type": "float", "group_size": 32}),
        ("int-quantized", "int8", (70, 1), {"strategy": "channel"}),
        ("int-quantized", "int8", (70, 7), {"group_size": 32, "symmetric": False}),
        *[
            ("pack-quantized", "packed-int", scales, {"num_bits": bits, "symmetric": even} | cut)
            for bits in (2, 3, 4, 6, 8)
            for even in (True, False)
            for scales, cut in [((70, 7), {"group_size": 32}), ((70, 1), {"strategy": "channel"})]
        ],
    ],
)
def test_compressed_tensors(tmp_path, form, encoding, scales, settings):
    arguments = QuantizationArgs(**settings)
    zero_points = torch.randint(-2, 2, scales, dtype=torch.int8) * (not arguments.symmetric)
    stored, decompress = compress(
        form,
        arguments,
        weight=torch.randn(70, 224 if scales[1] > 1 else 229),
        weight_scale=(torch.rand(scales) + 1) * 2.0 ** (1 - arguments.num_bits),
        weight_zero_point=zero_points,
    )
    stored["weight_scale"] = with_odd_values(stored["weight_scale"])
    unused = QuantizationArgs(num_bits=5, group_size=16)
    checkpoint = write_model(
        tmp_path, in_module(stored), compressed_config(form, unused, arguments)
    )
    assert_same_bits(only_weight(checkpoint, encoding), decompress(stored))


def test_compressed_tensors_with_columns_in_any_group(tmp_path):
    arguments = QuantizationArgs(num_bits=4, group_size=32)
    stored, decompress = compress(
        "pack-quantized", arguments, weight=torch.randn(9, 128) * 3, weight_scale=torch.ones(9, 4)
    )
    groups, scales = (torch.randperm(128) // 32).int(), torch.rand(9, 4)
    tensors = stored | {"weight_g_idx": groups, "weight_scale": scales}
    config = compressed_config("pack-quantized", arguments)
    checkpoint = write_model(tmp_path, in_module(tensors), config)
    assert_same_bits(decoded(checkpoint)["layer.weight"], decompress(stored) * scales[:, groups])


@pytest.mark.parametrize("encoding", ["nvfp4", "mxfp4"])
def test_compressed_tensors_of_4_bit_floats(tmp_path, encoding):
    arguments = PRESET_SCHEMES[encoding.upper() + "A16"]["weights"]
    scales = (torch.rand(13, 96 // arguments.group_size) + 0.1).to(E4M3).float()
    whole = {"weight_global_scale": torch.tensor([0.37])} if encoding == "nvfp4" else {}
    form = f"{encoding}-pack-quantized"
    stored, decompress = compress(
        form, arguments, weight=torch.randn(13, 96) * 3, weight_scale=scales, **whole
    )
    checkpoint = write_model(tmp_path, in_module(stored), compressed_config(form, arguments))
    assert_same_bits(only_weight(checkpoint, encoding).bfloat16(), decompress(stored))


def test_model_optimizer_nvfp4(tmp_path):
    package = "modelopt.torch.quantization"
    unused = tuple(
        f"{package}.{name}" for name in ("backends.utils", "utils", "utils.numeric_utils")
    )
    module = oracles.one_module(f"{package}.qtensor.nvfp4_tensor", unused)
    codes, scales, whole = any_bytes(20, 48), any_bytes(20, 6, dtype=E4M3), torch.tensor(0.37)
    expected = module.NVFP4QTensor(torch.Size([20, 96]), torch.float32, codes).dequantize(
        scale=scales, double_scale=whole, block_sizes={-1: 16}
    )
    tensors = in_module({"weight": codes, "weight_scale": scales, "weight_scale_2": whole})
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    weights = only_weight(write_model(tmp_path, tensors, None), "nvfp4")
    assert_same_bits(weights + 0.0, expected + 0.0)  # It has no negative zero among its codes.


def test_mxfp4_experts(tmp_path):
    blocks, scales = any_bytes(3, 50, 5, 16), any_bytes(3, 50, 5).clamp(max=254)
    scales[0, 0, :2] = torch.tensor([0, 254])
    tensors = {"mlp.up_blocks": blocks, "mlp.up_scales": scales}
    checkpoint = write_model(tmp_path, tensors, {"quant_method": "mxfp4"})
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    assert_same_bits(only_weight(checkpoint, "mxfp4", "mlp.up"), expected)
    original = write_model(tmp_path / "original", {"w.blocks": blocks, "w.scales": scales}, None)
    assert_same_bits(only_weight(original, "mxfp4", "w"), expected.mT.contiguous())


@pytest.mark.parametrize("dtype", [E4M3, torch.int8])
def test_quantos_codes_are_not_taken_for_weights(tmp_path, dtype):
    tensors = {"weight._data": any_bytes(4, 8, dtype=dtype), "weight._scale": torch.rand(4, 1)}
    with pytest.raises(ferry.UnsupportedError, match=r"weight\._data.*weight\._scale"):
        decoded(write_model(tmp_path, in_module(tensors), None))


def test_experts_that_are_scaled_by_column_are_not_scaled_by_row(tmp_path):
    tensors = {"down_proj": any_bytes(2, 4, 4, dtype=E4M3), "down_proj_scale": torch.rand(2, 4, 1)}
    with pytest.raises(ferry.UnsupportedError, match="by column"):
        decoded(write_model(tmp_path, tensors, {"quant_method": "fbgemm_fp8"}))


@pytest.mark.filterwarnings("error")
def test_a_conversion_that_leaves_a_needed_config_behind_says_so(tmp_path):
    codes, scales, _ = block_fp8(torch.randn(200, 130))
    source = write_model(tmp_path / "source", {"w": codes, "w_scale_inv": scales}, FP8)
    ferry.convert(source, tmp_path / "whole")
    ferry.convert(source, tmp_path / "decoded.safetensors", dequantize=True)
    with pytest.warns(UserWarning, match='"w" cannot be decoded without'):
        ferry.convert(source, tmp_path / "alone.safetensors")


def test_4_bit_floats_in_an_fp8_model(tmp_path):
    blocks, scales = any_bytes(1, 9, 3, 16), any_bytes(1, 9, 3).clamp(max=254)
    tensors = {"weight": blocks.view(torch.int8).view(9, 48), "scale": scales[0]}
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)[0].T
    checkpoint = write_model(tmp_path, in_module(tensors), FP8)
    assert_same_bits(only_weight(checkpoint, "mxfp4"), expected)


def linear_on_a_grid(bits, group_of):
    """A layer whose weights are exactly some codes', with their scales and zero points."""
    groups, linear = int(group_of.max()) + 1, torch.nn.Linear(len(group_of), 96, bias=False)
    scales = (torch.rand(96, groups) + 0.5).half().float()
    zero_points = torch.randint(1, 2**bits, (96, groups)).float()
    codes = torch.randint(2**bits, linear.weight.shape)
    linear.weight.data = (codes - zero_points[:, group_of]) * scales[:, group_of]
    return linear, scales, zero_points


def gptq_layer(bits, group_size, desc_act):
    module = oracles.one_module("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    order = torch.randperm(160) if desc_act else torch.arange(160)
    group_of = (order // (160 if group_size < 0 else group_size)).int()
    layer = module.QuantLinear(bits, group_size, 160, 96, bias=False)
    layer.pack(*linear_on_a_grid(bits, group_of), group_of)
    config = {"quant_method": "gptq", "bits": bits, "group_size": group_size, "desc_act": desc_act}
    return layer, config


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize(("group_size", "desc_act"), [(32, False), (64, True), (-1, False)])
def test_gptq(tmp_path, bits, group_size, desc_act):
    layer, config = gptq_layer(bits, group_size, desc_act)
    tensors = layer.state_dict() | {"scales": layer.scales.half()}
    checkpoint = write_model(tmp_path, in_module(tensors), config)
    assert_same_bits(only_weight(checkpoint, "gptq") + 0.0, layer(torch.eye(160)).T)


def test_gptq_zero_points_of_either_version(tmp_path):
    """A zero point of 0 borrows from its neighbour when the first version takes one off."""
    layer, config = gptq_layer(4, 32, False)
    zero_points = any_bytes(5, 48, dtype=torch.int32)
    first = in_module(layer.state_dict() | {"qzeros": zero_points - 0x11111111})
    second = in_module(layer.state_dict() | {"qzeros": zero_points})
    weights = decoded(write_model(tmp_path / "1", first, config))["layer.weight"]
    newer = write_model(tmp_path / "2", second, config | {"checkpoint_format": "gptq_v2"})
    assert_same_bits(decoded(newer)["layer.weight"], weights)
    codes, zero = layer.qweight[0, ::8] & 15, zero_points[0] & 15
    assert_same_bits(weights[::8, 0], (codes - zero) * layer.scales[0, ::8])


def test_gptq_as_its_older_releases_saved_it(tmp_path):
    layer, config = gptq_layer(4, 32, True)
    tensors = layer.state_dict() | {"qweight": layer.qweight.T.contiguous().T}
    torch.save(in_module(tensors), tmp_path / "gptq_model-4bit-32g.bin")
    del config["quant_method"]
    (tmp_path / "quantize_config.json").write_text(json.dumps(config))
    assert_same_bits(decoded(ferry.open(tmp_path))["layer.weight"] + 0.0, layer(torch.eye(160)).T)


def test_awq(tmp_path):
    module = oracles.one_module(
        "awq.modules.linear.gemm", ("accelerate", "awq.modules.triton.gemm")
    )
    linear, scales, zero_points = linear_on_a_grid(4, torch.arange(192) // 64)
    layer = module.WQLinear_GEMM.from_linear(linear, 4, 64, False, scales.T, zero_points.T)
    layer.scales = with_odd_values(layer.scales)
    config = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}
    checkpoint = write_model(tmp_path, in_module(layer.state_dict()), config)
    expected = module.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 64)
    assert_same_bits(only_weight(checkpoint, "awq"), expected.T)


@pytest.mark.parametrize(
    ("mode", "bits", "group_size"),
    [
        *[("affine", bits, 32 << bits % 3) for bits in (2, 3, 4, 5, 6, 8)],
        *[("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)],
    ],
)
def test_mlx(tmp_path, mode, bits, group_size):
    mx = pytest.importorskip("mlx.core")
    settings = {"mode": mode, "bits": bits, "group_size": group_size}
    parts = mx.quantize(mx.array(torch.randn(2, 9, 256).half().numpy()), **settings)
    names = ["layer.weight", "layer.scales", "layer.biases"]
    mx.save_safetensors(str(tmp_path / "model.safetensors"), dict(zip(names, parts, strict=False)))
    config = {"quantization": {"bits": 4, "group_size": 64, "other": False, "layer": settings}}
    (tmp_path / "config.json").write_text(json.dumps(config))

    # MLX rounds to its scales' dtype after each step.
    wide = [part.astype(mx.float32) if part.dtype == mx.float16 else part for part in parts]
    expected = torch.tensor(mx.dequantize(*wide, **settings, dtype=mx.float32).tolist())
    [weights] = decoded(ferry.open(tmp_path)).values()
    assert_same_bits(weights, expected)


CODES, WORDS = torch.ones(256, 256).to(E4M3), torch.zeros(32, 256, dtype=torch.int32)
BLOCKS = {"weight": CODES, "weight_scale_inv": torch.ones(2, 2)}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
QWEIGHT = {"qweight": WORDS, "qzeros": WORDS[:2, :32].clone(), "scales": torch.ones(2, 256)}
TWO_SIZES = [QuantizationArgs(type="float", group_size=size) for size in (128, 192)]


@pytest.mark.parametrize(
    ("tensors", "config", "words"),
    [
        (BLOCKS, None, "no config.json beside it gives a block size"),
        (BLOCKS, FP8 | {"weight_block_size": [64, 64]}, r"no format .* \(F32\[2, 2\]\)"),
        (BLOCKS, FP8 | {"weight_block_size": [0, 64]}, "config.json: weight_block_size must"),
        (BLOCKS, {"quant_method": "bitsandbytes"}, '"bitsandbytes"'),
        (BLOCKS | {"pre_quant_scale": torch.ones(256)}, FP8, "layer.pre_quant_scale"),
        ({"weight": CODES}, FP8, "has no scales"),
        ({"weight": CODES, "scale_weight": torch.ones(1)}, None, "layer.scale_weight"),
        ({"weight": CODES.byte(), "weight.absmax": torch.ones(4)}, None, "layer.weight.absmax"),
        (
            {"weight": CODES, "weight_scale": torch.ones(256, 2)},
            compressed_config("float-quantized", *TWO_SIZES),
            "ambiguous",
        ),
        (BLOCKS, compressed_config("marlin-24"), '"marlin-24"'),
        (BLOCKS, compressed_config("dense") | {"transform_config": {"a": 1}}, "rotates"),
        (QWEIGHT, None, "no config.json"),
        (QWEIGHT, FP8, 'not how the quant_method "fp8"'),
        (QWEIGHT, GPTQ | {"checkpoint_format": "marlin"}, '"marlin"'),
        (QWEIGHT, GPTQ | {"bits": 8}, "no format in the config suits"),
        (QWEIGHT, GPTQ | {"desc_act": True}, '"layer.g_idx" is missing'),
        (QWEIGHT, GPTQ | {"quant_method": "awq", "version": "gemv"}, '"gemv"'),
        (QWEIGHT, GPTQ | {"quant_method": "awq"}, r'"layer.scales" .* should be F32\[1, 2048\]'),
        (QWEIGHT | {"g_idx": WORDS[0] + 2}, GPTQ | {"desc_act": True}, "group 2, but there are 2"),
        (QWEIGHT | {"g_idx": WORDS[0] + 1}, GPTQ, "has no desc_act"),
        (QWEIGHT | {"weight": torch.ones(1)}, GPTQ, "another tensor has the name"),
        ({"qweight": WORDS, "qzeros": WORDS + 0}, GPTQ, '"layer.scales" is missing'),
    ],
)
def test_nothing_is_guessed(tmp_path, tensors, config, words):
    checkpoint = write_model(tmp_path, in_module(tensors), config)
    with pytest.raises(ferry.Error, match=words):
        decoded(checkpoint)
    assert checkpoint.load("cpu").keys() == in_module(tensors).keys()


def test_narrow_tensors_with_no_sign_of_scales_are_plain(tmp_path):
    tensors = {"a.weight": CODES, "b.weight": CODES.byte(), "norm.scale": torch.ones(3)}
    loaded = decoded(write_model(tmp_path, tensors, None, limit=float("inf")), dtype=None)
    assert {name: each.dtype for name, each in loaded.items()} == {
        name: each.dtype for name, each in tensors.items()
    }


def test_parts_are_not_in_the_result(tmp_path):
    tensors = in_module(QWEIGHT | {"bias": torch.ones(256)})
    checkpoint = write_model(tmp_path, tensors, GPTQ)
    listed = {
        t.name: (t.dtype_name, t.shape, t.nbytes) for t in checkpoint.tensors(dequantize=True)
    }
    assert listed == {
        "layer.bias": ("F32", (256,), 1024),
        "layer.weight": ("BF16", (256, 256), 131072),
    }
    for name in ["layer.scales", "layer.qweight"]:
        with pytest.raises(ferry.InvalidArgumentError, match="dequantize leaves it out"):
            decoded(checkpoint, names=[name])


def test_casts_and_decoding_keep_subnormals_in_a_program_that_flushes_them():
    program = """
import torch, tensorferry as ferry
tiny, cast = torch.full((1 << 22,), 1e-40, dtype=torch.float64), torch.zeros(1 << 22)
bits = tiny[0].float().view(torch.int32)
stored = {"w": torch.ones(64, 64).to(torch.float8_e4m3fn), "w_scale": tiny[0].float()}
torch.set_flush_denormal(True)  # The library's workers start after this.
for count in 8, *[len(tiny)] * 10:
    ferry.copy(cast[:count], tiny[:count])
    assert (cast[:count].view(torch.int32) == bits).all()
decoded = ferry.open(memoryview(ferry.serialize(stored))).load("cpu", "f32", dequantize=True)
assert (torch.from_dlpack(decoded["w"]).view(torch.int32) == bits).all()
assert tiny[0].float().view(torch.int32) == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)

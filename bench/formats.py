"""Quantised weights to bf16, and PyTorch's files: from a cached file into new memory."""

import ctypes
import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import safetensors.torch
import torch

import tensorferry as ferry
from bench import loads, native
from bench.measure import OURS, Outcome, Row, WrongBytesError, take_turns

SIDE, LAYERS, GROUP = 4096, 4, 128
Tensors = dict[str, torch.Tensor]
Loader = Callable[[], Tensors]


def _ours(path: Path) -> Tensors:
    arrays = ferry.open(path).load("cpu", dequantize=True)
    return {name: torch.from_dlpack(arrays.pop(name).into_buffer()) for name in list(arrays)}


def _compete(loaders: Mapping[str, Loader], turns: int, aside: str = "") -> Outcome:
    """`aside` names a contender whose time is given in a note."""
    expected = loaders[OURS]()
    for name, load in loaders.items():
        loaded = load()
        if loaded.keys() != expected.keys() or not all(
            torch.equal(loaded[key], expected[key]) for key in expected
        ):
            raise WrongBytesError(name)
    del expected, loaded

    def seconds(load: Loader, repeats: int) -> float:
        ferry.trim("cpu")  # Or else our pool would spare us the page faults that the peers take.
        time.sleep(0.03)  # The previous contender's threads spin for a while.
        started = time.perf_counter()
        kept = [load() for _ in range(repeats)]
        elapsed = time.perf_counter() - started
        del kept  # Freeing the tensors is not timed.
        return elapsed

    timers = {name: partial(seconds, load) for name, load in loaders.items()}
    timings = take_turns(timers, turns, before_each=lambda: None)
    other = timings.pop(aside, None)
    outcome = Outcome.of(timings)
    if other:
        ratio = other.seconds / outcome.ours.seconds
        outcome.notes.append(f"{aside}: {other.seconds * 1e3:.0f} ms, {ratio:.1f} times ours.")
    return outcome


def _huge_pages(dtype: torch.dtype) -> torch.Tensor:
    """NumPy asks for huge pages, and PyTorch does not."""
    return torch.from_numpy(np.empty((SIDE, SIDE * dtype.itemsize), "u1")).view(dtype)


def _with_ggml(ggml: ctypes.CDLL, path: Path, own_cast: bool) -> Tensors:
    """Decodes to f32 with ggml. Then ggml casts a few rows at a time, or PyTorch casts them all."""
    threads, strip = torch.get_num_threads(), 32
    scratch = _huge_pages(torch.float32)

    def decode(stored: gguf.ReaderTensor, result: torch.Tensor, thread: int) -> None:
        name = ggml.ggml_type_name(int(stored.tensor_type)).decode()
        decode_rows, count = getattr(ggml, f"dequantize_row_{name}"), ctypes.c_int64(strip * SIDE)
        for row in range(
            thread * SIDE // threads // strip * strip,
            (thread + 1) * SIDE // threads // strip * strip,
            strip,
        ):
            floats = ctypes.c_void_p(scratch[thread * strip if own_cast else row].data_ptr())
            decode_rows(stored.data[row].ctypes, floats, count)
            if own_cast:
                ggml.ggml_fp32_to_bf16_row(floats, ctypes.c_void_p(result[row].data_ptr()), count)

    loaded = {}
    with ThreadPoolExecutor(threads) as pool:
        for stored in gguf.GGUFReader(path).tensors:
            result = loaded[stored.name] = _huge_pages(torch.bfloat16)
            list(pool.map(partial(decode, stored, result), range(threads)))
            if not own_cast:
                result.copy_(scratch)
    return loaded


def _with_gguf_package(path: Path) -> Tensors:
    return {
        stored.name: torch.from_numpy(gguf.dequantize(stored.data, stored.tensor_type)).bfloat16()
        for stored in gguf.GGUFReader(path).tensors
    }


def _gguf(kind: gguf.GGMLQuantizationType, turns: int) -> Outcome:
    ggml = ctypes.CDLL(str(_ggml_library()))
    ggml.ggml_type_name.restype = ctypes.c_char_p
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    weights = np.random.default_rng(0).standard_normal((256, SIDE), "f4")
    blocks = np.empty((len(weights), SIDE // elements * size), "u1")
    extents = map(ctypes.c_int64, (0, *weights.shape))
    ggml.ggml_quantize_chunk(int(kind), weights.ctypes, blocks.ctypes, *extents, None)
    with loads.scratch() as folder:
        path = folder / "model.gguf"
        writer = gguf.GGUFWriter(path, "bench")
        for layer in range(LAYERS):
            writer.add_tensor(str(layer), np.tile(blocks, (SIDE // len(blocks), 1)), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        aside = f"The gguf package on {kind.name}"
        loaders: dict[str, Loader] = {
            OURS: partial(_ours, path),
            "ggml": partial(_with_ggml, ggml, path, True),
            "ggml, torch": partial(_with_ggml, ggml, path, False),
            aside: partial(_with_gguf_package, path),
        }
        return _compete(loaders, turns, aside)


def _ggml_library() -> Path | None:
    return next(native.build_folder().parent.glob("llama/lib/libggml-base.[sd][oy]*"), None)


def _words(*shape: int) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def _nibbles(words: torch.Tensor) -> torch.Tensor:
    """The eight 4-bit values of each word, the lowest first, along a new last axis."""
    pairs = words.unsqueeze(-1).view(torch.uint8)
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


def _fp8_parts() -> Tensors:
    codes = (torch.randn(SIDE, SIDE) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale_inv": torch.rand(SIDE // GROUP, SIDE // GROUP)}


def _fp8(weight: torch.Tensor, weight_scale_inv: torch.Tensor) -> torch.Tensor:
    blocks = weight.view(-1, GROUP, SIDE // GROUP, GROUP).float()
    return blocks.mul_(weight_scale_inv[:, None, :, None]).bfloat16().view(SIDE, SIDE)


def _mxfp4_parts() -> Tensors:
    scales = torch.randint(115, 125, (1, SIDE, SIDE // 32), dtype=torch.uint8)
    return {"weight_blocks": _words(*scales.shape, 4).view(torch.uint8), "weight_scales": scales}


def _mxfp4(weight_blocks: torch.Tensor, weight_scales: torch.Tensor) -> torch.Tensor:
    """Every product is exact in bf16. One lookup gives both of a byte's values."""
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.bfloat16)
    values = torch.cat([values, -values])
    pairs = torch.cartesian_prod(values, values).flip(1).contiguous().view(torch.int32).flatten()
    levels = pairs.index_select(0, weight_blocks.flatten().int()).view(torch.bfloat16)
    scales = weight_scales.view(torch.float8_e8m0fnu).bfloat16().view(-1, 1)
    return levels.view(-1, 32).mul_(scales).view(SIDE, SIDE).T.contiguous()[None]


def _integer_parts(*shape: int) -> Tensors:
    scales = torch.rand(SIDE // GROUP, SIDE).half()
    zeros = _words(SIDE // GROUP, SIDE // 8) & 0x77777777
    return {"qweight": _words(*shape), "qzeros": zeros, "scales": scales}


def _gptq_parts() -> Tensors:
    return _integer_parts(SIDE // 8, SIDE) | {"g_idx": torch.arange(SIDE).int() // GROUP}


def _gptq(
    qweight: torch.Tensor, qzeros: torch.Tensor, scales: torch.Tensor, **_: object
) -> torch.Tensor:
    codes = _nibbles(qweight.T.contiguous()).view(SIDE, -1, GROUP).float()
    zeros = (_nibbles(qzeros).flatten(1) + 1).T.float()
    return codes.sub_(zeros[..., None]).mul_(scales.T.float()[..., None]).bfloat16().flatten(1)


def _awq(qweight: torch.Tensor, qzeros: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    def in_order(words: torch.Tensor) -> torch.Tensor:
        return _nibbles(words).unflatten(-1, (2, 4)).transpose(-1, -2).flatten(1)

    codes = in_order(qweight).view(-1, GROUP, SIDE).float()
    weights = codes.sub_(in_order(qzeros).float()[:, None]).mul_(scales.float()[:, None])
    return weights.bfloat16().view(SIDE, SIDE).T.contiguous()


def _scheme(
    config: Mapping[str, object],
    make_parts: Callable[[], Tensors],
    formula: Callable[..., torch.Tensor],
    turns: int,
) -> Outcome:
    def with_pytorch(path: Path) -> Tensors:
        stored = safetensors.torch.load_file(path)
        return {
            f"{layer}.weight": formula(**{name: stored[f"{layer}.{name}"] for name in parts})
            for layer in range(LAYERS)
        }

    parts = make_parts()
    with loads.scratch() as folder:
        path = folder / "model.safetensors"
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
        ferry.save(path, {f"{i}.{name}": parts[name] for i in range(LAYERS) for name in parts})
        return _compete({OURS: partial(_ours, path), "PyTorch": partial(with_pytorch, path)}, turns)


def _pytorch_file(turns: int) -> Outcome:
    tensors = {str(number): torch.randn(1024, 1024) for number in range(128)}
    with loads.scratch() as folder:
        torch.save(tensors, folder / "model.pt")
        safetensors.torch.save_file(tensors, folder / "model.safetensors")
        aside = "Our load of the same tensors from safetensors"
        loaders: dict[str, Loader] = {
            OURS: partial(_ours, folder / "model.pt"),
            "PyTorch": partial(torch.load, folder / "model.pt"),
            aside: partial(_ours, folder / "model.safetensors"),
        }
        return _compete(loaders, turns, aside)


def rows() -> list[Row]:
    """The rows of GGUF's types are left out where llama.cpp is not installed."""
    row = partial(Row, "formats")
    kinds = ["Q4_K", "Q6_K", "Q8_0"] if _ggml_library() else []
    fp8 = {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}
    integers = {"bits": 4, "group_size": GROUP}
    schemes = {
        "block fp8": partial(_scheme, fp8, _fp8_parts, _fp8),
        "MXFP4": partial(_scheme, {"quant_method": "mxfp4"}, _mxfp4_parts, _mxfp4),
        "GPTQ": partial(_scheme, {"quant_method": "gptq", **integers}, _gptq_parts, _gptq),
        "AWQ": partial(
            _scheme,
            {"quant_method": "awq", **integers},
            partial(_integer_parts, SIDE, SIDE // 8),
            _awq,
        ),
    }
    return [
        *(
            row(f"Load 64 Mi, {kind} to bf16", 1.2, partial(_gguf, gguf.GGMLQuantizationType[kind]))
            for kind in kinds
        ),
        *(row(f"Load 64 Mi, {name} to bf16", 8, run) for name, run in schemes.items()),
        row("Load 512 MiB from a .pt file", 1.5, _pytorch_file),
    ]

"""`tensorferry.safetensors` beside the real package."""

import importlib
import inspect
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
import safetensors as real
import safetensors.numpy as real_numpy
import safetensors.torch as real_torch
import torch

import tensorferry as ferry
import tensorferry.safetensors as ours
import tensorferry.safetensors.numpy as our_numpy
import tensorferry.safetensors.torch as our_torch
from tensorferry.safetensors._dtypes import FORMAT_NAMES

MIB = 1 << 20
NUMPY_DTYPES = [name for name in FORMAT_NAMES if hasattr(np, name)]
WAYS = [("pt", "mmap"), ("pt", "pread"), ("np", "mmap"), ("np", "pread")]


def generated(seed, dtypes=tuple(FORMAT_NAMES), count=40):
    choose, bits = random.Random(seed), torch.Generator().manual_seed(seed)
    tensors = {}
    for i in range(count):
        dtype = getattr(torch, choose.choice(dtypes))
        least_rank = int(dtype is torch.float4_e2m1fn_x2)
        shape = [choose.choice([0, 1, 2, 3, 5, 7, 7]) for _ in range(choose.randint(least_rank, 3))]
        if i % 10 == 0:
            shape = [MIB // 1000 + choose.randint(1, 9), 1000]
        size = torch.Size(shape).numel() * dtype.itemsize
        data = torch.randint(2 if dtype is torch.bool else 256, [size], generator=bits).byte()
        name = "".join(choose.choices('ab.0é"\\\n\x01\x7f/\u2028🙂', k=3)) + str(i)
        tensors[name] = data.view(dtype).view(shape) if size else torch.empty(shape, dtype=dtype)
    return tensors


def value(tensor):
    if isinstance(tensor, torch.Tensor):
        dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
        data = dense.reshape(-1).view(torch.uint8).numpy().tobytes() if dense.numel() else b""
    else:
        data = np.asarray(tensor).tobytes()
    return type(tensor), tensor.dtype, tuple(tensor.shape), data


def values(tensors):
    return {name: value(tensor) for name, tensor in tensors.items()}


def outcome(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except Exception as error:
        return type(error)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("module", ["", ".torch", ".numpy", ".flax", ".mlx"])
def test_it_has_every_public_name_with_the_same_arguments(module):
    theirs = importlib.import_module(f"safetensors{module}")
    mine = importlib.import_module(f"tensorferry.safetensors{module}")
    names = [
        name
        for name, member in vars(theirs).items()
        if name[0] != "_"
        and callable(member)
        and (not module or member.__module__ == theirs.__name__)
    ]
    assert len(names) >= 4
    for name in set(names) - {"SafetensorError"}:
        wanted, found = (inspect.signature(getattr(m, name)).parameters for m in (theirs, mine))
        assert [(p.name, p.kind) for p in found.values()] == [
            (p.name, p.kind) for p in wanted.values()
        ]
    assert ours.SafetensorError is real.SafetensorError


@pytest.mark.parametrize(("seed", "metadata"), [(1, None), (2, {}), (3, {"é\n": '"\x1b'})])
def test_files_have_the_same_bytes(path, seed, metadata):
    tensors = generated(seed)
    expected = real_torch.save(tensors, metadata)
    our_torch.save_file(tensors, path, metadata)
    assert path.read_bytes() == expected
    assert our_torch.save(tensors, metadata) == expected
    assert ours.safe_open(path, "pt").metadata() == metadata
    assert dict(ours.deserialize(expected)) == dict(real.deserialize(expected))


def test_specs_are_written_as_the_real_ones(path):
    tensors = generated(4)

    def specs(package):
        return {
            name: package.TensorSpec(
                dtype=str(t.dtype)[6:], shape=t.shape, data_ptr=t.data_ptr(), data_len=t.nbytes
            )
            for name, t in tensors.items()
        }

    ours.serialize_file(specs(ours), path)
    assert path.read_bytes() == ours.serialize(specs(real)) == real.serialize(specs(real))
    assert [s.shape for s in specs(ours).values()] == [s.shape for s in specs(real).values()]


@pytest.mark.parametrize(
    ("module", "convert", "dtypes"),
    [
        ("numpy", np.asarray, NUMPY_DTYPES),
        ("flax", jnp.asarray, NUMPY_DTYPES),
        ("mlx", mx.array, [name for name in NUMPY_DTYPES if name != "float64"]),
    ],
)
def test_each_library_saves_and_loads_alike(path, module, convert, dtypes):
    theirs = importlib.import_module(f"safetensors.{module}")
    mine = importlib.import_module(f"tensorferry.safetensors.{module}")
    arrays = {name: convert(tensor.numpy()) for name, tensor in generated(5, dtypes).items()}
    data = theirs.save(dict(arrays), {"a": "b"})
    mine.save_file(arrays, path, {"a": "b"})
    assert path.read_bytes() == mine.save(arrays, {"a": "b"}) == data
    assert values(mine.load_file(path)) == values(theirs.load_file(path))
    assert values(mine.load(data)) == values(theirs.load(data))


def test_arrays_that_are_not_plain_are_saved_by_value(path):
    plain = np.arange(12, dtype=np.float32).reshape(3, 4)
    for odd in plain.astype(">f4"), np.asfortranarray(plain), plain[::-1].copy()[::-1]:
        assert our_numpy.save({"x": odd}) == real_numpy.save({"x": plain})
    narrow = {"x": plain.astype(jnp.bfloat16)}
    our_numpy.save_file(narrow, path)
    assert path.read_bytes() == real_numpy.save(narrow)
    assert values(our_numpy.load_file(path)) == values(narrow)


@pytest.mark.parametrize(("framework", "backend"), WAYS)
def test_tensors_and_slices_are_the_same(path, framework, backend):
    is_mapped = (framework, backend) == ("pt", "mmap")
    tensors = generated(6, tuple(FORMAT_NAMES) if is_mapped else NUMPY_DTYPES)
    real_torch.save_file(tensors, path)
    choose = random.Random(7)

    def index_for(extent):
        start, stop = sorted(choose.randint(0, extent) for _ in range(2))
        return choose.choice([slice(None), slice(start, stop, choose.randint(1, 3)), start, -start])

    theirs, mine = (p.safe_open(path, framework, backend=backend) for p in (real, ours))
    assert mine.keys() == theirs.keys()
    assert values(mine.get_tensors()) == values(theirs.get_tensors())
    assert list(mine.get_tensors()) == mine.offset_keys()
    compared = 0
    for name in tensors:
        assert value(mine.get_tensor(name)) == value(theirs.get_tensor(name))
        wanted, found = theirs.get_slice(name), mine.get_slice(name)
        assert (found.get_shape(), found.get_dtype()) == (wanted.get_shape(), wanted.get_dtype())
        for _ in range(0 if found.get_dtype() == "F4" else 8):  # The real one miscounts its pairs.
            index = [index_for(extent) for extent in wanted.get_shape()]
            kept = choose.randint(0, len(index))
            index = choose.choice([(*index[:kept],), (..., *index[kept:])])
            # The real package refuses some slices that are valid, such as of an empty tensor.
            if not isinstance(expected := outcome(wanted.__getitem__, index), type):
                assert value(found[index]) == value(expected), (name, index)
                compared += 1
    assert compared > 200


@pytest.mark.parametrize(("framework", "backend"), WAYS)
@pytest.mark.parametrize("rows", [4, MIB])
def test_mistakes_raise_the_same_types(path, framework, backend, rows):
    real_torch.save_file({"x": torch.zeros(rows, 2)}, path)

    def mistakes(package):
        with package.safe_open(path, framework, backend=backend) as file:
            part = file.get_slice("x")
            found = [outcome(file.get_tensor, "y"), outcome(file.get_slice, "y")]
        return [
            *found,
            outcome(file.keys),
            outcome(part.__getitem__, rows),
            outcome(part.__getitem__, (0, 0, 0)),
            outcome(package.safe_open, path, "theano"),
            outcome(package.safe_open, path, framework, "abacus"),
            outcome(package.safe_open, path, framework, backend="tape"),
            outcome(package.safe_open, path.with_name("absent"), framework),
            outcome(package.safe_open, path.parent, framework),
            outcome(package.safe_open, 3, framework),
        ]

    for found, wanted in zip(mistakes(ours), mistakes(real), strict=True):
        assert issubclass(found, wanted)


def test_mistaken_saves_raise_the_same_types(tmp_path):
    def mistakes(module):
        one = {"x": torch.ones(2)}
        return [
            outcome(module.save, [one]),
            outcome(module.save, {"x": [1]}),
            outcome(module.save, {"x": one["x"].to_sparse()}),
            outcome(module.save, {1: one["x"]}),
            outcome(module.save, one, {"step": 3}),
            outcome(module.save_file, one, tmp_path / "absent/x"),
            outcome(module.save_file, one, tmp_path),
        ]

    for found, wanted in zip(mistakes(our_torch), mistakes(real_torch), strict=True):
        assert issubclass(found, wanted)
    with pytest.raises(TypeError, match=r"metadata: .* 'step' has int"):
        our_torch.save({}, {"step": 3})


def test_damaged_files_are_refused_or_read_alike(path):
    good = real_numpy.save({"a": np.arange(3.0), "b": np.ones((2, 2), np.int8)}, {"k": "v"})
    choose, refused = random.Random(8), 0
    for turn in range(600):
        data = bytearray(good)
        at = choose.randrange(len(data))
        data[at : at + 1 if turn % 4 else None] = choose.choice([b"", b"0", b"1", b" ", b'"', b"x"])
        path.write_bytes(data)
        wanted, found = (outcome(module.load_file, path) for module in (real_numpy, our_numpy))
        refused += wanted is real.SafetensorError
        assert found is wanted if isinstance(wanted, type) else values(found) == values(wanted)
    assert 300 < refused < 600


def test_other_checkpoints_are_not_taken_for_a_file(tmp_path):
    ferry.save(tmp_path, {"a": np.ones(1), "b": np.ones(1)}, max_shard_size=1)
    torch.save({"a": torch.ones(1)}, tmp_path / "model.bin")
    for name in "model.safetensors.index.json", "model.bin":
        with pytest.raises(real.SafetensorError, match=name):
            ours.safe_open(tmp_path / name, "pt")


@pytest.mark.parametrize("name", ["model.safetensors", "model.safetensors.index.json", "plain"])
def test_a_save_changes_only_its_file(tmp_path, name):
    ferry.save(tmp_path, {"a": np.ones(1), "b": np.ones(1)}, max_shard_size=1)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    our_torch.save_file({"c": torch.ones(1)}, tmp_path / name)
    after = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert after == before | {name: real_torch.save({"c": torch.ones(1)})}


def test_mapped_tensors_outlast_a_save_over_their_file(path):
    tensors = generated(9)
    our_torch.save_file(tensors, path)
    loaded = our_torch.load_file(path)
    our_torch.save_file({}, path)
    assert values(loaded) == values(tensors)


def test_a_misaligned_file_is_mapped_as_the_real_package_maps_it(path):
    """GPT-2's file is misaligned, and copying it would double the time of `from_pretrained`."""
    header = json.dumps({"x": {"dtype": "F64", "shape": [2], "data_offsets": [0, 16]}}).encode()
    header += b" " * (-len(header) % 8 + 3)
    path.write_bytes(len(header).to_bytes(8, "little") + header + np.arange(2.0).tobytes())
    tensor = our_torch.load_file(path)["x"]
    assert tensor.tolist() == [0, 1]
    assert tensor.data_ptr() % 8 == real_torch.load_file(path)["x"].data_ptr() % 8
    assert our_torch.load_file(path, backend="pread")["x"].data_ptr() % 8 == 0
    assert our_torch.load(our_torch.save({"x": tensor}))["x"].tolist() == [0, 1]


@pytest.mark.parametrize(("framework", "backend"), WAYS)
def test_a_file_that_was_cut_short_raises(path, framework, backend):
    real_torch.save_file({"x": torch.zeros(MIB)}, path)
    with ours.safe_open(path, framework, backend=backend) as file:
        with path.open("r+b") as opened:
            opened.truncate(MIB)
        for read in file.get_tensors, lambda: file.get_slice("x")[-4:]:
            with pytest.raises(real.SafetensorError, match="truncated"):
                read()


def test_copies_are_read_ahead_within_what_was_taken(path):
    real_numpy.save_file({f"{i:02}": np.full(MIB, i, np.uint8) for i in range(20)}, path)
    file = ours.safe_open(path, "np")
    for taken in range(1, 21):
        assert (file.get_tensor(f"{taken - 1:02}") == taken - 1).all()
        for array in file._reader._ahead.values():
            array.eval()
        stats = file._reader.checkpoint.read_stats()
        assert stats.buffered_bytes + stats.direct_bytes == min(2 * taken - 1, 20) * MIB


@pytest.mark.parametrize("backend", ["mmap", "pread"])
def test_threads_take_slices_in_any_order_after_it_is_closed(path, backend):
    tensors = generated(10, NUMPY_DTYPES, 100)
    real_torch.save_file(tensors, path)
    before = ours.stats()
    with ours.safe_open(path, "pt", backend=backend) as file:
        parts = {name: file.get_slice(name) for name in tensors}
    with ThreadPoolExecutor(4) as threads:
        loaded = dict(zip(parts, threads.map(lambda part: part[...], parts.values()), strict=True))
    assert values(loaded) == values(tensors)
    assert ours.stats().files == before.files + 1
    assert ours.stats().bytes == before.bytes + sum(tensor.nbytes for tensor in tensors.values())


def tied_model():
    model = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(3)))
    model[2].weight = model[1].weight
    return model


def test_tied_weights_are_saved_once_and_load_again(path):
    model, theirs = tied_model(), path.with_name("theirs")
    our_torch.save_model(model, path)
    real_torch.save_model(model, theirs)
    assert path.read_bytes() == theirs.read_bytes()
    again = tied_model()
    assert our_torch.load_model(again, path) == (set(), [])
    assert values(again.state_dict()) == values(model.state_dict())

    our_torch.save_file({"other": torch.ones(1), **model.state_dict()}, path)
    again.append(torch.nn.Linear(1, 1))
    assert our_torch.load_model(again, path, False) == real_torch.load_model(again, path, False)
    with pytest.raises(RuntimeError, match=r"Missing.*3\.bias.*Unexpected.*other"):
        our_torch.load_model(again, path)


def test_it_needs_no_other_library(path):
    real_numpy.save_file({"x": np.ones(1, np.uint8)}, path)
    program = f"""
import sys, tensorferry
assert not {{"safetensors", "torch", "numpy", "transformers", "vllm"}} & sys.modules.keys()
sys.modules.update(safetensors=None, torch=None)
with tensorferry.patch():
    print(tensorferry.safetensors.safe_open({str(path)!r}, "np").get_tensor("x"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1]\n"


def test_a_forked_child_reads_on_from_an_open_file(path):
    real_numpy.save_file({name: np.full(8 * MIB, ord(name), "u1") for name in "abcd"}, path)
    program = """
import os, sys
from tensorferry.safetensors import safe_open
file = safe_open(sys.argv[1], "np")
file.get_tensor("a"), file.get_tensor("b")
if os.fork() == 0:
    print(*(file.get_tensor(name)[-1] for name in "cd"), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "99 100\n"


def test_mapped_tensors_keep_no_file_open(path):
    real_torch.save_file({"x": torch.ones(3)}, path)
    before = len([*Path("/dev/fd").iterdir()])
    kept = [our_torch.load_file(path) for _ in range(20)]
    assert len([*Path("/dev/fd").iterdir()]) < before + len(kept) // 2

"""Files that `torch.save` writes, against `torch.load`."""

import argparse
import collections
import json
import os
import pickle
import zipfile

import pytest
import torch

from quantised import decoded, ferry

DTYPES = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 complex64 complex128
uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"""


def flattened(value, name=""):
    if isinstance(value, torch.Tensor):
        return {name[1:] or "tensor": value.detach()}
    items = value.items() if isinstance(value, dict) else []
    items = enumerate(value) if isinstance(value, list | tuple) else items
    return {k: v for key, item in items for k, v in flattened(item, f"{name}.{key}").items()}


def bytes_of(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor).view(-1).view(torch.uint8)


def assert_loads_as(path, saved, **options):
    loaded = decoded(ferry.open(path), dtype=None, dequantize=False, **options)
    expected = flattened(saved)
    assert loaded.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape), name
        assert not tensor.numel() or torch.equal(bytes_of(loaded[name]), bytes_of(tensor)), name


def views():
    base = torch.randn(6, 10, 14, generator=torch.Generator().manual_seed(0))
    marked = base[1].clone()
    marked.note = "an attribute"
    return {
        "whole": base,
        "same": base,
        "cut": [base[2], base[1:, ::3, 5:], base.permute(2, 0, 1), base[0, 0, 0]],
        "deep": {7: {"broadcast": base[0, 0].expand(4, 14), "window": base[1, 1].unfold(0, 5, 2)}},
        "é": (torch.nn.Parameter(base[3]), marked, torch.empty(0, 3), base[0] > 0),
        "others": [
            None,
            b"bytes",
            b"",
            {1, 2},
            torch.Size([2]),
            torch.float16,
            torch.device("cpu"),
            2**70,
        ],
    }


def rezipped(path, change=lambda name, contents: contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, contents in members.items():
            if contents is not None:
                archive.writestr(name, contents)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def test_every_dtype(path):
    random = torch.randint(256, (3, 64), dtype=torch.uint8)
    saved = {name: random.clone().view(getattr(torch, name))[1:] for name in DTYPES.split()}
    torch.save(saved | {"pairs": random.view(torch.float4_e2m1fn_x2)[1:]}, path)
    assert_loads_as(path, saved, names=list(saved))
    checkpoint = ferry.open(path)
    pairs = checkpoint.tensor("pairs")
    assert (pairs.dtype, pairs.shape) == (ferry.DType.F4, (2, 128))
    assert path.read_bytes()[pairs.offset :][: pairs.nbytes] == random[1:].numpy().tobytes()


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("read", ["auto", "direct", "mapped", "zero-copy"])
def test_strides_shared_storage_and_nesting(path, protocol, is_zip, read):
    torch.save(views(), path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert_loads_as(path, views(), read=read)


def test_a_view_is_cut_and_cast(path):
    torch.save(views(), path)
    region = {"cut.2": (ferry.Slice(0, 3, None, 2), ferry.Slice(2, index=4))}
    loaded = decoded(ferry.open(path), dtype="bf16", names=["cut.2"], slices=region)
    assert torch.equal(loaded["cut.2"], views()["cut"][2][3::2, :, 4].bfloat16())
    assert [ferry.open(path).tensor(f"cut.{i}").verbatim for i in range(3)] == [True, False, False]


def test_a_checkpoint_of_training(path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
    model(torch.randn(2, 3)).sum().backward()
    optimizer.step()
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    saved = {name: part.state_dict() for name, part in parts.items()} | {"epoch": -3, "run": "é"}
    torch.save(saved, path)
    assert_loads_as(path, torch.load(path))
    metadata = ferry.open(path).typed_metadata
    assert [metadata[key] for key in ["epoch", "run", "optimizer.param_groups.0.lr"]] == [
        -3,
        "é",
        1e-3,
    ]


def test_a_bare_tensor(path):
    torch.save(torch.arange(3), path)
    assert_loads_as(path, torch.arange(3))


def test_an_archive_that_was_compressed_afterwards(path):
    torch.save(views(), path)
    rezipped(path)
    assert_loads_as(path, views())


def test_the_other_byte_order(path):
    saved = {"t": torch.randn(5, 7).T[1:]}
    torch.save(saved, path)

    def swap(name, contents):
        if "/data/" in name:
            return b"".join(contents[at : at + 4][::-1] for at in range(0, len(contents), 4))
        return b"big" if name.endswith("byteorder") else contents

    rezipped(path, swap, zipfile.ZIP_STORED)
    assert torch.equal(torch.load(path)["t"], saved["t"])
    assert_loads_as(path, saved)


def test_a_folder_of_shards(tmp_path):
    saved = {"a": torch.randn(3, 4).T, "b": torch.arange(5)}
    shards = {name: f"pytorch_model-0000{i + 1}-of-00002.bin" for i, name in enumerate(saved)}
    for name, shard in shards.items():
        torch.save({name: saved[name]}, tmp_path / shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    assert_loads_as(tmp_path, saved)


def test_a_folder_with_one_model_among_other_files(tmp_path):
    for name in ["optimizer.pt", "pytorch_model.bin", "rng_state.pth", "training_args.bin"]:
        torch.save({name: torch.ones(1)}, tmp_path / name)
    assert_loads_as(tmp_path, {"pytorch_model.bin": torch.ones(1)})


def test_nothing_is_run(path, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"t": torch.ones(1), "other": MakesAFolder()}, path)
    with pytest.raises(ferry.BadFormatError, match=r'model.pt: it holds "\w+.mkdir"'):
        ferry.open(path)
    assert not (tmp_path / "made").exists()


def cycle():
    looped = []
    looped.append(looped)
    return looped


def doubled(times):
    value = [1]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear.*state_dict"),
        (lambda: {"args": argparse.Namespace()}, "argparse.Namespace"),
        (lambda: torch.eye(2).to_sparse(), "_rebuild_sparse_tensor"),
        (lambda: {"c": torch.ones(2, dtype=torch.complex64).conj()}, '"c".*resolve_conj'),
        (lambda: {"n": torch.ones(2, dtype=torch.complex64).conj().imag}, '"n".*resolve_neg'),
        (lambda: {"a.b": torch.ones(1), "a": {"b": torch.ones(2)}}, '"a.b" appears twice'),
        (lambda: collections.OrderedDict({(1, 2): torch.ones(1)}), "key is neither"),
        (cycle, "deeper than the limit of 64"),
        (lambda: doubled(50), "more objects than the limit"),
    ],
)
def test_what_is_no_state_dict_is_refused_by_name(path, make, words):
    torch.save(make(), path)
    with pytest.raises(ferry.BadFormatError, match=words):
        ferry.open(path)


@pytest.mark.parametrize(
    ("member", "change", "words"),
    [
        ("data/0", lambda _: None, 'tensor "t": its storage, "0", is missing'),
        ("data/0", lambda data: data[:-4], "should have 200 bytes but has 196"),
        ("data.pkl", lambda data: data.replace(b"K\x00K2", b"K\x01K2"), "needs 204 bytes"),
        ("data.pkl", lambda data: data[:-1], "the pickle runs past its end"),
        ("data.pkl", lambda _: pickle.dumps({}, 0), "operation 0x64"),
        ("data.pkl", lambda _: None, "neither PyTorch's nor NumPy's"),
    ],
)
def test_damage_is_named(path, member, change, words):
    torch.save({"t": torch.ones(50)}, path)
    rezipped(path, lambda n, data: change(data) if n.endswith(member) else data, zipfile.ZIP_STORED)
    with pytest.raises(ferry.BadFormatError, match=words):
        ferry.open(path)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_cut_anywhere_is_called_truncated(path, is_zip):
    torch.save({"t": torch.ones(5)}, path, _use_new_zipfile_serialization=is_zip)
    whole = path.read_bytes()
    for size in range(16, len(whole)):
        with pytest.raises(ferry.BadFormatError, match="truncated"):
            ferry.open(memoryview(whole[:size]))

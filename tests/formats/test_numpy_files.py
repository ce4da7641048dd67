"""Files that NumPy writes, against `numpy.load`."""

import io
import zipfile

import numpy as np
import pytest

from harness import use_python_package

use_python_package()

import tensorferry as ferry  # noqa: E402

KINDS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]
RANDOM = np.random.default_rng(0)


def loaded(source, **options):
    arrays = ferry.open(source).load("cpu", **options)
    return {name: np.from_dlpack(array) for name, array in arrays.items()}


def assert_equal(actual, expected):
    np.testing.assert_array_equal(
        actual, expected.astype(expected.dtype.newbyteorder("=")), strict=True
    )


def of_every_kind():
    values = RANDOM.uniform(0, 100, (3, 4, 5))
    arrays = {
        f"{kind} {name} {order}": (values * (1 + 2j if kind[0] == "c" else 1)).astype(
            end + kind, order
        )
        for kind in KINDS
        for name, end in [("little", "<"), ("big", ">")]
        for order in "CF"
    }
    return arrays | {
        "é/flags": values > 50,
        "scalar": np.array(2.5, ">f4"),
        "empty": np.ones((0, 2)),
    }


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(version):
    for array in of_every_kind().values():
        assert_equal(loaded(memoryview(npy(array, version)))["array"], array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("read", ["auto", "direct", "zero-copy"])
def test_npz(tmp_path, save, read):
    save(tmp_path / "a.npz", np.arange(3), **of_every_kind())
    arrays = loaded(tmp_path, read=read)
    with np.load(tmp_path / "a.npz") as expected:
        assert list(arrays) == list(expected)
        for name, array in arrays.items():
            assert_equal(array, expected[name])


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f4", "F")])
def test_a_long_compressed_array_is_read_in_any_order(tmp_path, dtype, order):
    array = (np.arange(5_000_000) // 7 % 2039).reshape(2000, 2500).astype(dtype, order)
    np.savez_compressed(tmp_path / "a.npz", a=array)
    checkpoint = ferry.open(tmp_path / "a.npz")
    for start in [1900, 0, 1000, 450]:
        region = (ferry.Slice(0, start, start + 90), ferry.Slice(1, None, None, -3))
        part = checkpoint.load("cpu", slices={"a": region})["a"]
        assert_equal(np.from_dlpack(part), array[start : start + 90, ::-3])
    assert_equal(loaded(tmp_path, dtype="f16")["a"], array.astype("f2"))
    assert_equal(loaded(tmp_path)["a"], array)


def test_members_that_are_not_numbers_are_left_out_with_a_warning(tmp_path):
    others = {"words": np.array(["a"]), "config": np.array({}), "records": np.zeros(1, "i4,f4")}
    np.savez(tmp_path / "a.npz", kept=np.ones(2), **others)
    with pytest.warns(UserWarning, match="left out"):
        checkpoint = ferry.open(tmp_path / "a.npz")
    assert [tensor.name for tensor in checkpoint.tensors()] == ["kept"]
    for name, warning in zip(others, checkpoint.warnings, strict=True):
        assert f'"{name}.npy" is left out' in warning


def test_a_header_as_python_2_wrote_it():
    contents = npy(np.arange(3.0)).replace(b"(3,), } ", b"(3L,), }")
    assert_equal(loaded(memoryview(contents))["array"], np.arange(3.0))


GOOD = npy(np.ones(3, "f4"))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (npy(np.array([{}])), r'"\|O", is of pickled objects'),
        (npy(np.zeros(2, "V2")), "bfloat16"),
        (npy(np.zeros(2, "M8[s]")), r"<M8\[s\]"),
        (npy(np.zeros(2, "i4,f4")), "records"),
        (GOOD[:-1], "truncated: f32.3. takes 12 bytes but it has 11"),
        (GOOD[:40], "truncated inside its header"),
        (GOOD + GOOD, "bytes follow the array"),
        (GOOD.replace(b"(3,)", b"(-3)"), "should have an extent"),
        (GOOD.replace(b"shape", b"sh\x1bpe"), r'"sh\\x1bpe" is unknown'),
        (GOOD.replace(b"\x01\x00", b"\x04\x00", 1), "version 4"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "above the limit of 65535"),
    ],
)
def test_what_cannot_be_loaded_is_named(contents, words):
    with pytest.raises(ferry.BadFormatError, match=words):
        ferry.open(memoryview(contents))


def test_a_damaged_compressed_array_fails_alone(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, bad=RANDOM.integers(256, size=50_000, dtype="u1"), good=np.ones(2))
    contents = bytearray(path.read_bytes())
    contents[30_000] ^= 1
    path.write_bytes(contents)
    assert_equal(loaded(path, names=["good"])["good"], np.ones(2))
    with pytest.raises(ferry.BadFormatError, match=r'"bad".*damaged'):
        loaded(path)


def test_more_members_than_a_plain_zip_can_count(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for number in range(66_000):
            archive.writestr(f"{number}.npy", GOOD)
    assert_equal(loaded(tmp_path, names=["65999"])["65999"], np.ones(3, "f4"))


def test_other_compression_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", GOOD)
    with pytest.raises(ferry.BadFormatError, match="method 12"):
        ferry.open(tmp_path / "a.npz")

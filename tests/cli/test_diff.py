"""`ferry diff`, beside NumPy's `isclose`."""

import numpy as np
import pytest
import safetensors.numpy

from harness import ferry, ferry_json


@pytest.fixture
def pair(tmp_path):
    def write(a, b):
        safetensors.numpy.save_file(a, tmp_path / "a.safetensors")
        safetensors.numpy.save_file(b, tmp_path / "b.safetensors")
        return tmp_path / "a.safetensors", tmp_path / "b.safetensors"

    return write


def differences(*arguments):
    report = ferry_json("diff", *arguments, status=1)
    assert not report["same"]
    return {each.pop("name"): each for each in report["differences"]}


def test_the_same_values_match_in_any_format(tmp_path):
    grid = np.arange(12, dtype="f4").reshape(3, 4)
    odd = np.array([np.nan, np.inf, 0.0])
    safetensors.numpy.save_file({"grid": grid, "odd": odd, "none": grid[:0]}, tmp_path / "a")
    others = {"odd": odd * [-1, 1, -1], "none": grid[:0]}
    np.savez_compressed(tmp_path / "b.npz", grid=np.asfortranarray(grid).astype(">f4"), **others)
    assert ferry("diff", tmp_path / "a", tmp_path / "b.npz").stdout == "every tensor matches\n"
    assert ferry_json("diff", tmp_path / "b.npz", tmp_path / "a") == {
        "same": True,
        "differences": [],
    }


def test_it_names_each_kind_of_difference(pair):
    ones = np.ones(6, "f4")
    paths = pair(
        {"same": ones, "a\x1b": ones, "dtype": ones, "shape": ones, "value": ones},
        {"same": ones, "b": ones, "dtype": ones.astype("f2"), "shape": ones.reshape(2, 3)}
        | {"value": np.array([1, 1.5, 1, -1, 1, 1], "f4")},
    )
    assert ferry("diff", *paths, status=1).stdout.splitlines() == [
        r"a\x1b: only in A",
        "b: only in B",
        "dtype: dtype F32 and F16; the largest difference is 0",
        "shape: shape [6] and [2, 3]",
        "value: 2 of 6 values differ; the largest difference is 2",
        "",
        "5 tensors differ",
    ]
    found = differences(*paths)
    assert found["b"]["a"] is None
    assert found["shape"]["b"] == {"name": "shape", "dtype": "F32", "shape": [2, 3], "nbytes": 24}
    assert (found["value"]["mismatches"], found["value"]["largest_difference"]) == (2, 2)


@pytest.mark.parametrize(("atol", "rtol"), [(0, 0), (1e-3, 0), (0, 1e-2), (1e-4, 1e-3)])
def test_tolerances_count_as_numpys_do(pair, atol, rtol):
    generator = np.random.default_rng(0)
    a = generator.normal(size=(3, 800_001))  # Several pieces, and f64's in fewer to a batch.
    b = (a + generator.normal(size=a.shape) / 1000).astype("f4")
    found = differences(*pair({"w": a}, {"w": b}), "--atol", str(atol), "--rtol", str(rtol))["w"]
    assert found["mismatches"] == (~np.isclose(a, b.astype("f8"), rtol, atol)).sum()
    assert found["largest_difference"] == np.abs(a - b).max()


def test_differences_within_the_tolerance_match(pair):
    paths = pair({"w": np.array([1.0, 100.0])}, {"w": np.array([1.25, 101.0])})
    ferry("diff", *paths, "--atol", "1")
    ferry("diff", *paths, "--atol", "0.25", "--rtol", "0.01")
    ferry("diff", *paths, "--atol", "0.5", status=1)


@pytest.mark.parametrize(
    ("a", "b", "largest"),
    [
        (np.int64(2**62 + 1), np.int64(2**62), 1),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 2), 1),
        (np.uint64(2**64 - 1), np.int64(-1), 2.0**64),
        (np.int8(-128), np.int8(127), 255),
        (np.True_, np.False_, 1),
        (np.complex64(3), np.complex64(4j), 5),
        (np.float32("nan"), np.float32(1), "Infinity"),
        (np.float32(1), np.float32("inf"), "Infinity"),
    ],
)
def test_no_difference_is_lost_to_rounding(pair, a, b, largest):
    paths = pair({"w": np.array([a])}, {"w": np.array([b])})
    found = differences(*paths, "--rtol", "1e-30")["w"]
    assert (found["mismatches"], found["largest_difference"]) == (1, largest)


def test_trouble_exits_with_2(pair, tmp_path):
    a, b = pair({"w": np.ones(2)}, {"w": np.ones(2)})
    assert "absent" in ferry("diff", a, tmp_path / "absent", status=2).stderr
    assert "--atol" in ferry("diff", a, b, "--atol", "-1", status=2).stderr
    assert "being read" in ferry("diff", a, b, "--trace", b, status=2).stderr
    ferry("diff", a, b)

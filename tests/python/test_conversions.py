"""`convert` and `diff` from Python. The commands' tests go through what they do."""

import numpy as np
import pytest
import safetensors.numpy

import tensorferry as ferry


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.npz"
    np.savez(path, small=np.ones(3, "f4"), large=np.array([1e5], "f4"), other=np.arange(2))
    return path


def test_convert_reports_and_warns(source, tmp_path):
    seen = []
    with pytest.warns(UserWarning, match='"large" overflowed'):
        result = ferry.convert(
            source,
            tmp_path / "out",
            dtype="f16",
            only="^(s|l)",
            progress=lambda *at: seen.append(at),
        )
    assert result.files == [result.path] == [tmp_path / "out/model.safetensors"]
    assert seen[-1] == (8, 8)
    written = safetensors.numpy.load_file(result.path)
    assert {k: v.tolist() for k, v in written.items()} == {"small": [1, 1, 1], "large": [np.inf]}

    large, other, small = ferry.diff(ferry.open(source), result.path, atol=1)
    assert (large.name, large.mismatches, large.largest_difference) == ("large", 1, np.inf)
    assert (other.a.shape, other.b) == ((2,), None)
    assert (small.dtype_differs, small.shape_differs, small.mismatches) == (True, False, 0)


def test_a_checkpoint_in_memory_converts(source, tmp_path):
    result = ferry.convert(memoryview(source.read_bytes()), tmp_path / "out", max_shard_size="8B")
    assert len(result.files) == 3
    assert ferry.diff(source, tmp_path / "out") == []


def test_stopping_or_a_failing_callback_leaves_nothing(source, tmp_path):
    stop = ferry.StopToken()
    with pytest.raises(ferry.CancelledError):
        ferry.convert(source, tmp_path / "out", stop=stop, progress=lambda *_: stop.request_stop())
    with pytest.raises(ferry.Error, match="division"):
        ferry.convert(source, tmp_path / "out", progress=lambda *_: 1 / 0)
    with pytest.raises(ferry.CancelledError):
        ferry.diff(source, source, stop=stop)
    assert list(tmp_path.iterdir()) == [source]


def test_bad_arguments_are_named(source, tmp_path):
    with pytest.raises(ValueError, match="rtol"):
        ferry.diff(source, source, rtol=float("nan"))
    with pytest.raises(ValueError, match="absent"):
        ferry.convert(source, tmp_path / "out", names=["absent"])
    with pytest.raises(TypeError, match="expected a path"):
        ferry.diff(source, 3)

"""Sources, regions, zero-copy loads, saves in the background, and the errors of files."""

import errno
import gc
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ProcessPoolExecutor

import fsspec
import numpy as np
import pytest
import safetensors.numpy
import torch

import tensorferry as ferry
from harness import BUILD

CUBE = np.arange(4 * 6 * 8, dtype=np.float32).reshape(4, 6, 8)
TENSORS = {"cube": CUBE, "long": np.arange(3 << 20, dtype=np.int32)}


@pytest.fixture
def path(tmp_path):
    safetensors.numpy.save_file(TENSORS, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def assert_has(arrays, expected):
    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.from_dlpack(array), expected[name], strict=True)


def run(program, *arguments):
    command = [sys.executable, "-c", f"import sys, tensorferry as ferry\nif True:{program}"]
    return subprocess.run(
        [*command, *arguments], cwd=BUILD / "python", capture_output=True, text=True, timeout=120
    )


def test_a_memoryview_and_binary_files_open(path, tmp_path):
    with zipfile.ZipFile(
        tmp_path / "model.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.write(path, "member")
    with (
        path.open("rb", buffering=0) as raw,
        zipfile.ZipFile(tmp_path / "model.zip") as archive,
        archive.open("member") as member,
    ):
        for contents in (memoryview(path.read_bytes()), io.BytesIO(path.read_bytes()), raw, member):
            assert_has(ferry.open(contents).load("cpu"), TENSORS)
    assert_has(ferry.open(bytes(path)).load("cpu"), TENSORS)


def test_memory_cannot_be_freed_under_its_checkpoint(path):
    contents = bytearray(path.read_bytes())
    checkpoint = ferry.open(memoryview(contents))
    with pytest.raises(BufferError):
        contents.clear()
    del checkpoint
    contents.clear()


def test_what_goes_wrong_with_a_file_object_names_it(path):
    with path.open("rb") as file:
        checkpoint = ferry.open(file)
        os.truncate(path, path.stat().st_size - 1)
        with pytest.raises(ferry.IoError, match=r"model\.safetensors: a read of \d+ bytes"):
            checkpoint.load("cpu")
    with pytest.raises(ferry.IoError, match=r"model\.safetensors: ValueError: .*closed file"):
        checkpoint.load("cpu")
    with pytest.raises(TypeError, match="as text"), path.open() as text:
        ferry.open(text)
    with pytest.raises(TypeError, match="not int"):
        ferry.open(3)


def test_shards_open_through_fsspec_and_a_change_is_noticed(tmp_path):
    ferry.save(tmp_path, TENSORS, max_shard_size=1)
    memory, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for file in tmp_path.iterdir():
        memory.pipe_file(f"{folder}/{file.name}", file.read_bytes())
    assert_has(ferry.open(tmp_path, filesystem=fsspec.filesystem("file")).load("cpu"), TENSORS)
    checkpoint = ferry.open(folder, filesystem=memory)
    assert_has(checkpoint.load("cpu"), TENSORS)

    shard = f"{folder}/{checkpoint.files[0].name}"
    memory.pipe_file(shard, bytes(memory.size(shard) + 1))
    with pytest.raises(ferry.IoError, match="changed since it was opened"):
        checkpoint.load("cpu")
    with pytest.raises(FileNotFoundError, match="absent"):
        ferry.open("memory://absent", filesystem=memory)


def test_a_file_system_with_one_position_is_read_by_one_thread(tmp_path):
    tensors = {str(i): np.full(2 << 20, i, np.int32) for i in range(8)}
    ferry.save(tmp_path, tensors)
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        archive.add(tmp_path / "model.safetensors", "model.safetensors")
    files = fsspec.filesystem("tar", fo=str(tmp_path / "model.tar"))
    for _ in range(3):
        assert_has(ferry.open("model.safetensors", filesystem=files).load("cpu"), tensors)


def test_a_forked_child_never_reads_at_its_parents_position(path):
    program = """
        import gzip, os
        plain = open(sys.argv[1], "rb")
        with gzip.open(sys.argv[1] + ".gz", "wb", 1) as packed:
            packed.write(plain.read())
        checkpoints = ferry.open(plain), ferry.open(gzip.open(sys.argv[1] + ".gz"))
        position = os.lseek(plain.fileno(), 0, os.SEEK_CUR)
        if os.fork() == 0:
            for checkpoint in checkpoints:
                try:
                    print(len(checkpoint.load("cpu", names=["cube"])), flush=True)
                except ferry.IoError as error:
                    print("fork" in str(error), flush=True)
            os._exit(0)
        os.wait()
        print(position == os.lseek(plain.fileno(), 0, os.SEEK_CUR))
    """
    assert run(program, path).stdout == "1\nTrue\nTrue\n"


@pytest.mark.parametrize("read", ["auto", "direct", "mapped", "zero-copy"])
@pytest.mark.parametrize(
    "region", [np.s_[1:3, ::2], np.s_[2, :, -3:], np.s_[..., 1], np.s_[::-1, ..., 2:5], 1, ()]
)
def test_a_region_is_what_numpy_would_cut(path, region, read):
    arrays = ferry.open(path).load("cpu", names=["cube"], slices={"cube": region}, read=read)
    assert_has(arrays, {"cube": CUBE[region]})


def test_slices_name_their_axes_as_stored_and_each_once(path):
    region = ferry.Slice(2, stop=3), ferry.Slice(0, index=1)
    checkpoint = ferry.open(path)
    assert checkpoint.tensors(names=["cube"], slices={"cube": region})[0].shape == (6, 3)
    with pytest.raises(ferry.InvalidArgumentError, match="axis 2 is sliced twice"):
        checkpoint.load("cpu", slices={"cube": (*region, ferry.Slice(-1))})
    with pytest.raises(TypeError, match="a region"):
        checkpoint.load("cpu", slices={"cube": "all"})


def test_parts_of_one_tensor_load_and_page(path):
    regions = {"q": np.s_[..., :2], "k": np.s_[..., 2:5], "again": np.s_[..., :2]}
    expected = {name: CUBE[region] for name, region in regions.items()}
    parts = {name: np.zeros(part.shape, np.float64) for name, part in expected.items()}
    checkpoint = ferry.open(path)
    checkpoint.load_into([("cube", regions[name], part) for name, part in parts.items()])
    assert all((parts[name] == expected[name]).all() for name in parts)

    pager = ferry.Pager("cpu")
    for key in ("first", "second"):
        pager.add_parts(key, checkpoint, [(name, "cube", part) for name, part in regions.items()])
        with pager.acquire(key) as lease:
            assert_has({name: lease[name] for name in regions}, expected)


def test_a_zero_copy_tensor_outlives_its_checkpoint_and_can_be_written(path):
    checkpoint = ferry.open(path)
    array = checkpoint.load("cpu", read="zero-copy").pop("cube")
    assert checkpoint.read_stats().zero_copy_bytes == sum(t.nbytes for t in TENSORS.values())
    tensor = torch.from_dlpack(array.into_buffer())
    del checkpoint, array
    gc.collect()
    assert tensor.neg_().sum() == -CUBE.sum()
    assert_has(ferry.open(path).load("cpu", read=ferry.ReadMode.ZeroCopy), TENSORS)


@pytest.mark.parametrize("in_background", [False, True])
def test_nested_dictionaries_are_saved_with_dotted_names(tmp_path, in_background):
    weight = CUBE.copy()
    state = {"model": {"weight": weight}, "optimizer": {"state": {0: {"step": np.ones(1)}}}}
    if in_background:
        pending = ferry.save_async(tmp_path, state, {"step": "1"})
        pending.captured.synchronize()
        weight.fill(0)
        pending.completion.synchronize()
    else:
        ferry.save(tmp_path, state)
    saved = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert_has(saved, {"model.weight": CUBE, "optimizer.state.0.step": np.ones(1)})
    with pytest.raises(TypeError, match=r'"optimizer\.lr"'):
        ferry.save(tmp_path, {"optimizer": {"lr": 0.1}})


def test_a_background_save_takes_the_options_of_a_blocking_one(tmp_path):
    options = {"only_this_file": True, "flush": False, "keep_empty_metadata": True}
    ferry.save(tmp_path / "now", {"x": CUBE}, **options)
    ferry.save_async(tmp_path / "later", {"x": CUBE}, **options).completion.synchronize()
    assert (tmp_path / "later").read_bytes() == (tmp_path / "now").read_bytes()
    assert b"__metadata__" in (tmp_path / "later").read_bytes()


def test_exit_waits_for_a_save_and_its_callback(tmp_path):
    program = """
        import time
        def progress(done, total):
            time.sleep(0.1)
            print("progress")
        ferry.save_async(sys.argv[1], {"x": memoryview(b"abc").cast("b")}, progress=progress)
    """
    result = run(program, tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "progress\n", "")
    assert bytes(ferry.open(tmp_path).load("cpu")["x"].view().as_bytes()) == b"abc"


INTERRUPT_AT_FIRST_PROGRESS = """
        import os, signal, time, numpy as np
        calls = []
        def progress(done, total):
            calls.append(done)
            if len(calls) == 1:
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
            calls.append("returned")
"""


def test_an_uncaught_ctrl_c_in_a_save_leaves_nothing(tmp_path):
    program = """
        tensors = {str(i): np.ones(8) for i in range(50)}
        ferry.save(sys.argv[1], tensors, max_shard_size=64, progress=progress)
    """
    assert "KeyboardInterrupt" in run(INTERRUPT_AT_FIRST_PROGRESS + program, tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_load_into_has_stopped_when_ctrl_c_is_raised(path):
    program = """
        target = ferry.BufferView(np.zeros(3 << 20, np.int32))
        try:
            ferry.open(sys.argv[1]).load_into({"long": target}, progress=progress)
        except KeyboardInterrupt:
            seen = list(calls)
            time.sleep(0.5)
            print(seen[-1], seen == calls)
    """
    assert run(INTERRUPT_AT_FIRST_PROGRESS + program, path).stdout == "returned True\n"


def test_errors_are_those_that_pythons_own_calls_raise(path):
    program = """
        import os, resource
        def tell(action):
            try:
                action()
            except ferry.IoError as error:
                print(error.errno, isinstance(error, PermissionError))
        tensors = {"x": memoryview(bytes(9000)).cast("b")}
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        tell(lambda: ferry.save(sys.argv[1], tensors))
        os.chmod(sys.argv[1], 0)
        if os.geteuid() == 0:
            os.setuid(65534)
        tell(lambda: ferry.open(sys.argv[1]))
    """
    assert run(program, path).stdout == f"{errno.EFBIG} False\n{errno.EACCES} True\n"
    with pytest.raises(NotADirectoryError) as raised:
        ferry.open(path / "inside")
    assert isinstance(raised.value, FileNotFoundError)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.errno) == (ferry.NotAFolderError, errno.ENOTDIR)
    with pytest.raises(FileNotFoundError):
        ferry.open(path.parent / "absent", variant="fp16")


def test_a_spawned_worker_opens_a_checkpoint_again(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    checkpoint = ferry.open(".")
    monkeypatch.chdir("/")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert (
            worker.submit(repr, checkpoint).result()
            == f'Checkpoint("{checkpoint.path}", 2 tensors)'
        )
    with pytest.raises(TypeError, match="only a checkpoint of local files"):
        pickle.dumps(ferry.open(memoryview(path.read_bytes())))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="skipped: there is no affinity")
def test_a_forked_worker_follows_its_own_affinity():
    program = """
        import os
        ferry.worker_threads()
        if os.fork() == 0:
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
            ferry.copy(bytearray(8 << 20), bytes(8 << 20))
            print(ferry.worker_threads(), len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(program).stdout == "1 1\n"


def test_a_file_beside_the_checkpoint_can_be_read(tmp_path):
    ferry.save(tmp_path, {"a": np.zeros(1)})
    (tmp_path / "config.json").write_bytes(b"{}\xff")
    checkpoint = ferry.open(tmp_path)
    assert checkpoint.read_beside("config.json") == b"{}\xff"
    assert checkpoint.read_beside("absent.json") is None
    assert ferry.open(memoryview(checkpoint.path.read_bytes())).read_beside("config.json") is None
    with pytest.raises(ValueError, match="is not a file's name"):
        checkpoint.read_beside("../config.json")
    os.truncate(tmp_path / "config.json", (64 << 20) + 1)
    with pytest.raises(OSError, match="at most"):
        checkpoint.read_beside("config.json")


def test_a_child_forked_during_a_save_holds_up_no_later_one(tmp_path):
    program = """
        import os, numpy as np
        lifeline, held = os.pipe()
        def fork_once(done, total, forked=[]):
            if not forked:
                forked.append(True)
                if os.fork() == 0:
                    os.close(held)
                    os.read(lifeline, 1)  # It lives as long as its parent.
                    os._exit(0)
        ferry.save(sys.argv[1], {"x": np.ones(1)}, progress=fork_once)
        ferry.save(sys.argv[1], {"x": np.full(1, 2.0)})
        print(np.asarray(ferry.open(sys.argv[1]).load("cpu")["x"]), *os.listdir(sys.argv[1]))
    """
    assert run(program, tmp_path).stdout == "[2.] model.safetensors\n"

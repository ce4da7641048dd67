"""Every other scheme, through fsspec."""

import pickle
import sys

import fsspec
import pytest
import safetensors.numpy
from fsspec.implementations.memory import MemoryFileSystem

from harness import use_python_package
from samples import INDEX, ONE_FILE, assert_loads, sharded, tensors, write

use_python_package()

import tensorferry as ferry  # noqa: E402


def test_a_url_finds_its_file_system_and_survives_a_pickle(tmp_path):
    write(tmp_path, sharded())
    for name, contents in sharded().items():
        fsspec.filesystem("memory").pipe_file(f"{tmp_path}/{name}", contents)
    for url in f"file://{tmp_path}", f"memory:/{tmp_path}":
        checkpoint = ferry.open(url + "/")
        assert checkpoint.location == f"{url}/{INDEX}"
        assert_loads(pickle.loads(pickle.dumps(checkpoint)))


def test_a_given_file_system_takes_over_the_librarys_own_schemes():
    class Bucket(MemoryFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("s3://"))

    Bucket().pipe_file("s3://taken/model.safetensors", ONE_FILE["model.safetensors"])
    checkpoint = ferry.open("s3://taken", filesystem=Bucket())
    assert_loads(checkpoint)
    assert checkpoint.location is None


def test_a_change_is_noticed_though_listings_are_cached():
    class Caching(MemoryFileSystem):
        """As in s3fs and gcsfs, `info` answers from the folder's listing while that is cached."""

        def ls(self, path, detail=True):
            self.dircache[path] = super().ls(path)
            return super().ls(path, detail)

        def info(self, path):
            listed = {each["name"]: each for each in self.dircache.get(self._parent(path), [])}
            return listed.get(path) or super().info(path)

        def invalidate_cache(self, path):
            self.dircache.pop(path, None)

    files = Caching()
    files.pipe_file("/cached/model.safetensors", ONE_FILE["model.safetensors"])
    checkpoint = ferry.open("/cached", filesystem=files)
    files.ls("/cached")
    files.pipe_file("/cached/model.safetensors", safetensors.numpy.save(tensors(seed=1)))
    with pytest.raises(ferry.IoError, match="changed since it was opened"):
        checkpoint.load("cpu")


def test_a_bucket_that_may_not_be_listed_can_be_converted(tmp_path):
    class GetOnly(MemoryFileSystem):
        def ls(self, path, detail=True):
            raise PermissionError("Access Denied")

    files = GetOnly()
    files.pipe({f"/unlisted/{name}": contents for name, contents in sharded().items()})
    checkpoint = ferry.open(f"/unlisted/{INDEX}", filesystem=files)
    with pytest.warns(UserWarning, match="Access Denied"):
        ferry.convert(checkpoint, f"{tmp_path}/")
    assert_loads(ferry.open(tmp_path))


def test_what_is_lacking_is_named(monkeypatch):
    with pytest.raises(ferry.UnsupportedError, match="unheard:// is read through fsspec"):
        ferry.open("unheard://user:SECRET@host/file")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ferry.UnsupportedError, match="memory:// is read through fsspec"):
        ferry.open("memory://file")


def test_a_chain_of_file_systems_opens():
    MemoryFileSystem().pipe_file("/chained/model.safetensors", ONE_FILE["model.safetensors"])
    assert_loads(ferry.open("simplecache::memory://chained/model.safetensors"))


def test_a_change_of_the_hubs_blob_is_noticed():
    class AsTheHub(MemoryFileSystem):
        def info(self, path):
            entry = super().info(path)
            return {
                "type": entry["type"],
                "size": entry["size"],
                "blob_id": hash(self.cat_file(path)),
            }

    files = AsTheHub()
    files.pipe_file("/blob.safetensors", ONE_FILE["model.safetensors"])
    checkpoint = ferry.open("/blob.safetensors", filesystem=files)
    files.pipe_file("/blob.safetensors", safetensors.numpy.save(tensors(seed=1)))
    with pytest.raises(ferry.IoError, match="changed since it was opened"):
        checkpoint.load("cpu")

"""Small checkpoints, each larger than what the first request for a file fetches."""

import json

import numpy as np
import safetensors.numpy

INDEX = "model.safetensors.index.json"


def tensors(seed=0, count=2, size=50_000):
    random = np.random.default_rng(seed)
    return {f"t{i}": random.random(size, np.float32) for i in range(count)}


TENSORS = tensors()
ONE_FILE = {"model.safetensors": safetensors.numpy.save(TENSORS)}


def sharded(contents=TENSORS, shard_name="model-{:05}-of-{:05}.safetensors"):
    shards = {name: shard_name.format(i + 1, len(contents)) for i, name in enumerate(contents)}
    files = {shards[name]: safetensors.numpy.save({name: contents[name]}) for name in contents}
    return files | {INDEX: json.dumps({"weight_map": shards}).encode()}


def write(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)


def assert_loads(checkpoint, expected=TENSORS):
    arrays = checkpoint.load("cpu")
    assert arrays.keys() == expected.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.from_dlpack(array), expected[name], strict=True)

"""One load from a server, until every byte is in memory. `path` is the file that it serves."""

import json
import mmap
import os
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import obstore
import obstore.store
import safetensors.torch
import torch

import tensorferry.torch
from bench import loaders
from bench.loaders import Load

_RANGE = 8 << 20


def ferry(url: str, settings: Mapping[str, str], path: Path) -> Load:
    os.environ.update(settings)
    return loaders.into_torch(lambda _: tensorferry.torch.load_file(f"{url}/{path.name}"), path)


def runai(url: str, settings: Mapping[str, str], clients: int, path: Path) -> Load:
    """The streamer runs 8 clients by default, each with many connections."""
    import runai_model_streamer_s3  # noqa: F401  # Imported here so that the import is not timed.

    os.environ.update(settings)
    os.environ["RUNAI_STREAMER_CONCURRENCY"] = str(clients)
    os.environ["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"
    return loaders.into_torch(lambda _: loaders.runai(f"{url}/{path.name}"), path)


def _store(url: str) -> Any:
    return obstore.store.from_url(url, client_options={"allow_http": True})


def obstore_ranges(url: str, settings: Mapping[str, str], connections: int, path: Path) -> Load:
    """Reads the header, and then the rest in equal ranges, into one buffer."""
    os.environ.update(settings)

    def read(_: Path) -> dict[str, torch.Tensor]:
        get = partial(obstore.get_range, _store(url), path.name)
        start = bytes(get(start=0, length=1 << 16))
        data_offset = 8 + int.from_bytes(start[:8], "little")
        header = json.loads(start[8:data_offset])
        header.pop("__metadata__", None)
        size = max(entry["data_offsets"][1] for entry in header.values())
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        data = torch.frombuffer(memory, dtype=torch.uint8)

        def fetch(at: int) -> None:
            piece = memoryview(get(start=data_offset + at, length=min(_RANGE, size - at)))
            data.numpy()[at : at + len(piece)] = piece

        with ThreadPoolExecutor(connections) as threads:
            [*threads.map(fetch, range(0, size, _RANGE))]
        return {name: data[slice(*entry["data_offsets"])] for name, entry in header.items()}

    return loaders.into_torch(read, path)


def _curl(url: str, name: str, target: Path) -> None:
    subprocess.run(["curl", "-fsS", "--noproxy", "*", "-o", target, f"{url}/{name}"], check=True)


def _obstore_to_file(url: str, name: str, target: Path) -> None:
    store = _store(url)
    size = obstore.head(store, name)["size"]
    with target.open("wb") as file, ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as threads:

        def fetch(at: int) -> None:
            piece = obstore.get_range(store, name, start=at, length=min(_RANGE, size - at))
            os.pwrite(file.fileno(), memoryview(piece), at)

        [*threads.map(fetch, range(0, size, _RANGE))]


def download(client: str, url: str, path: Path) -> Load:
    """Downloads to a file, unflushed. safetensors then maps the file, and every page is read."""
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:

        def read(_: Path) -> dict[str, torch.Tensor]:
            {"curl": _curl, "obstore": _obstore_to_file}[client](url, path.name, Path(file.name))
            state: dict[str, torch.Tensor] = safetensors.torch.load_file(file.name)
            return state

        return loaders.touching_pages(read, path)

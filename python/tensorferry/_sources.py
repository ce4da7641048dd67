"""Adapts Python's files and fsspec's file systems to sources that read ranges of bytes."""

import errno
import io
import os
import posixpath
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

from tensorferry._core import UnsupportedError


class BinaryFile(Protocol):
    """An open file that can seek, such as `io.BytesIO` or a member of a zip archive."""

    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int = 0, /) -> int: ...
    def tell(self) -> int: ...


class AbstractFileSystem(Protocol):
    """An fsspec file system."""

    def info(self, path: str) -> dict[str, Any]: ...
    def ls(self, path: str, detail: bool) -> list[str]: ...
    def cat_file(self, path: str, start: int, end: int) -> bytes: ...


Contents: TypeAlias = memoryview | BinaryFile

# The keys of fsspec's `info` that change when a file's contents do.
_VERSION_KEYS = (
    *("size", "ETag", "etag", "generation", "blob_id", "sha", "ino"),
    *("mtime", "created", "LastModified", "last_modified", "modify", "modificationTime"),
)
_CONCURRENT_PROTOCOLS = "memory", "file", ("file", "local")

Read: TypeAlias = Callable[[int, int], bytes]  # Given an offset and a size.


@dataclass(frozen=True)
class Source:
    name: str
    size: int
    read: Read  # Any thread may call it.
    is_concurrent: bool  # Whether several reads at once are faster than one at a time.


class ReadLock:
    """Serialises reads that share one file position, and refuses them in a forked child."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = os.getpid()

    def around(self, read: Read) -> Read:
        def locked_read(offset: int, size: int) -> bytes:
            if os.getpid() != self._process:
                raise OSError("it was opened before fork(); open it again in this process")
            with self._lock:
                return read(offset, size)

        return locked_read


def _completing(read_some: Read) -> Read:
    """Wraps a read that may return too few bytes, so that it stops only at the end of the file."""

    def read(offset: int, size: int) -> bytes:
        parts = []
        while size > 0 and (part := read_some(offset, size)):
            parts.append(part)
            offset, size = offset + len(part), size - len(part)
        return b"".join(parts)

    return read


def of_file(file: BinaryFile) -> Source:
    if isinstance(file, io.TextIOBase):
        raise TypeError('open: the file is open as text; open it with "rb"')
    file.seek(0, io.SEEK_END)
    name = getattr(file, "name", None)
    make = partial(Source, name if isinstance(name, str) else "the file object", file.tell())

    raw = file.raw if isinstance(file, io.BufferedReader | io.BufferedRandom) else file
    if type(raw) is io.FileIO:
        return make(_completing(lambda offset, size: os.pread(raw.fileno(), size, offset)), True)

    def seek_and_read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    return make(ReadLock().around(_completing(seek_and_read)), False)


class FileSystem:
    def __init__(self, files: AbstractFileSystem, url_prefix: str | None = None) -> None:
        self._files = files
        self._url_prefix = url_prefix  # With a file's name after it, this is the file's URL.
        # Other file systems, such as an archive's, read all their files through one position.
        protocol = getattr(files, "protocol", "")
        is_concurrent = getattr(files, "async_impl", False) or protocol in _CONCURRENT_PROTOCOLS
        self._read_lock = None if is_concurrent else ReadLock()

    def _current_info(self, name: str) -> dict[str, Any]:
        # Cloud file systems would otherwise answer from their cached listing of the folder.
        if invalidate_cache := getattr(self._files, "invalidate_cache", None):
            invalidate_cache(posixpath.dirname(name))
        return self._files.info(name)

    def open(self, name: str) -> Source | None:
        try:
            opened = self._current_info(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if opened["type"] == "directory":
            return None
        if opened["size"] is None:
            raise OSError("the file system does not know its size")

        def read(offset: int, size: int) -> bytes:
            data = self._files.cat_file(name, start=offset, end=offset + size)
            now = self._current_info(name)
            if any(now.get(key) != opened.get(key) for key in _VERSION_KEYS):
                raise OSError(errno.ESTALE, "changed since it was opened; open it again")
            return data

        guarded = self._read_lock.around(read) if self._read_lock else read
        return Source(name, opened["size"], guarded, is_concurrent=not self._read_lock)

    def list(self, folder: str) -> list[str]:
        try:
            paths = self._files.ls(folder, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [posixpath.basename(path.rstrip("/")) for path in paths]

    def location_of(self, name: str) -> str:
        return "" if self._url_prefix is None else self._url_prefix + name


def of_url(location: bytes) -> tuple[FileSystem, str] | None:
    """Returns fsspec's file system for a URL and the file's name in it, or None if it is no URL."""
    url = os.fsdecode(location)
    scheme = re.match(r"(?:[a-z][a-z0-9+]*::)*[a-z][a-z0-9+]*(?=://)", url)  # As in "zip::s3://".
    if not scheme:
        return None
    try:
        import fsspec

        files, name = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UnsupportedError(f"open: {scheme[0]}:// is read through fsspec: {error}") from error
    prefix = url.rstrip("/").removesuffix(name)
    return FileSystem(files, prefix if url.startswith(prefix + name) else None), name

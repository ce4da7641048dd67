"""Writes gpu-check.pyz, a zip file that Python runs. CMakeLists.txt says what goes into it."""

import argparse
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

Entry = tuple[str, bytes]

# Python 3.10 could not even compile the check.
_MAIN = b"""import sys

if sys.version_info < (3, 11):
    sys.exit("the GPU check needs Python 3.11 or later")

from gpu_check.check import main

main()
"""


def _stripped(path: str, strip: str) -> bytes:
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run([strip, "-o", output.name, path], check=True)
        return Path(output.name).read_bytes()


def _with_dependencies(library: Path) -> Iterator[Path]:
    yield library
    listed = subprocess.check_output(["ldd", library], text=True)
    for name, path in re.findall(r"(\S+) => (/.+) \(0x", listed):
        if not name.startswith(("libc.so", "libm.so")):
            yield Path(path)


def _entries(options: argparse.Namespace) -> Iterator[Entry]:
    yield "__main__.py", _MAIN
    for name, path in options.file:
        yield name, Path(path).read_bytes()
    for name, path in options.binary:
        yield name, _stripped(path, options.strip)
    for library in options.spare:
        yield from (
            (f"spare/{path.name}", path.read_bytes()) for path in _with_dependencies(library)
        )
    for path in sorted(options.wheels.glob("*.whl")):
        with zipfile.ZipFile(path) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("bundle", type=Path)
    option("--file", nargs=2, action="append", default=[], metavar=("NAME", "PATH"))
    option("--binary", nargs=2, action="append", default=[], metavar=("NAME", "PATH"))
    option("--spare", type=Path, action="append", default=[], help="a library that may be missing")
    option("--wheels", type=Path, required=True, help="a folder of wheels to unpack into it")
    option("--strip", required=True, help="the path of the strip program")
    options = parser.parse_args()
    entries = dict(_entries(options))
    with zipfile.ZipFile(options.bundle, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, contents in entries.items():
            bundle.writestr(name, contents)


if __name__ == "__main__":
    main()

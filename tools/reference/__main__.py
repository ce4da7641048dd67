"""Writes the C++ and the Python reference. Neither needs a compiler or the built package."""

import argparse
import difflib
import sys
from pathlib import Path

from reference import cpp, python
from reference.page import UnreadableError

TOP = Path(__file__).parents[2]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/reference/run", description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a page is out of date"
    )
    options = parser.parse_args()
    try:
        pages = {
            "docs/reference/cpp.md": cpp.reference(TOP / "include/ferry"),
            "docs/reference/python.md": python.reference(TOP / "python/tensorferry"),
        }
    except UnreadableError as error:
        sys.exit(f"reference: {error}")

    stale = []
    for name, text in pages.items():
        path = TOP / name
        if not options.check:
            path.write_text(text, "utf-8")
        elif (committed := path.read_text("utf-8")) != text:
            old, new = committed.splitlines(keepends=True), text.splitlines(keepends=True)
            sys.stdout.writelines(difflib.unified_diff(old, new, name, "generated", n=1))
            stale.append(name)
    if stale:
        sys.exit(f"reference: out of date: {', '.join(stale)}; run: tools/reference/run")


if __name__ == "__main__":
    main()

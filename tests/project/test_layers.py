"""Each folder includes only those above it in docs/architecture.md."""

import re

from harness import TOP

LAYERS = ["base", "io", "kernels", "encodings", "formats", "remote", "memory", "backends"]
LAYERS += ["runtime", "transfer", "checkpoint", "pager"]


def includes(folder):
    """Yields (file, opening bracket, header) for every include under a folder."""
    for path in sorted((TOP / folder).rglob("*.[ch]pp")):
        for bracket, header in re.findall(
            r'^\s*#\s*include ([<"])(.+)[>"]', path.read_text(), re.M
        ):
            yield path.relative_to(TOP), bracket, header


def test_every_folder_of_the_library_is_a_layer():
    assert {path.name for path in (TOP / "src").iterdir() if path.is_dir()} == set(LAYERS)


def test_a_layer_uses_only_those_before_it():
    for rank, layer in enumerate(LAYERS):
        later = tuple(f"{name}/" for name in LAYERS[rank + 1 :])
        for path, _, header in includes(f"src/{layer}"):
            assert not header.startswith((*later, "..")), f"{path} includes {header}"


def test_nothing_else_knows_which_back_ends_there_are():
    for path, _, header in includes("src"):
        if header.startswith("backends/") and path.parts[1] != "backends":
            assert header == "backends/builtin.hpp", f"{path} includes {header}"


def test_public_headers_need_only_the_standard_library():
    for path, bracket, header in includes("include"):
        assert bracket == "<", f"{path} includes {header}"
        assert re.fullmatch(r"[a-z_]+|ferry/.+", header), f"{path} includes {header}"


def test_programs_use_only_the_public_headers():
    private = (*(f"{layer}/" for layer in LAYERS), "..", "ferry/detail/")
    for folder in ["cli", "bench", "examples", "python", "tests/conformance"]:
        for path, _, header in includes(folder):
            assert not header.startswith(private), f"{path} includes {header}"

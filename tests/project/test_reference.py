"""docs/reference is complete, going by readers that share no code with its generator."""

import importlib
import inspect
import re

import pytest
from test_public_names import HEADERS, code_of, public_names, words_in

from harness import TOP, use_python_package


def code_in_section(page, title):
    sections = (TOP / "docs/reference" / page).read_text("utf-8").split("\n## ")
    text = "".join(section for section in sections if section.startswith(f"{title}\n"))
    return re.findall(r"^```\S+\n(.*?)^```$", text, re.M | re.S)


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_it_has_every_name_of_a_header(header):
    outer, members = public_names(header.read_text())
    listed = words_in(code_of("".join(code_in_section("cpp.md", header.name))))
    # A header may declare another header's class, or WebGPU's, without defining it.
    only_declared = set(re.findall(r"^(?:class|struct) (\w+);", header.read_text(), re.M))
    assert (outer | members) - only_declared - listed == set()


@pytest.mark.parametrize("name", ["tensorferry", "tensorferry.safetensors", "tensorferry.torch"])
def test_it_has_every_name_of_a_built_module(name):
    use_python_package()
    module = importlib.import_module(name)
    blocks = code_in_section("python.md", name)
    missing = []
    for export in getattr(module, "__all__", vars(module)):
        value = getattr(module, export)
        if export.startswith("_") or inspect.ismodule(value):
            continue
        block = next((each for each in blocks if re.search(rf"^(\w+ )?{export}\b", each, re.M)), "")
        is_class = inspect.isclass(value) and value.__name__ == export
        names = {export, *(vars(value) if is_class else ())} - words_in(block)
        # nanobind writes no stub for a name that starts or ends with an underscore.
        missing += [f"{export}: {each}" for each in names if not each.startswith("_")]
    assert missing == []

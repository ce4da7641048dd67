"""Every example in the docs builds outside the checkout, against the installed library, and runs.

A C++ example is either a whole program, or statements, which are run as the body of a function.
A Python example is a whole program, in a folder that holds GPT-2 as `gpt2`.
An example may say what it prints in a `text` block that follows it directly.
"""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from harness import TOP, use_python_package
from models import downloaded_folder

PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


def blocks(language):
    """Yields (name, code, what it prints or None) for each block of a language."""
    pattern = rf"^```{language}\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?"
    for page in PAGES:
        for number, match in enumerate(re.finditer(pattern, page.read_text(), re.M | re.S)):
            yield f"{page.stem.lower().replace('-', '_')}_{number}", *match.groups()


EXAMPLES = list(blocks("cpp"))
COMMANDS = [
    line for _, code, _ in blocks("sh") for line in code.splitlines() if line.startswith("ferry ")
]


def one_program():
    """All the examples in one file, which is much quicker to build. Its argument picks one."""
    headers, functions, calls = {"#include <string>"}, [], []
    for name, code, _ in EXAMPLES:
        headers.update(re.findall(r"^#include .*", code, re.M))
        code = re.sub(r"^#include .*", "", code, flags=re.M)
        if "int main()" not in code:
            code = f"int main() {{\n{code}}}\n"
        functions.append(f"namespace {name} {{\n{code.replace('int main()', 'void run()')}}}")
        calls.append(f'if (argv[1] == std::string("{name}")) return {name}::run(), 0;')
    return "\n".join(
        [*sorted(headers), *functions, "int main(int, char** argv) {", *calls, "return 1; }"]
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory, installed):
    """A user's folder: the installed library, a model, and the manual's CMake project, built."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "installed").symlink_to(installed)

    (folder / "gpt2").mkdir()
    weights = {"wte.weight": np.ones((16, 768), np.float32), "ln_f.bias": np.ones(768, np.float32)}
    safetensors.numpy.save_file(weights, folder / "gpt2/model.safetensors")

    [(_, cmake_lists, _)] = blocks("cmake")
    (folder / "CMakeLists.txt").write_text(cmake_lists)
    (folder / "main.cpp").write_text(one_program())
    configure = ["cmake", "-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={folder / 'installed'}"]
    subprocess.run(configure, cwd=folder, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    ("name", "printed"), [pytest.param(name, printed, id=name) for name, _, printed in EXAMPLES]
)
def test_example_runs(project, name, printed):
    output = subprocess.check_output([project / "build/app", name], cwd=project, text=True)
    assert printed is None or output == printed


@pytest.mark.parametrize(
    ("code", "printed"),
    [pytest.param(code, printed, id=name) for name, code, printed in blocks("python")],
)
def test_python_example_runs(tmp_path, code, printed):
    use_python_package()
    (tmp_path / "gpt2").symlink_to(downloaded_folder("openai-community/gpt2"))
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed is None or output == printed


@pytest.mark.parametrize("command", COMMANDS)
def test_command_runs(project, command):
    environment = os.environ | {"PATH": str(project / "installed/bin")}
    assert subprocess.check_output(command, shell=True, cwd=project, env=environment)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"[\w`>+]\]\((?!https?:)([^)#\s]+)#?([^)\s]*)\)", page.read_text())
    for target, anchor in links:
        assert (page.parent / target).exists(), target
        assert not anchor or anchor in anchors(page.parent / target), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_files_named_in_code_font_exist(page):
    """The manual cannot link outside docs/, so it names such files instead."""
    folders = "bench|examples|include|python|src|tests|tools"
    for path in re.findall(rf"`((?:{folders})/[\w./-]+)", page.read_text()):
        assert (TOP / path).exists(), path


def test_the_index_links_to_every_page():
    index = TOP / "docs/index.md"
    linked = set(re.findall(r"\]\(([\w-]+\.md)", index.read_text()))
    assert {page.name for page in index.parent.glob("*.md")} - linked == {index.name}

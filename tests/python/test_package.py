"""The stubs, the docstrings and the example."""

import inspect
import re
import subprocess
import sys

import tensorferry as ferry
import tensorferry.torch
from harness import TOP
from models import downloaded


def test_the_stubs_are_those_of_the_module(tmp_path):
    subprocess.run([TOP / "python/write-stubs", tmp_path / "_core.pyi"], check=True)
    committed = (TOP / "python/tensorferry/_core.pyi").read_text()
    assert (tmp_path / "_core.pyi").read_text() == committed, "run python/write-stubs"
    assert "ferry::" not in committed, "a type is not bound"


def test_every_function_and_class_has_a_docstring():
    def is_documented(member):
        # nanobind's own docstring is the signature, on a line of its own.
        return re.sub(rf"^{member.__name__}\(.*$", "", member.__doc__ or "", flags=re.M).strip()

    def public(scope):
        names = (name for name in vars(scope) if not name.startswith("_"))
        return [getattr(scope, name) for name in names if not name.endswith("Like")]

    members = public(ferry) + public(tensorferry.torch)
    members += [method for kind in members if inspect.isclass(kind) for method in public(kind)]
    assert len(members) > 200
    assert [member for member in members if callable(member) and not is_documented(member)] == []


def test_every_property_has_a_docstring():
    classes = [kind for kind in vars(ferry).values() if inspect.isclass(kind)]
    properties = {
        f"{kind.__name__}.{name}": member
        for kind in classes
        for name, member in vars(kind).items()
        if isinstance(member, property)
    }
    assert len(properties) > 150
    # With no docstring, nanobind gives the getter's signature.
    bare = [name for name, each in properties.items() if re.match(r"\(self|$", each.__doc__ or "")]
    assert bare == []


def test_two_ranks_each_load_half_and_together_match_one_process():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [*torchrun, TOP / "examples/sharded_load.py", downloaded("openai-community/gpt2")]
    printed = subprocess.check_output(command, text=True, timeout=240)
    half = 4 * (2 * 768 + 1) * 3072 // 2
    assert sorted(printed.splitlines()) == [
        "2 ranks agree with one process",
        f"rank 0 loaded {half} bytes",
        f"rank 1 loaded {half} bytes",
    ]

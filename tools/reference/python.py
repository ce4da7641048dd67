"""The Python reference: each public module's names as stubs. No module is imported."""

import ast
import copy
import inspect
import subprocess
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from reference.page import Entry, Section, UnreadableError, render

_INTRODUCTION = """
# Python reference

This page has every public name, by module. The examples elsewhere start with
`import tensorferry as ferry`. Most classes and functions wrap those of the same name in the
[C++ reference](cpp.md), whose comments say more.
"""
_SUPPORTING_TYPES = "These types appear in the signatures above. They are not there to be imported."
_WIDTH = 100


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


def _name(node: ast.stmt) -> str | None:
    """The name that a statement defines, if it defines one."""
    match node:
        case (
            ast.FunctionDef(name=name)
            | ast.AsyncFunctionDef(name=name)
            | ast.ClassDef(name=name)
            | ast.AnnAssign(target=ast.Name(id=name))
            | ast.Assign(targets=[ast.Name(id=name)])
        ):
            return name
    return None


class _Module:
    def __init__(self, package: "_Package", name: str, source: str) -> None:
        self.name = name
        self._package = package
        self._lines = source.splitlines()
        self.tree = ast.parse(source)
        self._definitions: dict[str, list[ast.stmt]] = {}
        self._imports: dict[str, str] = {}  # The full, dotted name of what each one is.
        self._exports: list[str] = []
        self._read(self.tree.body)

    def _read(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            if isinstance(node, ast.If):
                self._read(node.body + node.orelse)
            elif isinstance(node, ast.Import):
                self._imports |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                self._read_import(node)
            elif name := _name(node):
                self._definitions.setdefault(name, []).append(node)
                self._exports.append(name)

    def _read_import(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            is_star = alias.name == "*"
            for name in (
                self._package.module(str(node.module)).exports() if is_star else [alias.name]
            ):
                self._imports[alias.asname or name] = f"{node.module}.{name}"
                if is_star or alias.asname == name:  # Type checkers take these for exports.
                    self._exports.append(name)

    def exports(self) -> list[str]:
        """The names in `__all__` if there is one, or else every public one; and `__version__`."""
        names = [name for name in dict.fromkeys(self._exports) if not name.startswith("_")]
        match self._definitions.get("__all__"):
            case [ast.Assign(value=value)]:
                names = list(ast.literal_eval(value))
        return names + ["__version__"] * ("__version__" in self._definitions)

    def find(self, dotted: str) -> "tuple[_Module, str] | None":
        """Where a name that this module uses is defined, or None for another package's name."""
        if dotted in self._definitions:
            return self, dotted
        first, dot, rest = dotted.partition(".")
        module, _, name = (self._imports.get(first, first) + dot + rest).rpartition(".")
        return self._package.module(module).find(name) if self._package.has(module) else None

    def definitions(self, name: str) -> list[ast.stmt]:
        """More than one for a function with overloads."""
        return self._definitions[name]

    def comments(self, node: ast.stmt) -> list[str]:
        """The comments above an assignment and at its end, which `ast` does not keep."""
        first = node.lineno - 1
        while first > 0 and self._lines[first - 1].lstrip().startswith("#"):
            first -= 1
        after = self._lines[(node.end_lineno or 0) - 1].encode()[node.end_col_offset :].decode()
        lines = [*self._lines[first : node.lineno - 1], after]
        return [line.strip().removeprefix("# ") for line in lines if "#" in line]


class _Package:
    def __init__(self, folder: Path) -> None:
        self._paths = {}
        for path in sorted([*folder.rglob("*.py"), *folder.rglob("*.pyi")]):
            name = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
            self._paths[name.removesuffix(".__init__")] = path
        self._modules: dict[str, _Module] = {}

    def has(self, name: str) -> bool:
        return name in self._paths

    def module(self, name: str) -> _Module:
        if name not in self._modules:
            self._modules[name] = _Module(self, name, self._paths[name].read_text("utf-8"))
        return self._modules[name]

    def public_modules(self) -> list[_Module]:
        return [self.module(name) for name in sorted(self._paths) if "._" not in name]


def _wrapped(docstring: str, width: int) -> str:
    """The compiled module's docstrings have one long line for each paragraph."""
    return "\n".join(textwrap.fill(line, width) for line in docstring.splitlines())


def _docstring(node: ast.stmt | ast.Module) -> str:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return ast.get_docstring(node) or ""
    return ""


def _quoted(docstring: str) -> str:
    """A member's docstring as code, with room for its indentation and its quotes."""
    text = _wrapped(docstring, _WIDTH - 14)
    return f'"""{text} """' if text.endswith('"') else f'"""{text}"""'


class _Stubs(ast.NodeTransformer):
    """Writes one module's definitions as stubs, and notes the package's types that they mention."""

    def __init__(self, module: _Module, mentioned: list[tuple[_Module, str]]) -> None:
        self._module = module
        self._mentioned = mentioned

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        """Drops the module from a name of the package, as in `_write.Metadata`."""
        if found := self._module.find(ast.unparse(node)):
            self._mentioned.append(found)
            return ast.Name(found[1])
        return self.generic_visit(node)

    visit_Attribute = visit_Name  # noqa: N815

    def entries(self, name: str, hidden: Sequence[str] = ()) -> Iterator[Entry]:
        """`hidden` names members to leave out."""
        for node in self._module.definitions(name):
            comment = _wrapped(_docstring(node), _WIDTH)
            if isinstance(node, ast.Assign | ast.AnnAssign):
                yield Entry([name], self._code(node), "\n".join(self._module.comments(node)))
            else:
                yield Entry([name], self._definition(node, "", hidden), comment)

    def _code(self, node: ast.stmt) -> str:
        return ast.unparse(self.visit(copy.deepcopy(node)))

    def _definition(self, node: ast.stmt, docstring: str, hidden: Sequence[str] = ()) -> str:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            comments = [f"# {comment}" for comment in self._module.comments(node)]
            return "\n".join([*comments, self._code(node)])
        head = copy.copy(node)
        head.body = []
        body = [_quoted(docstring)] if docstring else []
        if isinstance(node, ast.ClassDef):
            body += self._members(node, hidden)
        return self._code(head) + "\n" + textwrap.indent("\n".join(body) or "...", "    ")

    def _members(self, node: ast.ClassDef, hidden: Sequence[str]) -> list[str]:
        members = []
        for member in node.body:
            if (name := _name(member)) and _is_public(name) and name not in hidden:
                members.append(self._definition(member, _docstring(member)))
            elif members and isinstance(member, ast.Expr):  # The docstring of the value above.
                members.append(_quoted(inspect.cleandoc(ast.literal_eval(member.value))))
        return members


def read_package(folder: Path) -> list[Section]:
    """A section for each public module, and one for the private types that they mention."""
    sections = []
    listed: set[tuple[_Module, str]] = set()
    mentioned: list[tuple[_Module, str]] = []
    for module in _Package(folder).public_modules():
        entries: list[Entry] = []
        for name in module.exports():
            if not (found := module.find(name)):
                raise UnreadableError(f"{module.name} exports {name}, but does not define it")
            listed.add(found)
            entries += _Stubs(found[0], mentioned).entries(found[1])
        sections.append(Section(module.name, _docstring(module.tree), entries))

    entries = []
    for found in mentioned:  # The list grows as these mention others.
        if found not in listed:
            listed.add(found)
            # Users are handed such objects, and never construct them.
            entries += _Stubs(found[0], mentioned).entries(found[1], ["__init__", "__slots__"])
    return [*sections, Section("Supporting types", _SUPPORTING_TYPES, entries)]


def reference(folder: Path) -> str:
    # Blocks that are marked `python` are examples, which the docs' tests would run.
    page = render(_INTRODUCTION, "Module", "py", read_package(folder))
    # Ruff formats the blocks of code in a page, which breaks long signatures into lines.
    name = str(folder.absolute() / "page.md")  # Ruff finds its settings from this path.
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", name]
    return subprocess.check_output(ruff, input=page, encoding="utf-8")

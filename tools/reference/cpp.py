"""The C++ reference: each header's declarations, without their bodies and private parts.

Tree-sitter parses one header at a time and follows no `#include`, so no compiler is needed.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from reference.page import Entry, Section, UnreadableError, render

_INTRODUCTION = """
# C++ reference

This page has every public declaration, by header. `<ferry/ferry.hpp>` includes every header unless
its section says otherwise. Names are in the namespace `ferry`, and what is in `ferry::detail` is
private. Function bodies and `[[nodiscard]]` are left out.
"""
_CLASSES = {"class_specifier", "struct_specifier"}
_TYPES = {*_CLASSES, "enum_specifier"}
_DIRECTIVES = {"preproc_call", "preproc_include"}
_NAMES = {"identifier", "operator_name", "qualified_identifier", "type_identifier"}
_NODISCARD = "[[nodiscard]] "


def _text(node: Node) -> str:
    return str(node.text.decode())


def _line(node: Node) -> int:
    return int(node.start_point.row)


def _unreadable(node: Node) -> UnreadableError:
    return UnreadableError(f"line {_line(node) + 1}: cannot read `{_text(node).splitlines()[0]}`")


def _descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _descendants(child)


def _parse(source: str) -> Node:
    # The grammar has no braced default arguments, so `= {}` is parsed as `= _{}`, and put back.
    source = re.sub(r"= \{", "= _{", source)
    root = Parser(Language(tree_sitter_cpp.language())).parse(source.encode()).root_node
    for node in _descendants(root):
        if node.is_error or node.is_missing:
            raise _unreadable(node if node.is_error else node.parent)
    return root


def _declared(node: Node) -> Node:
    """The declaration itself, inside any `template` and `friend`, or the type that it defines."""
    while node.type in ("template_declaration", "friend_declaration"):
        node = node.named_children[-1]
    defined = node.child_by_field_name("type")
    is_definition = defined and defined.type in _TYPES and defined.child_by_field_name("body")
    return defined if is_definition else node


def _name(node: Node) -> str:
    named = _declared(node)
    named = named.child_by_field_name("name") or named
    while named.type not in _NAMES:
        if not (named.type.endswith("declarator") or named.child_by_field_name("declarator")):
            raise _unreadable(node)
        named = named.child_by_field_name("declarator") or named.named_children[-1]
    return _text(named)


def _is_declaration_for_users(node: Node) -> bool:
    """False for a forward declaration, and for a class that is made a friend."""
    declared = _declared(node)
    if node.type == "friend_declaration":
        return declared.type in ("declaration", "function_definition")
    return declared.type not in _TYPES or declared.child_by_field_name("body") is not None


def _paragraphs(nodes: Sequence[Node]) -> Iterator[tuple[list[Node], list[Node]]]:
    """Runs of declarations, with the comments above each. A blank line or a comment ends a run."""
    comments: list[Node] = []
    run: list[Node] = []
    last_line = -1
    for node in nodes:
        is_trailing = _line(node) == last_line
        starts_anew = node.type == "comment" and run and not is_trailing
        if starts_anew or _line(node) > last_line + 1:
            yield comments, run
            comments, run = [], []
        (comments if node.type == "comment" and not run else run).append(node)
        last_line = node.end_point.row
    yield comments, run


def _comment_text(comments: Sequence[Node]) -> str:
    return "\n".join(re.sub(r"^///?<? ?", "", _text(comment)) for comment in comments)


def _without_nodiscard(code: str) -> str:
    """Parameters that were aligned after the attribute stay aligned."""
    lines, shift = [], ""
    for line in code.splitlines():
        if _NODISCARD in line:
            line, shift = line.replace(_NODISCARD, ""), " " * len(_NODISCARD)
        elif line.startswith(shift + " " * 4):
            line = line.removeprefix(shift)
        lines.append(line)
    return "\n".join(lines)


class _Header:
    def __init__(self, source: str) -> None:
        self.comments: list[str] = []
        self.entries: list[Entry] = []
        self._private_classes: dict[str, Node] = {}
        self._read_scope(_parse(source), "")

    def _read_scope(self, scope: Node, prefix: str) -> None:
        for comments, run in _paragraphs(scope.named_children):
            declarations: list[Node] = []
            for node in run:
                if node.type == "namespace_definition":
                    self._read_namespace(node, prefix, _comment_text(comments))
                elif node.type == "comment":
                    if declarations:  # Or else it is the comment that closes a namespace.
                        declarations.append(node)
                elif node.type not in _DIRECTIVES and _is_declaration_for_users(node):
                    declarations.append(node)
            if declarations:
                self._add(declarations, prefix, _comment_text(comments))
            elif comments and not run:
                self.comments.append(_comment_text(comments))

    def _read_namespace(self, node: Node, prefix: str, comment: str) -> None:
        name, body = _text(node.child_by_field_name("name")), node.child_by_field_name("body")
        if "detail" in name.split("::"):
            classes = (child for child in body.named_children if child.type in _CLASSES)
            self._private_classes |= {f"detail::{_name(each)}": each for each in classes}
        else:
            if comment:
                self.comments.append(comment)
            self._read_scope(body, f"{prefix}{name}::".removeprefix("ferry::"))

    def _add(self, declarations: Sequence[Node], prefix: str, comment: str) -> None:
        names = (prefix + _name(node) for node in declarations if node.type != "comment")
        # A static member that is defined outside its class is listed under the class.
        owners = (
            name if name.startswith("std::") else prefix + name.removeprefix(prefix).split("::")[0]
            for name in names
        )
        code = textwrap.dedent(self._lines(declarations)).replace("= _{", "= {")
        self.entries.append(Entry(list(dict.fromkeys(owners)), code, comment))

    def _lines(self, nodes: Sequence[Node]) -> str:
        """The declarations and comments, with the lines and the indentation that they had."""
        text, last_line, last_column = "", _line(nodes[0]) if nodes else 0, 0
        for node in nodes:
            newlines = min(_line(node) - last_line, 2)
            spaces = node.start_point.column - (0 if newlines else last_column)
            text += "\n" * newlines + " " * spaces
            text += _text(node) if node.type == "comment" else self._declaration(node)
            last_line, last_column = node.end_point
        return text

    def _declaration(self, node: Node) -> str:
        declared = _declared(node)
        body = declared.child_by_field_name("body")
        if node.type == "access_specifier":
            return f"{_text(node)}:"
        if body is None or declared.type == "enum_specifier":
            return _without_nodiscard(_text(node)).removesuffix(";") + ";"
        initialisers = [each for each in declared.children if each.type == "field_initializer_list"]
        end = [*initialisers, body][0].start_byte - node.start_byte
        head = _without_nodiscard(node.text[:end].decode().rstrip())
        if declared.type not in _CLASSES:
            return f"{head};"
        members = self._members(declared)
        for name, base in self._private_classes.items():
            head, count = re.subn(rf" : public {name}$", "", head)
            if count:  # Users cannot name the base class, but they call its members.
                members += "\n\n" + self._members(base).removeprefix(" public:\n")
        return f"{head} {{\n{members}\n{' ' * node.start_point.column}}};"

    def _members(self, definition: Node) -> str:
        """A class's public members, and its protected ones if users may derive from it."""
        shown = {"public"}
        if definition not in self._private_classes.values():
            shown.add("protected")
        access = "private" if definition.type == "class_specifier" else "public"
        members = []
        for node in definition.child_by_field_name("body").named_children:
            if node.type == "access_specifier":
                access = _text(node)
            # A friend function is public wherever it is declared.
            is_visible = access in shown or node.type == "friend_declaration"
            if is_visible and _is_declaration_for_users(node):
                members.append(node)
        return self._lines(members)


def read_header(name: str, source: str) -> Section:
    """Raises `UnreadableError` for a declaration that it cannot parse or name."""
    try:
        header = _Header(source)
    except UnreadableError as error:
        raise UnreadableError(f"{name}, {error}") from None
    return Section(name, "\n\n".join(header.comments), header.entries)


def _included(folder: Path, name: str, seen: set[str]) -> set[str]:
    """The header, and those that it includes directly or through others."""
    seen.add(name)
    for other in re.findall(r"#include <ferry/(.*)>", (folder / name).read_text("utf-8")):
        if other not in seen:
            _included(folder, other, seen)
    return seen


def reference(folder: Path) -> str:
    included = _included(folder, "ferry.hpp", set())
    sections = []
    for path in sorted(folder.glob("*.hpp")):
        section = read_header(path.name, path.read_text("utf-8"))
        if path.name not in included:
            remark = f"Include `<ferry/{path.name}>` yourself: `<ferry/ferry.hpp>` does not."
            section = Section(path.name, f"{remark}\n\n{section.comment}".strip(), section.entries)
        if section.entries:
            sections.append(section)
    # Blocks that are marked `cpp` are examples, which the docs' tests would compile.
    return render(_INTRODUCTION, "Header", "c++", sections)

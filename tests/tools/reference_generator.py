"""The generator of docs/reference, on small sources. `.ci/run docs` runs these tests."""

import sys
from textwrap import dedent

import pytest

from harness import TOP

sys.path.append(str(TOP / "tools"))

from reference import cpp, python
from reference.page import Entry, Section, UnreadableError, render


def entries_of(declarations, namespace="ferry"):
    source = f"#pragma once\nnamespace {namespace} {{\n\n{dedent(declarations)}\n}}  // namespace\n"
    return cpp.read_header("a.hpp", source).entries


def test_a_class_keeps_what_users_can_call_with_its_comments():
    [entry] = entries_of("""
        class Later;

        namespace detail {
        class Base {
         public:
          int inherited() const { return 1; }

         protected:
          int unreachable;
        };
        }

        /// A box.
        template <class T>
          requires std::is_integral_v<T>
        class [[nodiscard]] Box : public detail::Base {
         public:
          /// Throws.
          Box(Options options = {}) noexcept : secret_(options) {}
          [[nodiscard]] T get(int first,
                              int second) const { return {}; }
          struct Inner {
            int field = 0;  ///< Bytes.
          };

         private:
          friend struct detail::Internal;
          /// Private.
          int secret_;
        };
    """)
    code = """\
        template <class T>
          requires std::is_integral_v<T>
        class Box {
         public:
          /// Throws.
          Box(Options options = {}) noexcept;
          T get(int first,
                int second) const;
          struct Inner {
            int field = 0;  ///< Bytes.
          };

          int inherited() const;
        };"""
    assert entry == Entry(["Box"], dedent(code), "A box.")


def test_each_kind_of_declaration_is_named_and_gets_its_own_comment():
    entries = entries_of(
        """
        /// Two functions.
        const char* first();
        Device& second(int);
        /// An alias.
        using Alias = std::vector<int>;

        enum class Mode : std::uint8_t { On, Off };

        template <class T>
        concept Small = sizeof(T) < 4;

        inline constexpr int limit = 4;
        """,
        "ferry::backend",
    )
    assert [(entry.names, entry.comment) for entry in entries] == [
        (["backend::first", "backend::second"], "Two functions."),
        (["backend::Alias"], "An alias."),
        (["backend::Mode"], ""),
        (["backend::Small"], ""),
        (["backend::limit"], ""),
    ]


@pytest.mark.parametrize("source", ["int broken(;", "#if X\nint hidden();\n#endif"])
def test_what_it_cannot_read_is_an_error_and_is_never_skipped(source):
    with pytest.raises(UnreadableError, match=r"a\.hpp, line 4"):
        entries_of(source)


def package(tmp_path, **modules):
    (tmp_path / "pack").mkdir()
    for name, source in modules.items():
        (tmp_path / f"pack/{name}.py").write_text(dedent(source))
    return python.read_package(tmp_path / "pack")


def test_a_module_has_its_exports_wherever_they_are_defined(tmp_path):
    top, supporting = package(
        tmp_path,
        __init__='''
            """The package."""
            from pack._core import *
            from pack._more import exported as exported
            from pack._more import only_imported
        ''',
        _core='''
            import pack._more
            class Box:
                """A box."""
                size: int  # In bytes.
                def get(self, key: pack._more.Key) -> int:
                    """Blocks."""
                    return 1
                def _private(self): ...
        ''',
        _more="""
            Key = str | int  # Either.
            def exported(): return 1
            def only_imported(): ...
        """,
    )
    box = "class Box:\n    # In bytes.\n    size: int\n    def get(self, key: Key) -> int:\n"
    entries = [
        Entry(["Box"], box + '        """Blocks."""', "A box."),
        Entry(["exported"], "def exported():\n    ...", ""),
    ]
    assert top == Section("pack", "The package.", entries)
    assert supporting.entries == [Entry(["Key"], "Key = str | int", "Either.")]


def test_an_export_with_no_definition_is_an_error(tmp_path):
    with pytest.raises(UnreadableError, match="pack exports missing"):
        package(tmp_path, __init__='__all__ = ["missing"]')


def test_a_page_links_its_sections_and_escapes_only_prose():
    entry = Entry(["operator|"], "vector<T> f();", "A vector<T>, or `span<T>`.")
    lines = render("# Title", "Header", "c++", [Section("a_b.hpp", "", [entry])]).splitlines()
    assert r"| [a_b.hpp](#a_bhpp) | `operator\|` |" in lines
    assert "A vector&lt;T&gt;, or `span<T>`." in lines
    assert "vector<T> f();" in lines

"""Every name in a public header is used by the program public_names."""

import re

import pytest

from harness import TOP

HEADERS = sorted((TOP / "include/ferry").glob("*.hpp"))
KEYWORDS = re.compile(
    r"auto|bool|char|class|concept|const|constexpr|default|delete|double|enum|explicit|false|final"
    r"|float|friend|inline|int|namespace|noexcept|nullptr|operator|public|requires|static|struct"
    r"|true|using|virtual|void"
)
NOT_DECLARED = re.compile(
    r"@\s*(noexcept\s*)?:[\s\S]*"  # What a constructor initialises.
    r"|=[^,]*"  # A value.
    r"|\b(std|detail|ferry)(::\w+)+(<\w+,)?"  # Another namespace's name, with a first argument.
    r"|::\w+"
)


def code_of(text):
    """The text without comments, literals, preprocessor lines and attributes."""
    return re.sub(r"""//.*|/\*.*?\*/|"(\\.|[^"\\])*"|^#.*|\[\[.*?\]\]""", " ", text, flags=re.M)


def public_names(header):
    """The names that a header declares: those at the level of a namespace, and members."""
    code = code_of(header)
    parameters = re.findall(r"(\w+)\s*[,>]", " ".join(re.findall(r"template <[^<>]*>", code)))
    code = re.sub(r"template <[^<>]*>", "", code)
    while (flatter := re.sub(r"\([^()]*\)", " @ ", code)) != code:
        code = flatter
    inherited = re.findall(r": public detail::(\w+)", code)

    outer, members = set(), set()
    # For each open brace: what it began, whether users can name that, and can see this part of it.
    scopes = [("namespace", True, True)]
    for text, end in re.findall(r"(.*?)([{};]|\b(?:public|protected|private):)", code, re.S):
        kind, reachable, visible = scopes[-1]
        opened = re.search(r"\b(namespace|enum|class|struct)\s+(?:class\s+)?([\w:]+)", text)
        if visible and not (opened and opened[1] == "namespace"):
            words = re.findall(r"\b[A-Za-z_]\w*", NOT_DECLARED.sub("", text))
            (outer if kind == "namespace" else members).update(words)
        if end == "{" and opened and kind != "body":
            shown = (visible and "detail" not in opened[2]) or opened[2] in inherited
            scopes.append((opened[1], shown, shown and opened[1] != "class"))
        elif end == "{":
            scopes.append(("body", False, False))
        elif end == "}":
            scopes.pop()
        elif end != ";":
            scopes[-1] = (kind, reachable, reachable and end == "public:")

    def named(words):
        return {word for word in words - set(parameters) if not KEYWORDS.fullmatch(word)}

    return named(outer), named(members)


def words_in(text):
    return set(re.findall(r"\w+", text))


def test_the_reader_finds_what_is_public_and_nothing_else():
    header = """
        namespace ferry {
        namespace detail {
        void hidden();
        class Base { public: int inherited() const; protected: int kept; };
        class Other { public: int unseen; };
        }
        enum class Mode : std::uint8_t { On, Off };  // Not this.
        template <class U>
          requires std::is_integral_v<U>
        class [[nodiscard]] Box : public detail::Base {
         public:
          Box(int argument = {}) noexcept : secret_(argument) {}
          template <class T>
          T get() const { return T{local}; }
          struct Inner { int field = 0; };
         private:
          struct Node { int next; };
          int secret_;
        };
        std::string free_function(const Box& box);
        }
    """
    outer, members = public_names(header)
    assert outer == {"Mode", "Box", "free_function"}
    assert members == {"inherited", "On", "Off", "Box", "get", "Inner", "field"}


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_the_program_uses_every_name(header):
    sources = (TOP / "tests/project").glob("public_names*.[ch]pp")
    used = words_in(code_of("".join(source.read_text() for source in sources)))
    outer, members = public_names(header.read_text())
    assert (outer | members) - used == set()

"""Find the imports in Python source, and the names that it takes from them.

This goes by text and indentation, and not by `ast`. That cannot read Python 2, a notebook's `%magic` or a file with
one bad line, and it is several times slower.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

#: No real file comes near these. They keep a generated one from taking minutes.
MAX_NAME_LENGTH = 300
MAX_ALIASES = 50

_STRING_OR_COMMENT = re.compile(
    r"#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:"""|\\?\Z)'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:'''|\\?\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?",
    re.DOTALL,
)
_IMPORT = re.compile(
    r"[\n;][ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([\w\s,]*\)|(?:[\w \t,.*]|\\\n)*)", re.ASCII
)
_IMPORTED = re.compile(r"([A-Za-z_][\w.]*)(?:\s+as\s+(\w+))?", re.ASCII)
_LINE = re.compile(r"\n([ \t]*)(?=[^\s)\]}])(?:(if|elif|else|try|except|def|async def|with)\b)?([^\n]*)")
_CATCHES_ABSENCE = re.compile(r"^\s*:|\b(Import|ModuleNotFound|Attribute)Error\b|\b(Base)?Exception\b")
#: A condition with one of these words chooses between releases.
_TESTS_RELEASE = re.compile(
    r"(?i:version)|hasattr|getattr|TYPE_CHECKING|available|\b_?(?i:is_)?(PY|TF|tf)_?\d|_(GE|LT)_"
)
_ASSIGNED = re.compile(r"[ \t]*=(?!=)")
_PATCHED = re.compile(r"""sys\.modules\[\s*["']([\w.]+)["']\s*\]\s*=(?!=)""")


class Found(NamedTuple):
    """A dotted name that the source needs."""

    name: str
    line: int
    #: How many of its leading parts must be modules. It is 0 for an attribute, such as `numpy.float`.
    modules: int


@dataclass
class Scan:
    found: list[Found] = field(default_factory=list)
    #: The names that the source supplies itself, as with `np.float = float`.
    patched: set[str] = field(default_factory=set)


@dataclass
class _Block:
    """A statement such as `if` or `try`, with the blocks around it."""

    indent: int
    outer: _Block | None
    #: It may not run, so an import inside it is optional.
    is_conditional: bool
    #: It is written to cope with a missing name.
    is_guard: bool
    #: The `try` of an `except`.
    tried: _Block | None = None


def scan(source: str, is_of_interest: Callable[[str], bool]) -> Scan:
    """Return the unconditional imports, and the attributes of those modules that `is_of_interest` accepts."""
    result = Scan()
    if "import" not in source:
        return result
    if "sys.modules" in source:
        result.patched.update(_PATCHED.findall(source))
    text = _Text(source)
    targets: dict[str, set[str]] = {}
    needed: dict[str, str] = {}
    for match in _IMPORT.finditer(text.code):
        position = match.start() + 1
        is_needed = not text.is_optional(position)
        text.imports.append(match.span())
        for name, alias, target, modules in _imported(match[1], match[2]):
            targets.setdefault(alias, set()).add(target)
            if is_needed and not name.startswith(".") and len(name) <= MAX_NAME_LENGTH:
                result.found.append(Found(name, text.line(position), modules))
                needed[alias] = target
    aliases = [alias for alias in needed if alias and len(targets[alias]) == 1 and is_of_interest(needed[alias])]
    for alias in aliases[:MAX_ALIASES]:
        _add_attributes(result, text, alias, needed[alias])
    return result


def _imported(module: str | None, names: str) -> Iterator[tuple[str, str, str, int]]:
    """Yield each name of an import, the variable that it binds, what that then holds, and its count of modules."""
    if module and "*" in names:
        yield module, "", "", module.count(".") + 1
    for name, alias in _IMPORTED.findall(names.replace("\\", " ")):
        if module:
            yield f"{module}.{name}", alias or name, f"{module}.{name}", module.count(".") + 1
        elif alias:
            yield name, alias, name, name.count(".") + 1
        else:
            top = name.partition(".")[0]
            yield name, top, top, name.count(".") + 1


def _add_attributes(result: Scan, text: _Text, alias: str, target: str) -> None:
    code = text.code
    found: dict[str, Found] = {}
    # A pattern that starts with plain text is searched much faster, so the character before it is tested apart.
    for match in re.finditer(rf"{alias}((?:\.[A-Za-z_]\w*)+|(?= += ))", code, re.ASCII):
        start = match.start()
        name = target + match[1]
        if code[start - 1].isalnum() or code[start - 1] in "._" or len(name) > MAX_NAME_LENGTH:
            continue
        if not match[1]:
            if text.starts_statement(start):  # It now holds something else, as after `tf = tf.compat.v1`.
                break
        elif _ASSIGNED.match(code, match.end()):
            result.patched.add(name)
        elif not (name in found or text.is_in_import(start) or text.is_guarded(start)):
            found[name] = Found(name, text.line(start), 0)
    result.found += found.values()


class _Text:
    """Source with no strings and no comments. Each line keeps its number, and starts after a line break."""

    def __init__(self, source: str) -> None:
        self.code = "\n" + _STRING_OR_COMMENT.sub(_blank, source)
        #: Where each import statement starts and ends, in order.
        self.imports: list[tuple[int, int]] = []
        self._counted = (0, 0)

    def line(self, position: int) -> int:
        start, lines = self._counted if self._counted[0] <= position else (0, 0)
        self._counted = (position, lines + self.code.count("\n", start, position))
        return self._counted[1]

    def starts_statement(self, position: int) -> bool:
        return self.code[max(position - 100, 0) : position].rstrip(" \t").endswith("\n")

    def is_optional(self, position: int) -> bool:
        return any(block.is_conditional or block.is_guard for block in self._around(position))

    def is_in_import(self, position: int) -> bool:
        start, end = self.imports[bisect_right(self.imports, (position, 0)) - 1]
        return start <= position < end

    def is_guarded(self, position: int) -> bool:
        near = self.code[max(position - 200, 0) : position].rpartition("\n")[2]
        near += self.code[position : position + 200].partition("\n")[0]
        if ("if " in near and _TESTS_RELEASE.search(near)) or "hasattr" in near:
            return True
        return any(block.is_guard for block in self._around(position))

    def _around(self, position: int) -> Iterator[_Block]:
        if self.code[position - 1] == "\n" and self.code[position] not in " \t":
            return
        starts, blocks = self._blocks
        block = blocks[bisect_right(starts, position) - 1]
        while block:
            yield block
            block = block.outer

    @cached_property
    def _blocks(self) -> tuple[list[int], list[_Block | None]]:
        """Return the positions at which the innermost block changes, and that block from each on."""
        starts: list[int] = [0]
        blocks: list[_Block | None] = [None]
        current = None
        for match in _LINE.finditer(self.code):
            indent, keyword = len(match[1]), match[2]
            if not keyword and (current is None or indent > current.indent):
                continue
            before = None
            while current and current.indent >= indent:
                before, current = current, current.outer
            if keyword:
                current = _open(indent, keyword, match[3], current, before)
            starts.append(match.start())
            blocks.append(current)
        return starts, blocks


def _open(indent: int, keyword: str, rest: str, outer: _Block | None, before: _Block | None) -> _Block:
    """Return the block that a line opens. `before` is the one that it ends, such as the `try` of an `except`."""
    is_guard = keyword in ("if", "elif") and bool(_TESTS_RELEASE.search(rest))
    if before and keyword == "except":
        tried = before.tried or before
        tried.is_guard = tried.is_guard or bool(_CATCHES_ABSENCE.search(rest))
        return _Block(indent, outer, is_conditional=True, is_guard=True, tried=tried)
    if before and keyword in ("elif", "else"):
        is_guard = is_guard or before.is_guard
    if keyword == "with":
        is_guard = "suppress" in rest and bool(_CATCHES_ABSENCE.search(rest))
    always_runs = keyword in ("try", "with") or (keyword == "if" and "__name__" in rest)
    return _Block(indent, outer, not always_runs, is_guard)


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "#":
        return ""
    # The bracket keeps what follows a long string from looking like the start of a statement.
    return "(" + "\n" * text.count("\n") + ")"

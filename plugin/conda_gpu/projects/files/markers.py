"""Turn selectors and other conditions on the platform or on Python into PEP 508 markers."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import groupby
from typing import Any

from packaging.markers import InvalidMarker, Marker

from ...model import PLATFORMS
from .project import MAX_ENTRY_LENGTH, NOWHERE, Place

_MARKERS = {
    "linux-64": "sys_platform == 'linux' and platform_machine == 'x86_64'",
    "linux-aarch64": "sys_platform == 'linux' and platform_machine == 'aarch64'",
    "win-64": "sys_platform == 'win32'",
}
#: The selector words of conda-build, conda-lock and mamba, each with the supported platforms on which it holds.
_WORDS = {
    "linux": ("linux-64", "linux-aarch64"),
    "unix": ("linux-64", "linux-aarch64"),
    "linux64": ("linux-64",),
    "aarch64": ("linux-aarch64",),
    "win": ("win-64",),
    "win64": ("win-64",),
    "x86": ("linux-64", "win-64"),
    "x86_64": ("linux-64", "win-64"),
}
_OTHER_SYSTEMS = """
    osx osx64 arm64 win32 linux32 armv6l armv7l ppc64 ppc64le s390x riscv32 riscv64 emscripten wasi wasm32 zos freebsd
"""
_PYTHON_MINORS = range(5, 31)
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "in": "not in", "and": "or"}
_OPPOSITES |= {opposite: word for word, opposite in _OPPOSITES.items()}


def from_selector(selector: str, place: Place) -> str:
    """Return the marker for a selector such as `linux and x86_64`. It is empty for one that always holds."""
    marker = _translate(selector.strip())
    if marker is None:
        examples = "Use words such as linux, win, aarch64 and py>=310, joined by and, or and not."
        raise place.wrong(f"cannot evaluate the selector [{selector[:80]}]. {examples}")
    return marker


def is_selector(text: str) -> bool:
    """Return whether text has the words and the form of a selector. Most prose in brackets does not."""
    return bool(re.search("[a-z]", text)) and _translate(text.strip()) is not None


def for_platforms(platforms: Collection[str]) -> str:
    """Return the marker that holds on exactly these platforms. It is empty for all of them."""
    if len(platforms) == len(PLATFORMS):
        return ""
    if set(platforms) == set(_WORDS["linux"]):
        return "sys_platform == 'linux'"
    return " or ".join(_MARKERS[platform] for platform in sorted(platforms)) or NOWHERE


def platforms_of(target: str, place: Place) -> frozenset[str]:
    """Return the supported platforms that a pixi target, such as `unix` or `osx-arm64`, stands for."""
    if target in PLATFORMS:
        return frozenset([target])
    if target in ("linux", "unix", "win"):
        return frozenset(_WORDS[target])
    if not re.fullmatch(
        r"osx|macos|(osx|linux|win|emscripten|wasi|zos|freebsd)-(arm|ppc|s390|riscv|wasm|z|\d)\w*", target
    ):
        raise place.wrong(f"'{target[:80]}' is not a platform.")
    return frozenset()


def negated(marker: str, place: Place) -> str:
    """Return the marker that holds wherever this one does not. Markers have no `not`."""
    try:
        words = re.findall(r""""[^"]*"|'[^']*'|not in|[()]|[^\s()]+""", str(Marker(marker)))
    except (InvalidMarker, RecursionError):
        raise place.wrong(f"cannot read the marker '{marker}'.") from None
    if "~=" in words or "===" in words:
        raise place.wrong("a source's marker cannot have ~= or ===. Write it with >= and <.")
    # `and` binds more tightly than `or`, so each run of them needs brackets once the two are exchanged.
    grouped = {"(": "((", ")": "))", "or": ") and ("}
    return f"({' '.join(grouped.get(word) or _OPPOSITES.get(word, word) for word in words)})"


@cache
def _translate(selector: str) -> str | None:
    """Return the marker for a selector, or None if it is invalid. It is evaluated for each platform and Python."""
    if len(selector) > MAX_ENTRY_LENGTH:
        return None
    platforms_by_minors: dict[tuple[int, ...], list[str]] = {}
    try:
        tree = ast.parse(selector, mode="eval").body
        for platform in PLATFORMS:
            minors = tuple(minor for minor in _PYTHON_MINORS if _holds(tree, platform, minor))
            platforms_by_minors.setdefault(minors, []).append(platform)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    cases = []
    for minors, platforms in platforms_by_minors.items():
        if minors:
            parts = (for_platforms(platforms), _for_pythons(minors))
            cases.append(" and ".join(f"({part})" for part in parts if part))
    return " or ".join(cases) if cases else NOWHERE


def _for_pythons(minors: tuple[int, ...]) -> str:
    """Return the marker that holds for these minor versions of Python 3."""
    ranges = []
    for included, group in groupby(_PYTHON_MINORS, key=lambda minor: minor in minors):
        if not included:
            continue
        run = list(group)
        bounds = []
        if run[0] != _PYTHON_MINORS[0]:
            bounds.append(f"python_version >= '3.{run[0]}'")
        if run[-1] != _PYTHON_MINORS[-1]:
            bounds.append(f"python_version <= '3.{run[-1]}'")
        ranges.append(" and ".join(bounds))
    return " or ".join(ranges)


def _holds(node: ast.expr, platform: str, minor: int) -> bool:
    value = _evaluate(node, platform, minor)
    if not isinstance(value, bool):
        raise ValueError("not a condition")
    return value


def _evaluate(node: ast.expr, platform: str, minor: int) -> object:
    """Evaluate the few kinds of expression that selectors have. No code is run."""
    if isinstance(node, ast.BoolOp):
        values = [_holds(each, platform, minor) for each in node.values]
        return all(values) if isinstance(node.op, ast.And) else any(values)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return not _holds(node.operand, platform, minor)
    if isinstance(node, ast.Compare):
        return _compare(node, platform, minor)
    if isinstance(node, ast.Tuple):
        return tuple(_evaluate(each, platform, minor) for each in node.elts)
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, str)):
        return node.value
    if isinstance(node, ast.Name):
        return _evaluate_word(node.id, platform, minor)
    raise ValueError("not an expression that selectors have")


def _compare(node: ast.Compare, platform: str, minor: int) -> bool:
    """Evaluate a comparison, which may be a chain such as `38 < py <= 310`."""
    if any(type(each) not in _COMPARISONS for each in node.ops):
        raise ValueError("not a comparison that selectors have")
    sides = [_evaluate(each, platform, minor) for each in (node.left, *node.comparators)]
    return all(_COMPARISONS[type(each)](sides[n], sides[n + 1]) for n, each in enumerate(node.ops))


def _evaluate_word(word: str, platform: str, minor: int) -> object:
    if word in _WORDS:
        return platform in _WORDS[word]
    if word in _OTHER_SYSTEMS.split():
        return False
    if word in ("target_platform", "build_platform"):
        return platform
    if word == "py":
        return int(f"3{minor}")
    if re.fullmatch(r"py[23](k|\d+)", word):
        return word in ("py3k", f"py3{minor}")
    raise ValueError("not a word that selectors have")

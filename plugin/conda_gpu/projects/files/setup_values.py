"""Work out the arguments of the `setup()` call in a setup.py, without running any of it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .project import MAX_ENTRIES, Place

_REQUIREMENTS_FILE = re.compile(r"[\w./\\-]+\.(txt|in|pip)")
#: Calls whose result holds the same requirements as their first argument.
_COPIES = ("list", "tuple", "set", "sorted")


@dataclass(frozen=True)
class Text:
    value: str
    line: int


@dataclass(frozen=True)
class FromFile:
    """Requirements that the script reads from a file."""

    path: Path
    line: int


@dataclass(frozen=True)
class Computed:
    """A value that only running the script would give."""

    line: int


Value = Text | FromFile | Computed | list["Value"] | dict[str, "Value"]


def setup_arguments(path: Path, text: str) -> dict[str, Value]:
    """Return the keyword arguments of `setup()`. Refuse a file that is not Python, or that makes no such call."""
    try:
        tree = _parse(text)
        script = _Script(path, tree)
        script.follow(tree.body, conditional=False)
    except SyntaxError as error:
        raise Place(path, error.lineno or 1).wrong(f"this is not Python: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise Place(path, 1).wrong("it is nested too deeply to be read.") from None
    if script.arguments is None:
        raise Place(path, 1).wrong("it does not call setup().")
    return script.arguments


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except SyntaxError:
            # These two statements are nearly all that a setup.py has of Python 2.
            text = re.sub(r"(?m)^([ \t]*)(print|exec) .*", r"\1pass", text)
            return ast.parse(re.sub(r"(?m)^([ \t]*except [\w.]+), (\w+):", r"\1 as \2:", text))


class _Script:
    """Follows a script's assignments from top to bottom."""

    def __init__(self, path: Path, tree: ast.Module) -> None:
        self.arguments: dict[str, Value] | None = None
        self._path = path
        self._values: dict[str, Value] = {}
        self._functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

    def follow(self, statements: list[ast.stmt], *, conditional: bool) -> None:
        for statement in statements:
            if isinstance(statement, ast.With):
                for item in statement.items:
                    if item.optional_vars:
                        self._assign(item.optional_vars, self._value(item.context_expr))
                self.follow(statement.body, conditional=conditional)
            elif isinstance(statement, ast.FunctionDef):
                if any(map(_is_setup_call, ast.walk(statement))):
                    self.follow(statement.body, conditional=conditional)
            elif isinstance(statement, ast.If):
                is_main = "__name__" in ast.unparse(statement.test)
                self.follow([*statement.body, *statement.orelse], conditional=conditional or not is_main)
            elif isinstance(statement, ast.Try):
                self.follow(statement.body, conditional=conditional)
            elif isinstance(statement, ast.For):
                self._assign(statement.target, self._from_files(statement.iter))
                self.follow(statement.body, conditional=True)
            else:
                self._follow_simple(statement, conditional)

    def _follow_simple(self, statement: ast.stmt, conditional: bool) -> None:
        match statement:
            case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call) if _is_setup_call(call):
                self.arguments = self._keywords(call)
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, self._certain(value, conditional))
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._certain(value, conditional))
            case ast.AugAssign(target, ast.Add(), value):
                self._assign(target, _joined(self._value(target), self._certain(value, conditional)))
            case ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend"), [value])):
                self._assign(target, _joined(self._value(target), self._certain(value, conditional)))

    def _certain(self, node: ast.expr, conditional: bool) -> Value:
        """Return a value, unless a condition decides whether it is used. A loop over a file's lines is no condition."""
        return self._from_files(node) if conditional else self._value(node)

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._values[name] = value
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))):
                table = self._values.get(name)
                if isinstance(table, dict):
                    self._values[name] = {**table, key: value}

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(str(text)):
                return Text(text, node.lineno)
            case ast.Constant(None):
                return []
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return _joined(*map(self._value, items))
            case ast.Starred(inner):
                return self._value(inner)
            case ast.Name(name):
                return self._values.get(name, Computed(node.lineno))
            case ast.Dict():
                return self._dictionary(node)
            case ast.BinOp(left, ast.Add(), right):
                parts = [self._value(left), self._value(right)]
                if not any(isinstance(part, Text) for part in parts):
                    return _joined(*parts)
            case ast.Subscript(table, ast.Constant(str(key))):
                values = self._value(table)
                if isinstance(values, dict) and key in values:
                    return values[key]
            case ast.Call():
                return self._call(node)
        return self._from_files(node)

    def _call(self, call: ast.Call) -> Value:
        match call:
            case ast.Call(ast.Name("dict"), []):
                return self._keywords(call)
            case ast.Call(ast.Name(name), [inner]) if name in _COPIES:
                return self._value(inner)
            case ast.Call(ast.Attribute(inner, "split" | "splitlines" | "strip")):
                value = self._value(inner)
                if isinstance(value, Text):
                    return value
        return self._from_files(call)

    def _dictionary(self, node: ast.Dict) -> Value:
        table: dict[str, Value] = {}
        for key, item in zip(node.keys, node.values, strict=True):
            name, value = self._value(key) if key else None, self._value(item)
            if isinstance(name, Text):
                table[name.value] = value
            elif key is None and isinstance(value, dict):
                table |= value
        return table

    def _keywords(self, call: ast.Call) -> dict[str, Value]:
        table: dict[str, Value] = {}
        for keyword in call.keywords:
            value = self._value(keyword.value)
            if keyword.arg:
                table[keyword.arg] = value
            elif isinstance(value, dict):
                table |= value
            else:
                table.setdefault("install_requires", Computed(keyword.value.lineno))
        return table

    def _from_files(self, node: ast.expr) -> Value:
        """Return the requirements files that an expression names, or else those of a function that it calls."""
        files = list(self._named_files(node))
        if not files:
            called = [self._functions.get(each.id) for each in ast.walk(node) if isinstance(each, ast.Name)]
            files = [path for function in called if function for path in self._named_files(function)]
        return [FromFile(path, node.lineno) for path in dict.fromkeys(files)] or Computed(node.lineno)

    def _named_files(self, node: ast.AST) -> Iterator[Path]:
        texts = []
        for each in ast.walk(node):
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                texts.append(each.value)
            elif isinstance(each, ast.Name):
                values = _joined(self._values.get(each.id, []))
                texts += [value.value for value in values if isinstance(value, Text)]
                yield from (value.path for value in values if isinstance(value, FromFile))
        for name in filter(_REQUIREMENTS_FILE.fullmatch, texts):
            # The path may be joined from parts, as in join("requirements", "base.txt").
            folders = [text for text in texts if re.fullmatch(r"[\w-]{1,100}/?", text)]
            candidates = [self._path.parent / folder / name for folder in (*folders, "")]
            yield from [path for path in candidates if len(name) < 200 and path.is_file()][:1]


def _is_setup_call(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup")):
            return True
    return False


def _joined(*values: Value) -> list[Value]:
    """Return the values as one flat list. It is cut just past the limit, since each line can double a list."""
    items: list[Value] = []
    for value in values:
        items += value if isinstance(value, list) else [value]
    return items[: MAX_ENTRIES + 1]

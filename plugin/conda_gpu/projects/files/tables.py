"""Read typed values from a TOML table, with refusals that name the line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ...catalogue.ranges import from_pep440
from ...catalogue.tables import parse_toml
from ...errors import Alternative, Refusal
from .entries import conda_entry, pip_entry
from .project import Entry, Place

T = TypeVar("T")

_TYPE_NAMES: dict[type, str] = {str: "a string", bool: "true or false", dict: "a table"}


@dataclass(frozen=True)
class Table:
    path: Path
    #: The text of the whole file, which is searched for line numbers.
    text: str
    #: The keys that lead from the top of the file to this table.
    keys: tuple[str, ...]
    values: Mapping[str, Any]

    @classmethod
    def parse(cls, path: Path, text: str) -> Table:
        try:
            return cls(path, text, (), parse_toml(text))
        except (ValueError, RecursionError) as error:  # TOMLDecodeError is a ValueError.
            line = re.search(r"at line (\d+)", str(error))
            place = Place(path, int(line[1]) if line else text.count("\n") + 1)
            raise place.wrong(f"this is not TOML: {str(error).partition(' (at ')[0]}.") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def __bool__(self) -> bool:
        return bool(self.values)

    def table(self, *keys: str) -> Table:
        """Return a table below this one. One that is not there is empty."""
        table = self
        for key in keys:
            table = table._subtable(key, table.values.get(key, {}))
        return table

    def tables(self, key: str, *, short: str = "") -> list[Table]:
        """Return a table, or a list of them, as a list. A string stands for a table with the one key `short`."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        return [self._subtable(key, {short: item} if short and isinstance(item, str) else item) for item in items]

    def string(self, key: str, default: str = "") -> str:
        return self._of_kind(key, self.values.get(key, default), str)

    def strings(self, key: str) -> list[str]:
        """Return a string, or a list of them, as a list."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        return [self._of_kind(key, item, str) for item in items]

    def flag(self, key: str, *, default: bool = False) -> bool:
        return self._of_kind(key, self.values.get(key, default), bool)

    def place(self, *words: str) -> Place:
        """Find the line of the first of these keys or strings, or else of the table. The parser keeps no positions."""
        position = 0
        for count in range(len(self.keys), 0, -1):
            header = re.search(rf"\[{re.escape('.'.join(self.keys[:count]))}\]", self.text)
            if header:
                position = header.start()
                break
        for word in map(re.escape, filter(None, (*words, *self.keys[-1:]))):
            pattern = re.compile(rf"""(?<![\w-]){word}[ \t]*=(?!=)|["']{word}["']|[.\[]{word}\]""")
            found = pattern.search(self.text, position)
            if found:
                position = found.start()
                break
        return Place(self.path, self.text.count("\n", 0, position) + 1)

    def unsupported(self, key: str) -> Refusal:
        """Return the refusal of a key that changes what is installed."""
        name = ".".join([*self.keys, key])[:120]
        refusal = self.place(key).wrong(f"{name} changes what is installed, and conda-gpu cannot follow it.")
        advice = "Remove the key, or export the project as a requirements.txt with its own tool and give that to -f."
        return Refusal(refusal.cause, refusal.message, [Alternative(advice)])

    def requirements(self, key: str) -> list[Entry]:
        return [self.requirement(text) for text in self.strings(key)]

    def requirement(self, text: str) -> Entry:
        """Parse a PEP 508 requirement. PDM's and Hatch's placeholders for the project's folder are expanded."""
        root = self.path.absolute().parent.as_uri()
        written = re.sub(r"(file:/*)?\$\{PROJECT_ROOT\}|\{root:uri\}", lambda _: root, text)
        return pip_entry(written.removeprefix("-e "), self.place(text), editable=written.startswith("-e "))

    def located(self, name: str) -> Entry | None:
        """Return the package at this table's repository, address or path. `name` may have extras."""
        target = self.string("url") or self.string("path") or self.string("file")
        if self.string("git"):
            target = self._git_address()
        if not target:
            return None
        subdirectory = self.string("subdirectory")
        if subdirectory:
            target = self._with_subdirectory(target, subdirectory)
        entry = pip_entry(f"{name} @ {target}", self.place())
        return replace(entry, editable=entry.kind == "source" and (self.flag("develop") or self.flag("editable")))

    def with_extras(self, name: str) -> str:
        extras = self.strings("extras")
        return f"{name}[{','.join(extras)}]" if extras else name

    def _git_address(self) -> str:
        if self.string("path"):
            raise self.unsupported("path")
        address = f"git+{self.string('git').removeprefix('git+')}"
        revision = self.string("rev") or self.string("tag") or self.string("branch")
        return f"{address}@{revision}" if revision else address

    def _with_subdirectory(self, target: str, subdirectory: str) -> str:
        if self.string("git") or self.string("url"):
            separator = "&" if "#" in target else "#"
            return f"{target}{separator}subdirectory={subdirectory}"
        return f"{target}/{subdirectory}"

    def _subtable(self, key: str, value: object) -> Table:
        return Table(self.path, self.text, (*self.keys, key), self._of_kind(key, value, dict))

    def _of_kind(self, key: str, value: object, kind: type[T]) -> T:
        if not isinstance(value, kind):
            raise self.place(key).wrong(f"a value here has the wrong type. '{key[:80]}' needs {_TYPE_NAMES[kind]}.")
        return value


def python_entry(ranges: list[str], place: Place) -> Entry:
    """Return the entry for a Python in any one of these PEP 440 ranges."""
    # People write ==3.10 for any 3.10.
    widened = [re.sub(r"^== *(\d+\.\d+)$", r"==\1.*", each) for each in ranges]
    try:
        versions = "|".join(from_pep440(SpecifierSet(each)) for each in widened)
    except InvalidSpecifier:
        raise place.wrong(f"'{ranges[0][:80]}' is not a range of Python versions.") from None
    return conda_entry(f"python {versions}", place)

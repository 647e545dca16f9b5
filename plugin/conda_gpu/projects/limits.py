"""A limit that a project's code puts on one package, and the limits that the catalogue's rows give."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from ..catalogue import python_names
from ..catalogue.frameworks import framework_of
from ..catalogue.python_names import NameRow
from ..catalogue.ranges import contains, from_pep440, overlap
from .code import Code

#: The names under which nearly all code imports these.
_SHORT = {"tensorflow": "tf", "numpy": "np"}
#: These are quoted before other names that ended with them, since they decide whether the code can be ported.
_HARD_TO_REPLACE = ("tensorflow.contrib",)
_TITLES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "pillow": "Pillow"}
_OPPOSITE = {"<": ">=", ">=": "<", "!=": ""}


@dataclass(frozen=True)
class Limit:
    #: The package's name on the wheel index, or `python`.
    package: str
    #: The releases in which the code works, as pip's version specifiers.
    specifier: str
    #: A sentence with no full stop, such as `train.py:2 uses tf.contrib, which ended with TensorFlow 1.15`.
    why: str

    @property
    def versions(self) -> str:
        return from_pep440(SpecifierSet(self.specifier))

    def allows(self, version: str) -> bool:
        return contains(self.versions, version.partition("+")[0])

    def narrows(self, *ranges: str) -> bool:
        """Say whether this rules out some version that all of the ranges allow."""
        clauses = SpecifierSet(self.specifier)
        return any(overlap(*ranges, _OPPOSITE[clause.operator] + clause.version) for clause in clauses)


def title(package: str) -> str:
    framework = framework_of(package)
    return framework.title if framework else _TITLES.get(package, package)


def of_code(code: Code) -> Iterator[Limit]:
    for use in sorted(code.uses, key=lambda use: not use.name.startswith(_HARD_TO_REPLACE)):
        row = python_names.row_of(use.name)
        # A project's own parser.py is not the module that Python once had.
        if row and not (row.package == "python" and use.top in code.own_names):
            yield _of_row(row, use.where)


def of_dependencies(versions: Mapping[str, str]) -> Iterator[Limit]:
    """Yield the limits of the unmaintained packages among these. `versions` has the range of each, by name."""
    for name, dependency in python_names.measured().dependencies.items():
        if name not in versions or not contains(versions[name], dependency.version):
            continue
        for used, where in dependency.uses.items():
            if row := python_names.row_of(used):
                yield _of_row(row, f"{name} {dependency.version} ({where})")
        for stated in python_names.data().stated.get(name, ()):
            yield Limit(stated.package, stated.versions, f"{name} {dependency.version} {stated.why}")


def strictest(limits: Iterable[Limit]) -> list[Limit]:
    """Leave out each limit that the others imply. Of equal ones, the first stays."""
    first: dict[tuple[str, str], Limit] = {}
    for limit in limits:
        first.setdefault((limit.package, limit.specifier), limit)
    kept = list(first.values())
    for limit in reversed(first.values()):
        if not limit.narrows(*(each.versions for each in kept if each.package == limit.package and each is not limit)):
            kept.remove(limit)
    return kept


def _of_row(row: NameRow, where: str) -> Limit:
    top, dot, rest = row.name.partition(".")
    name = _SHORT.get(top, top) + dot + rest
    return Limit(row.package, row.versions, f"{where} uses {name}, which {_ending(row)}")


def _ending(row: NameRow) -> str:
    lacking = re.findall(r"\d+(?:\.\d+)*", row.versions)
    if "!=" in row.versions:
        return f"is missing from {title(row.package)} {', '.join(lacking)}"
    surveyed = [line.split()[0] for line in python_names.data().surveys[row.package].releases]
    last = surveyed[surveyed.index(lacking[0]) - 1]
    if _follows(lacking[0], last):
        return f"ended with {title(row.package)} {last}"
    return f"{title(row.package)} {lacking[0]} no longer has"


def _follows(release: str, earlier: str) -> bool:
    """Say whether no release lies between two surveyed ones. A survey takes the last release before a new major one."""
    *head, last = earlier.split(".")
    next_major = f"{int(head[0]) + 1}.0" if head and last != "0" else None
    return release in (".".join([*head, str(int(last) + 1)]), next_major)

"""Parse requirements as old wheels spell them, which packaging no longer accepts."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet

_CLAUSE = re.compile(r"""(===|[=!<>~]=|[<>])\s*['"]?([^\s,<>=~'"()]+?)(?=!=|[\s,<>=~'"()]|$)""")
_REQUIREMENT = re.compile(r"\s*(?P<head>[\w.-]+\s*(?:\[[^\]]*\])?)(?P<range>[^;@]*)(?P<marker>;.*)?", re.DOTALL)


@lru_cache(maxsize=1024)
def parse_specifiers(text: str) -> SpecifierSet:
    """Parse a version range. Repair `>=2.7.*`, missing commas and stray quotes, and drop invalid clauses."""
    with suppress(InvalidSpecifier):
        return SpecifierSet(text)
    clauses = []
    for operator, version in _CLAUSE.findall(text):
        for spelling in (version, version.rstrip(".*"), version.partition("+")[0]):
            with suppress(InvalidSpecifier):
                clauses.append(str(Specifier(operator + spelling)))
                break
    return SpecifierSet(",".join(clauses))


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement. Raise InvalidRequirement if more than its version range is wrong."""
    try:
        return Requirement(text)
    except InvalidRequirement:
        parts = _REQUIREMENT.fullmatch(text)
        if not parts:
            raise
        return Requirement(f"{parts['head']}{parse_specifiers(parts['range'])}{parts['marker'] or ''}")

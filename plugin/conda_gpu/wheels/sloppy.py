"""Requirements as old wheels spell them, which packaging has since stopped accepting."""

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
    """Mends `>=2.7.*`, missing commas and stray quotes, and drops a clause that means nothing."""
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
    """Raises InvalidRequirement if more than the version range is wrong."""
    try:
        return Requirement(text)
    except InvalidRequirement:
        parts = _REQUIREMENT.fullmatch(text)
        if not parts:
            raise
        return Requirement(f"{parts['head']}{parse_specifiers(parts['range'])}{parts['marker'] or ''}")

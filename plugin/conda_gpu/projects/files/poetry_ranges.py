"""Poetry's ranges of versions in pip's syntax."""

from __future__ import annotations

import re

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]=|[<>=])?\s*(\d[\w.*+!-]*)|\*")


def alternatives(versions: str) -> list[str]:
    """One range for each side of `||`. Raises ValueError."""
    if _CLAUSE.sub("", versions).strip(" ,|"):
        raise ValueError(f"'{versions}' is not a range of versions")
    return [
        ",".join(_clause(operator, version) for operator, version in _CLAUSE.findall(part) if version)
        for part in re.split(r"\|+", versions)
    ]


def python_marker(versions: str) -> str:
    def comparison(clause: str) -> str:
        operator, version = _CLAUSE.findall(clause)[0]
        return f"python_{'full_' * (version.count('.') > 1)}version {operator} '{version}'"

    return " or ".join(" and ".join(map(comparison, each.split(","))) for each in alternatives(versions) if each)


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
    last = len(numbers) - 1
    moving = min(1, last) if operator == "~" else next((n for n, number in enumerate(numbers) if number), last)
    following = ".".join(map(str, [*numbers[:moving], numbers[moving] + 1]))
    return f">={version.partition('+')[0].removesuffix('.*')},<{following}"

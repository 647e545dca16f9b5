"""Translate Poetry's ranges of versions into pip's syntax."""

from __future__ import annotations

import re

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]=|[<>=])?\s*(\d[\w.*+!-]*)|\*")


def alternatives(versions: str) -> list[str]:
    """Return one range for each side of `||`. Raise ValueError if `versions` is not a range."""
    if _CLAUSE.sub("", versions).strip(" ,|"):
        raise ValueError(f"'{versions}' is not a range of versions")
    return [
        ",".join(_clause(operator, version) for operator, version in _CLAUSE.findall(part) if version)
        for part in re.split(r"\|+", versions)
    ]


def python_marker(versions: str) -> str:
    """Return the marker that holds for a range of Python versions."""

    def comparison(clause: str) -> str:
        operator, version = _CLAUSE.findall(clause)[0]
        variable = "python_full_version" if version.count(".") > 1 else "python_version"
        return f"{variable} {operator} '{version}'"

    return " or ".join(" and ".join(map(comparison, each.split(","))) for each in alternatives(versions) if each)


def _clause(operator: str, version: str) -> str:
    if operator in ("", "="):
        return f"=={version}"
    if operator not in ("^", "~"):
        return f"{operator}{version}"
    numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
    last = len(numbers) - 1
    # The upper bound raises one number: the second for `~`, and the first that is not zero for `^`.
    first_nonzero = next((position for position, number in enumerate(numbers) if number), last)
    raised = min(1, last) if operator == "~" else first_nonzero
    upper = ".".join(map(str, [*numbers[:raised], numbers[raised] + 1]))
    return f">={version.partition('+')[0].removesuffix('.*')},<{upper}"

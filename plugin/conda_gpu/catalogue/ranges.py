"""Version ranges in conda's syntax, which is the one that the catalogue and the planner use."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache

from conda.models.version import VersionOrder, VersionSpec
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet

ANY = "*"
#: No version is inside this range, so as a pin it bans a package.
NONE = "<0a0"

order = VersionOrder


@cache
def contains(versions: str, version: str) -> bool:
    return bool(VersionSpec(versions).match(version))


@cache
def lowest_version(*ranges: str) -> str | None:
    """The lowest plain version inside all of `ranges`, or None where they have none in common."""
    # Ranges are unions of intervals, so a common part starts at, or just above, a bound that one of them names.
    bounds = {"0", *re.findall(r"\d+(?:\.\d+)*", " ".join(ranges))}
    # What follows `!=2.8.*` starts at 2.9.
    bounds |= {f"{head}{int(last) + 1}" for head, last in re.findall(r"!=((?:\d+\.)*)(\d+)\.\*", " ".join(ranges))}
    probes = sorted({*bounds, *(f"{bound}.0.0.0.1" for bound in bounds)}, key=lambda v: (order(v), len(v)))
    probes += re.findall(r"\d[\w.]*[a-z]\w*", " ".join(ranges))
    return next((probe for probe in probes if all(contains(versions, probe) for versions in ranges)), None)


def overlap(*ranges: str) -> bool:
    return lowest_version(*ranges) is not None


def intersect(*ranges: str) -> str:
    """The range of the versions that are inside all of `ranges`."""
    parts = dict.fromkeys(versions for versions in ranges if versions != ANY)
    if len(parts) == 1:
        return next(iter(parts))
    return ",".join(f"({part})" if "|" in part else part for part in parts) or ANY


def series(version: str) -> str:
    """`major.minor`."""
    return ".".join([*version.split("."), "0"][:2])


def without_labels(versions: str) -> str:
    """`==2.1+cu118` as `==2.1`."""
    return re.sub(r"\+[\w.]+", "", versions)


def pythons_in(versions: str) -> tuple[str, ...]:
    """Each `major.minor` from 3.5 on that a range has a version of, newest first."""
    return tuple(f"3.{minor}" for minor in range(30, 4, -1) if overlap(versions, f"3.{minor}.*"))


def from_pep440(specifiers: SpecifierSet) -> str:
    parts = []
    for specifier in sorted(specifiers, key=str):
        operator, version = specifier.operator, specifier.version
        if operator == "~=":
            parts += [f">={version}", version.rsplit(".", 1)[0] + ".*"]
        elif operator in ("==", "==="):
            parts.append(version if version.endswith(".*") else f"=={version}")
        else:
            parts.append(operator + version)
    return intersect(*parts)


def to_pep440(versions: str) -> str:
    """The clauses of a range that pip can read. It has no "or", so such a range gives no limit."""
    clauses = []
    for clause in versions.split(",") if "|" not in versions and versions != ANY else ():
        with suppress(InvalidSpecifier):
            clauses.append(str(Specifier(f"=={clause}" if clause[0].isdigit() else clause)))
    return ",".join(clauses)


def is_open(versions: str) -> bool:
    """Whether a range has no upper bound."""
    return contains(versions, "9999")

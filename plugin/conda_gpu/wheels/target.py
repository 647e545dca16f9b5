"""Describe the Python that wheels are chosen for, which is never the one we run on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product

from packaging.markers import UndefinedComparison
from packaging.requirements import Requirement
from packaging.tags import compatible_tags, cpython_tags

from ..errors import Cause, Refusal
from .lenient import parse_specifiers

_MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64", "win-64": "AMD64"}
#: An unknown glibc is taken to be the oldest that current framework wheels are built for.
_ASSUMED_GLIBC = "2.28"
_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Target:
    #: A conda subdir.
    platform: str
    #: A full CPython version, such as 3.6.8.
    python: str
    glibc: str | None = None
    _ranked: dict[str, int | None] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.platform not in _MACHINES:
            raise Refusal(Cause.BAD_INPUT, f"Wheels can be chosen for {', '.join(_MACHINES)}, not {self.platform}.")
        if not re.fullmatch(r"3\.\d+(\.\d+((a|b|rc)\d+)?)?", self.python) or self._minor < 5:
            raise Refusal(Cause.BAD_INPUT, f"Wheels can be chosen for Python 3.5 and newer, not {self.python!r}.")
        if self.glibc and not re.fullmatch(r"2\.\d{1,3}(\..*)?", self.glibc):
            raise Refusal(Cause.BAD_INPUT, f"A glibc version looks like 2.28, not {self.glibc!r}.")

    def __str__(self) -> str:
        glibc = f" with glibc {self.glibc}" if self.glibc and not self._windows else ""
        return f"Python {self.python} on {self.platform}{glibc}"

    @cached_property
    def markers(self) -> Mapping[str, str]:
        """Return every marker variable, because packaging takes any that is left out from the host."""
        full = self.python if self.python.count(".") == 2 else f"{self.python}.0"
        return {
            "implementation_name": "cpython",
            "implementation_version": full,
            "os_name": "nt" if self._windows else "posix",
            "platform_machine": _MACHINES[self.platform],
            "platform_python_implementation": "CPython",
            "platform_release": "10" if self._windows else "",
            "platform_system": "Windows" if self._windows else "Linux",
            "platform_version": "",
            "python_full_version": full,
            "python_version": f"3.{self._minor}",
            "sys_platform": "win32" if self._windows else "linux",
        }

    def needs(self, requirement: Requirement, extra: str = "") -> bool:
        """Return whether the requirement's marker holds here. `extra` is the extra asked of its parent."""
        if requirement.marker is None:
            return True
        try:
            return requirement.marker.evaluate({**self.markers, "extra": extra})
        except (UndefinedComparison, ValueError, KeyError):
            # For example, the marker compares versions with the kernel release, which we do not know.
            return False

    def admits(self, requires_python: str | None) -> bool:
        """Return whether this Python satisfies a Requires-Python range."""
        # Like pip, take 3.14.0rc1 for 3.14.0.
        release = re.split("[abr]", self.python)[0]
        return not requires_python or parse_specifiers(requires_python).contains(release, prereleases=True)

    def rank(self, tag: str) -> int | None:
        """Rank a wheel's tag, such as `py2.py3-none-any`. Lowest is best. None means it cannot be installed."""
        if tag not in self._ranked:
            combinations = product(*(part.split(".") for part in tag.lower().split("-")))
            self._ranked[tag] = min((self._ranks[tags] for tags in combinations if tags in self._ranks), default=None)
        return self._ranked[tag]

    @property
    def abi(self) -> str:
        return f"cp3{self._minor}{'m' if self._minor < 8 else ''}"

    @property
    def _minor(self) -> int:
        return int(self.python.split(".")[1])

    @property
    def _windows(self) -> bool:
        return self.platform == "win-64"

    @cached_property
    def _ranks(self) -> dict[tuple[str, ...], int]:
        version = (3, self._minor)
        platforms = self._platform_tags()
        ranks: dict[tuple[str, ...], int] = {}
        for tag in chain(
            cpython_tags(version, [self.abi], platforms), compatible_tags(version, f"cp3{self._minor}", platforms)
        ):
            ranks.setdefault((tag.interpreter, tag.abi, tag.platform), len(ranks))
        return ranks

    def _platform_tags(self) -> list[str]:
        if self._windows:
            return ["win_amd64"]
        machine = _MACHINES[self.platform]
        oldest = 5 if machine == "x86_64" else 17
        tags = []
        for minor in range(int((self.glibc or _ASSUMED_GLIBC).split(".")[1]), oldest - 1, -1):
            tags.append(f"manylinux_2_{minor}_{machine}")
            if minor in _LEGACY_MANYLINUX:
                tags.append(f"{_LEGACY_MANYLINUX[minor]}_{machine}")
        return [*tags, f"linux_{machine}"]

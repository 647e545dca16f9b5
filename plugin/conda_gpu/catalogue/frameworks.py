"""Frameworks, their releases and their builds, as the data files describe them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from packaging.requirements import Requirement

from ..model import Capability, Machine, Manager
from .code import Code
from .cuda import toolkit_code, toolkits
from .ranges import ANY, contains, order, series
from .tables import DATA, table


@dataclass(frozen=True)
class Release:
    """One minor version. The ranges are what its official wheel accepts."""

    series: str
    #: As `major.minor`, newest first.
    pythons: tuple[str, ...]
    cuda: str
    cudnn: str
    companion: str | None
    #: False for a release newer than the catalogue, which is assumed to be like the last one in it.
    known: bool = True


@dataclass(frozen=True)
class Cap:
    requirement: Requirement
    why: str


@dataclass(frozen=True)
class Framework:
    name: str
    data: Mapping[str, Any] = field(compare=False, repr=False)
    #: Newest first.
    releases: tuple[Release, ...] = field(compare=False, repr=False)

    @property
    def title(self) -> str:
        return str(self.data["title"])

    @property
    def all_names(self) -> list[str]:
        return [*self.data["names"], *self.data["cpu_names"]]

    def release(self, version: str) -> Release | None:
        """None for a version older than the catalogue."""
        newest = self.releases[0]
        if order(series(version)) > order(newest.series):
            major, minor = newest.pythons[0].split(".")
            later = tuple(f"{major}.{int(minor) + step}" for step in (3, 2, 1))
            return replace(newest, series=series(version), pythons=later + newest.pythons, known=False)
        return next((release for release in self.releases if release.series == series(version)), None)

    def following(self, release: Release) -> Release | None:
        return next((each for each in reversed(self.releases) if order(each.series) > order(release.series)), None)

    def rows(self, kind: str, version: str, **wanted: str) -> Iterator[Mapping[str, Any]]:
        """The rows of a kind that hold for a version. A row that lacks one of the `wanted` keys holds for any value."""
        for row in self.data.get(kind, ()):
            if contains(row.get("versions", ANY), version) and all(row.get(k, v) == v for k, v in wanted.items()):
                yield row

    def holds(self, key: str, version: str) -> bool:
        return key in self.data and contains(self.data[key], version)

    def distribution(self, version: str, *, cpu: bool) -> str:
        return str(next(self.rows("distribution", version))["cpu" if cpu else "gpu"])

    def hints(self, machine: Machine, key: str, value: str) -> list[str]:
        return [
            row["text"]
            for row in self.data.get("hint", ())
            if row.get(key) == value
            and row["platform"] == machine.platform
            and any(contains(row.get("cards", ANY), str(gpu.capability)) for gpu in machine.gpus)
        ]

    def wheel(self, release: Release, version: str, platform: str) -> Build:
        row = next((row for row in self.rows("wheel", version) if platform in row["platforms"]), None)
        code = Code.from_row(row) if row else None
        return Build(self, release, version, "pip", code, release.cuda, release.cudnn, release.known)

    def conda_build(self, release: Release, version: str, string: str, cuda: str, cudnn: str) -> Build:
        """A conda GPU build, from its build string and the ranges that it depends on."""
        built_with = (toolkits(cuda) or toolkits()[:1])[-1]
        rows = self.rows("conda_build", version)
        row = next((r for r in rows if re.search(r["build"], string) and contains(r["cuda"], built_with)), None)
        # Of a stranger's build, all that the metadata tells is the CUDA that it was compiled with.
        code = replace(Code.from_row(row) if row else toolkit_code(built_with), ptx_cuda=built_with)
        return Build(self, release, version, "conda", code, cuda, cudnn, release.known and row is not None)


@dataclass(frozen=True)
class Build:
    """One version of a framework, as one package manager supplies it."""

    framework: Framework
    release: Release
    version: str
    manager: Manager
    #: None for a CPU build.
    code: Code | None
    cuda: str
    cudnn: str
    verified: bool

    def __str__(self) -> str:
        return f"{self.framework.title} {self.version}"

    @property
    def needs_ptxas(self) -> bool:
        return self.framework.holds("needs_ptxas", self.version)

    @property
    def needs_avx(self) -> bool:
        return self.manager == "pip" and self.framework.holds("wheel_needs_avx", self.version)

    @property
    def glibc(self) -> str | None:
        """The oldest glibc for a wheel. A conda build states its own."""
        floors = self.framework.data.get("wheel_glibc", {}) if self.manager == "pip" else {}
        return next((floor for versions, floor in floors.items() if contains(versions, self.version)), None)

    @property
    def caps(self) -> list[Cap]:
        major, minor = self.release.series.split(".")
        return [
            Cap(Requirement(row["requirement"].format(next=f"{major}.{int(minor) + 1}")), row["why"])
            for row in self.framework.rows("cap", self.version, manager=self.manager)
        ]

    def failure(self, card: Capability) -> str | None:
        rows = self.framework.rows("failure", self.version, manager=self.manager)
        return next((row["what"] for row in rows if contains(row["cards"], str(card))), None)


@cache
def frameworks() -> dict[str, Framework]:
    return {path.stem: _load(path.stem) for path in sorted((DATA / "frameworks").glob("*.toml"))}


def default_framework() -> Framework:
    return next(framework for framework in frameworks().values() if framework.data.get("default"))


def _load(name: str) -> Framework:
    data = table(f"frameworks/{name}")
    releases = []
    for row in reversed(data["release"]):
        oldest, newest = (int(version.split(".")[1]) for version in row["python"])
        pythons = tuple(f"3.{minor}" for minor in range(newest, oldest - 1, -1))
        releases.append(Release(row["series"], pythons, row["cuda"], row["cudnn"], row.get("companion")))
    return Framework(name, data, tuple(releases))

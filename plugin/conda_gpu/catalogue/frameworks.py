"""Frameworks, their releases and their builds, as the data files describe them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
from packaging.requirements import Requirement

from ..errors import Cause
from ..model import GpuFacts, Kernels, KnownFailure, Libraries, Machine, Manager
from . import framework_rows as rows
from .code import Code
from .cuda import toolkit_code, toolkits
from .framework_rows import Companion
from .ranges import ANY, contains, order, series
from .tables import DATA, Row, convert, table


class _Versioned(Protocol):
    @property
    def versions(self) -> str: ...


_Row = TypeVar("_Row", bound=_Versioned)


@dataclass(frozen=True)
class Release:
    """One minor version of a framework."""

    series: str
    #: The Pythons that it has wheels for, as `major.minor`, newest first.
    pythons: tuple[str, ...]
    #: The CUDA and cuDNN that its wheels accept, unless their rows say otherwise. None: it uses no cuDNN.
    cuda: str
    cudnn: str | None
    #: The versions of each companion that go with it. An empty range means that the release brings its own.
    companions: Mapping[str, str] = field(compare=False)
    #: False for a release newer than the catalogue, which is assumed to be like the last one in it.
    known: bool = True


@dataclass(frozen=True)
class Cap:
    """An upper limit that a release needs on another package, and does not declare."""

    requirement: Requirement
    why: str


class Framework(Row, frozen=True, eq=False, dict=True, kw_only=True):
    """One data file. docs/catalogue.md explains each key."""

    name: str
    title: str
    default: bool = False
    names: tuple[str, ...]
    cpu_names: tuple[str, ...]
    module: str
    conda_package: str
    conda_core: str
    conda_with: tuple[str, ...] = ()
    also_needs: tuple[str, ...] = ()
    runtime_extras: tuple[str, ...] = ()
    vendor_index: str | None = None
    keras_backend: str | None = None
    toolkit_variable: str | None = None
    binaries: tuple[str, ...]
    extension_links: tuple[str, ...] = ()
    extension_symbols: str | None = None
    build_info: str | None = None
    self_test: rows.SelfTestTitles

    gpu_only: bool = False
    finds_runtime: bool = False
    compiles_at_run_time: bool = False
    wheel_brings_runtime: bool = False

    # Each of these is the range of versions for which it is true.
    bundles_runtime: str | None = None
    conda_abi_differs: str | None = None
    has_extra: str | None = None
    links_driver: str | None = None
    needs_libdevice: str | None = None
    needs_ptxas: str | None = None
    wheel_needs_avx: str | None = None

    # Each of these has a range of versions as its key.
    opens: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    msvc: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    wheel_glibc: dict[str, str] = msgspec.field(default_factory=dict)

    release_rows: tuple[rows.ReleaseRow, ...] = msgspec.field(name="release")
    wheel_rows: tuple[rows.WheelRow, ...] = msgspec.field(name="wheel")
    conda_build_rows: tuple[rows.CondaBuildRow, ...] = msgspec.field(name="conda_build")
    companions: tuple[Companion, ...] = msgspec.field(name="companion", default=())
    distributions: tuple[rows.DistributionRow, ...] = msgspec.field(name="distribution", default=())
    cap_rows: tuple[rows.CapRow, ...] = msgspec.field(name="cap", default=())
    python_limits: tuple[rows.PythonLimitRow, ...] = msgspec.field(name="python_limit", default=())
    failures: tuple[rows.FailureRow, ...] = msgspec.field(name="failure", default=())
    feature_needs: tuple[rows.FeatureNeedsRow, ...] = ()
    system_package_rows: tuple[rows.SystemPackageRow, ...] = msgspec.field(name="system_package", default=())
    variables: tuple[rows.VariableRow, ...] = msgspec.field(name="variable", default=())
    hint_rows: tuple[rows.HintRow, ...] = msgspec.field(name="hint", default=())

    def __repr__(self) -> str:
        return f"Framework({self.name!r})"

    @cached_property
    def releases(self) -> tuple[Release, ...]:
        """The catalogue's releases, newest first."""
        releases = []
        for row in self.release_rows:
            oldest, newest = (int(version.split(".")[1]) for version in row.python)
            pythons = tuple(f"3.{minor}" for minor in range(newest, oldest - 1, -1))
            every = [row.series] if isinstance(row.series, str) else row.series
            releases += [Release(each, pythons, row.cuda, row.cudnn, row.companions) for each in every]
        return tuple(reversed(releases))

    @cached_property
    def all_names(self) -> tuple[str, ...]:
        return *self.names, *self.cpu_names

    @cached_property
    def selectors(self) -> frozenset[str]:
        """The names and extras that ask for one of its wheels in particular."""
        return frozenset(word for row in self.wheel_rows for word in row.selects)

    def release(self, version: str) -> Release | None:
        """Return the release that a version belongs to, or None if it is older than the catalogue."""
        newest = self.releases[0]
        if order(series(version)) <= order(newest.series):
            return next((release for release in self.releases if release.series == series(version)), None)
        major, minor = newest.pythons[0].split(".")
        later = tuple(f"{major}.{int(minor) + step}" for step in (3, 2, 1))
        # A companion's own metadata must then tell which of its versions fits.
        companions = {
            name: f">={versions.removesuffix('.*')}" if versions[:1].isdigit() else versions
            for name, versions in newest.companions.items()
        }
        return Release(series(version), later + newest.pythons, newest.cuda, newest.cudnn, companions, known=False)

    def next_release(self, release: Release) -> Release | None:
        return next((each for each in reversed(self.releases) if order(each.series) > order(release.series)), None)

    def caps(self, version: str, manager: Manager) -> list[Cap]:
        major, minor = series(version).split(".")
        return [
            Cap(Requirement(row.requirement.format(next=f"{major}.{int(minor) + 1}")), row.why)
            for row in rows_for(self.cap_rows, version)
            if row.manager in (None, manager)
        ]

    def system_packages(self, version: str, platform: str) -> list[str]:
        """Return the specs of the conda packages that a wheel loads, such as Microsoft's C++ runtime."""
        return [row.spec for row in rows_for(self.system_package_rows, version) if row.platform == platform]

    def hints(self, machine: Machine, occasion: Cause | Kernels) -> list[str]:
        """Return the advice for a machine that goes with a refusal's cause, or with a kind of kernels."""
        return [
            row.text
            for row in self.hint_rows
            if occasion in (row.cause, row.kernels)
            and row.platform == machine.platform
            and any(contains(row.cards, str(gpu.capability)) for gpu in machine.gpus)
        ]

    def cpu_build(self, release: Release, version: str, manager: Manager) -> Build:
        build = Build(self, release, version, manager, None, ANY, None, release.known, self.name)
        for row in rows_for(self.distributions, version):
            requires = tuple(text.format(version=version) for text in row.cpu_requires)
            return replace(build, distribution=row.cpu, requires=requires)
        return build

    def wheels(self, release: Release, version: str, platform: str) -> list[Build]:
        """Return the official GPU wheels of a version, the usual one first. If there is none, return its CPU wheel."""
        usual = next((row.gpu for row in rows_for(self.distributions, version)), self.name)
        builds = [
            Build(
                self,
                release,
                version,
                "pip",
                code=row.code,
                cuda=row.cuda or release.cuda,
                cudnn=row.cudnn or release.cudnn,
                verified=release.known,
                distribution=row.distribution or usual,
                local=row.local,
                requires=tuple(text.format(version=version) for text in row.requires),
                selects=row.selects,
            )
            for row in rows_for(self.wheel_rows, version)
            if platform in row.platforms
        ]
        return builds or [self.cpu_build(release, version, "pip")]

    def release_wheels(self, release: Release, platform: str) -> list[Build]:
        """Return the wheels of a release's last patch, for judging a release whose versions are not known."""
        wheels = self.wheels(release, f"{release.series}.999", platform)
        return [replace(build, version=release.series) for build in wheels]

    def conda_build(self, release: Release, version: str, string: str, cuda: str | None, cudnn: str | None) -> Build:
        """Describe a conda package from its build string and the ranges of CUDA and cuDNN that it depends on."""
        if not cuda or "cpu" in string:
            return self.cpu_build(release, version, "conda")
        built_with = (toolkits(cuda) or toolkits()[:1])[-1]
        for row in rows_for(self.conda_build_rows, version):
            match = re.search(row.build, string)
            if match and contains(row.cuda, built_with):
                code = replace(row.code, ptx_cuda=built_with)
                if row.own_runtime:
                    cudnn = f"{match['cudnn']}.*"
                return Build(self, release, version, "conda", code, cuda, cudnn, release.known, bundled=row.own_runtime)
        # For a build with no row, all that the metadata tells is the CUDA that it was compiled with.
        code = replace(toolkit_code(built_with), ptx_cuda=built_with)
        return Build(self, release, version, "conda", code, cuda, cudnn, verified=False)


@dataclass(frozen=True)
class Build:
    """One version of a framework, as one package manager supplies it for one range of CUDA."""

    framework: Framework
    release: Release
    version: str
    manager: Manager
    #: None for a CPU build.
    code: Code | None
    cuda: str
    #: None for a build that uses no cuDNN.
    cudnn: str | None
    #: The catalogue has a row for it.
    verified: bool
    #: A wheel's project name, and its local version label such as `cu126`.
    distribution: str = ""
    local: str | None = None
    #: The other wheels that are installed with a wheel.
    requires: tuple[str, ...] = ()
    #: The names and extras that ask for this wheel in particular.
    selects: tuple[str, ...] = ()
    #: Its CUDA and cuDNN are inside it, or come with it, and are not ours to choose.
    bundled: bool = False

    def __str__(self) -> str:
        return f"{self.framework.title} {self.full_version}"

    @property
    def full_version(self) -> str:
        return f"{self.version}+{self.local}" if self.local else self.version

    @property
    def brings_runtime(self) -> bool:
        """Whether it is a wheel that holds its runtime, or names the exact wheels of it."""
        return self.manager == "pip" and self.framework.wheel_brings_runtime

    @property
    def caps(self) -> list[Cap]:
        return self.framework.caps(self.version, self.manager)

    @cached_property
    def facts(self) -> GpuFacts:
        """What the fit rules need to know of it."""
        framework, version = self.framework, self.version
        is_wheel = self.manager == "pip"
        floors = [floor for versions, floor in framework.wheel_glibc.items() if contains(versions, version)]
        return GpuFacts(
            title=str(self),
            evidence="catalogue" if self.verified else "metadata",
            code=(self.code,) if self.code else (),
            cpu_build=self.code is None,
            needs=Libraries(self.cuda, self.cudnn) if self.code else Libraries(),
            own_runtime=self.brings_runtime,
            needs_ptxas=applies(framework.needs_ptxas, version),
            needs_libdevice=applies(framework.needs_libdevice, version),
            compiles_at_run_time=framework.compiles_at_run_time,
            needs_avx=is_wheel and applies(framework.wheel_needs_avx, version),
            glibc=floors[0] if is_wheel and floors else None,
            failures=tuple(
                KnownFailure(row.cards, row.cuda, row.what, row.limited)
                for row in rows_for(framework.failures, version)
                if row.manager in (None, self.manager)
            ),
        )


def applies(versions: str | None, version: str) -> bool:
    """Say whether a key such as `needs_ptxas` is true for a version. A key that is left out is true for none."""
    return versions is not None and contains(versions, version)


def rows_for(table: Iterable[_Row], version: str) -> list[_Row]:
    """Return the rows that hold for a version."""
    return [row for row in table if contains(row.versions, version)]


def listed_for(lists: Mapping[str, Iterable[str]], version: str) -> list[str]:
    """Join the lists of a key such as `opens` that hold for a version."""
    return [each for versions, own in lists.items() if contains(versions, version) for each in own]


@cache
def frameworks() -> dict[str, Framework]:
    """Return every framework by its name, the default one first."""
    loaded = [_load(path) for path in sorted((DATA / "frameworks").glob("*.toml"), reverse=True)]
    return {each.name: each for each in sorted(loaded, key=lambda each: not each.default)}


def default_framework() -> Framework:
    return next(iter(frameworks().values()))


def framework_of(name: str) -> Framework | None:
    """Return the framework that a package is, under any of its names."""
    return next((framework for framework in frameworks().values() if name in framework.all_names), None)


def _load(path: Path) -> Framework:
    return convert({"name": path.stem, **table(f"frameworks/{path.stem}")}, Framework, path)

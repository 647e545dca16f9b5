"""Chooses the packages, other than the frameworks, that the self-test tries, and what it does with each."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue.gpu_packages import gpu_package
from ..catalogue.tested_packages import tested_package
from ..facts.installed import conda_package, conda_projects, other_packages, read_installed_package, with_job
from ..facts.locks import gpu_wheels
from ..facts.packages import uses_cuda
from ..model import GpuFacts, Lock, Package
from .layout import Layout


@dataclass(frozen=True)
class PackageCheck:
    """One package for the self-test, which gives it a process of its own."""

    name: str
    facts: GpuFacts
    #: Its failure is an error. That of another package is a warning: vllm depends on many that it seldom uses.
    is_essential: bool
    #: The files that `facts.binaries` names, where they are not simply in site-packages.
    files: Mapping[str, Path] = field(default_factory=dict)

    def settings(self, site_packages: Path, *, on_gpu: bool, opens: Sequence[Sequence[str]] = ()) -> dict[str, Any]:
        """Return the self-test's `wheel` setting. `opens` has the alternative names of each library to open."""
        paths = [self.files.get(name, site_packages / name) for name in binaries_that_must_load(self.name, self.facts)]
        names = [path.relative_to(site_packages) if path.is_relative_to(site_packages) else path for path in paths]
        return {
            "title": self.facts.title,
            "modules": self.facts.modules,
            "site_packages": str(site_packages),
            # An environment for the CPU has none of the libraries that they link to.
            "binaries": [name.as_posix() for name in names] if on_gpu else [],
            "opens": opens,
            "uses_gpu": not self.facts.cpu_build,
        }


def binaries_that_must_load(name: str, facts: GpuFacts) -> list[str]:
    """Return a package's libraries that must load. A plug-in for TensorRT need not, since nothing installs TensorRT."""
    rows = gpu_package(name)
    if rows and rows.optional_libraries:
        return []
    paths = [path for path in facts.binaries if "tensorrt" in name or "tensorrt" not in PurePosixPath(path).name]
    # Names that differ only in a number are variants, of which a package loads one. torchcodec has one for each FFmpeg.
    shapes = {path: re.sub(r"\d+", "#", path) for path in paths}
    counts = Counter(shapes.values())
    return [path for path in paths if counts[shapes[path]] == 1]


def is_well_known(name: str) -> bool:
    """Tell whether the packages that depend on this one are known to need it for their work."""
    rows, job = gpu_package(name), tested_package(name)
    if rows:
        return not rows.only_if_requested
    return bool(job and job.gpu_wheel)


def package_checks(layout: Layout) -> list[PackageCheck]:
    """Return the checks for the wheels and the conda packages of an installed lock."""
    lock = layout.lock
    asked_for: set[str] = {canonicalize_name(Requirement(text).name) for text in lock.request.pip}
    asked_for |= {MatchSpec(spec).name for spec in lock.request.specs}
    others = other_packages(lock, asked_for)
    checks = [*_of_wheels(lock, others, asked_for), *_of_conda(layout, others, asked_for)]
    return one_for_each_module(checks)


def one_for_each_module(checks: Sequence[PackageCheck]) -> list[PackageCheck]:
    """Keep one of the packages that stand for the same module, as tensorrt and tensorrt-cu13 do."""
    by_modules: dict[tuple[str, ...], PackageCheck] = {}
    for check in sorted(checks, key=lambda each: (not each.facts.binaries, not each.is_essential)):
        by_modules.setdefault(check.facts.modules, check)
    return [check for check in checks if by_modules[check.facts.modules] is check]


def _of_wheels(lock: Lock, others: Sequence[Package], asked_for: set[str]) -> Iterator[PackageCheck]:
    with_facts = gpu_wheels(lock)
    for package in others:
        if package.manager == "pip" and (package in with_facts or _needs_no_kernels(package)):
            facts = with_job(package.name, f"{package.name} {package.version}", package.facts)
            assert facts
            yield PackageCheck(package.name, facts, _is_essential(lock, package.name, [package], asked_for))


def _of_conda(layout: Layout, others: Sequence[Package], asked_for: set[str]) -> Iterator[PackageCheck]:
    for parts in conda_projects(package for package in others if package.manager == "conda"):
        if not any(uses_cuda(part) or _needs_no_kernels(part) for part in parts):
            continue
        package = conda_package(parts, layout.prefix, layout.site_packages, partial(_conda_files, layout.prefix))
        facts = with_job(package.name, package.title, read_installed_package(package).facts)
        if facts and package.modules:
            yield PackageCheck(
                package.name, facts, _is_essential(layout.lock, package.name, parts, asked_for), package.files
            )


def _needs_no_kernels(package: Package) -> bool:
    """Tell whether a package is known to use the GPU though its files do not show that. Most compile as they run."""
    row = tested_package(package.name)
    return row is not None and row.gpu_wheel is None and "cpu" not in (package.build or "")


def _conda_files(prefix: Path, package: Package) -> list[str]:
    record = prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
    return list(json.loads(record.read_text(encoding="utf-8"))["files"]) if record.is_file() else []


def _is_essential(lock: Lock, name: str, parts: Sequence[Package], asked_for: set[str]) -> bool:
    names = {part.name for part in parts}
    users = [each for each in lock.managed_by(parts[0].manager) if each not in parts]
    is_dependency = any(names.intersection(user.dependencies) for user in users)
    return bool(names & asked_for) or not is_dependency or is_well_known(name)

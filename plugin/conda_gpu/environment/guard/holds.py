"""Derives from a lock the limits that later conda and pip commands must respect."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ...catalogue import cuda, packages
from ...catalogue.frameworks import frameworks
from ...catalogue.gpu_packages import ReleaseRow, gpu_package
from ...catalogue.ranges import ANY, NONE, contains, from_pep440, intersect, series, to_pep440
from ...facts.locks import gpu_packages, gpu_wheels
from ...facts.packages import is_runtime
from ...model import Lock, Package, Stack
from ..names import by_pip_name, is_python_package
from ..twins import replaced_twins


@dataclass(frozen=True)
class Hold:
    """The limit on one conda package. The fields are stored in the environment's record."""

    name: str
    #: The allowed range of versions. NONE bans the package.
    versions: str
    #: The reason, as a clause about the card or the framework.
    why: str
    build: str | None = None
    #: Whether the package must also stay installed.
    required: bool = False


class _PythonLimit(NamedTuple):
    """A framework's or a GPU wheel's limit on a Python package, whichever manager installs it."""

    wheel_name: str
    versions: str
    why: str


def conda_holds(lock: Lock) -> list[Hold]:
    """Return the limits on conda packages. Each name has one, because conda keeps only the last pin of a name."""
    found = [hold for stack in lock.stacks for hold in _framework_holds(lock, stack)]
    found += _runtime_holds(lock)
    found += [hold for wheel in gpu_wheels(lock) for hold in _wheel_holds(lock, wheel)]
    merged: dict[str, Hold] = {}
    for hold in found:
        merged[hold.name] = _merge(merged[hold.name], hold) if hold.name in merged else hold
    installed = {package.name for package in lock.managed_by("conda")}
    holds = [replace(hold, required=hold.required and hold.name in installed) for hold in merged.values()]
    return [hold for hold in holds if hold.required or hold.versions != ANY]


def pip_constraints(lock: Lock, own_builds: Collection[str] = ()) -> list[str]:
    """Return the limits as lines of a constraints file. Unlike a hold, a constraint cannot prevent a removal.

    A GPU wheel in `own_builds` is not held, because pip would replace the user's build with the locked version.
    """
    limits: dict[str, str] = {}

    def narrow(limit: _PythonLimit) -> None:
        parts = [limits.get(limit.wheel_name), to_pep440(limit.versions)]
        limits[limit.wheel_name] = ",".join(filter(None, parts))

    for stack in lock.stacks:
        versions = _versions_seen_by_pip(lock, stack)
        for name in frameworks()[stack.name].all_names:
            limits[name] = f"=={versions[name]}" if name in versions else "<0"
        for limit in _python_limits(lock, stack):
            narrow(limit)
    unheld = {*own_builds, *(each.name for each in lock.deferred), *(each.name for each in lock.sources)}
    wheels = [wheel for wheel in gpu_wheels(lock) if wheel.name not in unheld]
    for wheel in wheels:
        for limit in _wheel_caps(lock, wheel):
            narrow(limit)
    # A twin is held at the version of its stub. A ban would also stop every package that depends on it.
    for name, wheel in ({wheel.name: wheel for wheel in wheels} | replaced_twins(lock)).items():
        limits[name] = f"=={wheel.version}"
    for package in filter(is_runtime, lock.managed_by("pip")):
        limits[package.name] = f"=={package.version}"
    return [f"{name}{SpecifierSet(limit)}" for name, limit in sorted(limits.items()) if limit]


def _merge(first: Hold, second: Hold) -> Hold:
    """Combine two holds on one package. The reason is that of the first one that limits the version."""
    versions = NONE if NONE in (first.versions, second.versions) else intersect(first.versions, second.versions)
    why = second.why if first.versions == ANY and second.versions != ANY else first.why
    return replace(first, versions=versions, why=why, required=first.required or second.required)


def _versions_seen_by_pip(lock: Lock, stack: Stack) -> dict[str, str]:
    """Return the version of each of a framework's distributions that pip finds installed."""
    own = _framework_packages(lock, stack)
    if stack.manager == "conda":
        # pip sees conda's build under the name of the usual wheel.
        names = [frameworks()[stack.name].module, *(package.name for package in own)]
        return dict.fromkeys(names, stack.version)
    return {package.name: package.version for package in own if package.manager == "pip"}


def _framework_holds(lock: Lock, stack: Stack) -> Iterator[Hold]:
    framework = frameworks()[stack.name]
    title = _title(stack)
    python = series(lock.python)
    yield Hold("python", f"{python}.*", f"{title} is installed for Python {python}", required=True)
    if stack.manager == "conda":
        for package in _framework_packages(lock, stack):
            why = f"this build of {title} was chosen for {_cards(lock)}"
            yield Hold(package.name, f"=={package.version}", why, package.build, required=True)
    else:
        for name in framework.all_names:
            yield Hold(name, NONE, f"{title} is installed from a wheel, which conda's package would overwrite")
        for spec in framework.system_packages(stack.version, lock.platform):
            name, _, versions = spec.partition(" ")
            yield Hold(name, versions or ANY, f"{title} loads it", required=True)
    for limit in _python_limits(lock, stack):
        for name in packages.conda_names(limit.wheel_name):
            # conda's solver already keeps the dependencies of a conda build installed.
            yield Hold(name, limit.versions, limit.why, required=stack.manager == "pip")


def _wheel_holds(lock: Lock, wheel: Package) -> Iterator[Hold]:
    """Yield the holds that keep conda from overwriting a GPU wheel, or from taking away what it needs."""
    title = f"{wheel.name} {wheel.version}"
    python = series(lock.python)
    yield Hold("python", f"{python}.*", f"{title} is installed for Python {python}", required=True)
    installed = {package.name: package.version for package in lock.managed_by("conda")}
    twins = [twin for twin, replacement in replaced_twins(lock).items() if replacement is wheel]
    for project in (wheel.name, *twins):
        for name in packages.conda_names(project):
            if name not in installed:
                yield Hold(name, NONE, f"{title} is installed from a wheel, which conda's package would overwrite")
    for limit in _wheel_caps(lock, wheel):
        for name in packages.conda_names(limit.wheel_name):
            yield Hold(name, limit.versions, limit.why)
    release = _release_row(lock, wheel)
    if release:
        for spec in map(MatchSpec, release.conda_needs):
            versions = str(spec.version or ANY)
            if spec.name in installed and contains(versions, installed[spec.name]):
                yield Hold(spec.name, versions, f"{title} loads it", required=True)


def _wheel_caps(lock: Lock, wheel: Package) -> Iterator[_PythonLimit]:
    """Yield the limits that a GPU wheel needs and does not declare, but none that contradicts what is installed."""
    release = _release_row(lock, wheel)
    caps = list(release.caps) if release else []
    if wheel.facts and wheel.facts.needs_numpy_1:
        caps.append(f"numpy{packages.NUMPY_1}")
    if not caps:
        return
    installed = by_pip_name(lock)
    for cap in map(Requirement, caps):
        name = canonicalize_name(cap.name)
        versions = from_pep440(cap.specifier)
        if name in installed and contains(versions, installed[name].version.partition("+")[0]):
            yield _PythonLimit(name, versions, f"{wheel.name} {wheel.version} needs {name} {versions}")


def _release_row(lock: Lock, wheel: Package) -> ReleaseRow | None:
    rows = gpu_package(wheel.name)
    return rows.release(wheel.version, lock.platform) if rows else None


def _runtime_holds(lock: Lock) -> Iterator[Hold]:
    toolkit, cudnn = cuda.runtime_of(lock)
    if not toolkit:
        return
    family = cuda.family(toolkit)
    users = _runtime_users(lock)
    title = " and ".join(users) or "the packages"
    # One of NVIDIA's wheels does not make a runtime: xgboost, for example, depends on the wheel of NCCL alone.
    from_conda = not lock.stacks or all(package.name != family.wheel_anchor for package in lock.managed_by("pip"))
    why = f"CUDA {toolkit} was chosen to fit {title}, the driver and {_cards(lock)}"
    for name in cuda.CUDA_PACKAGES:
        yield Hold(name, f"{toolkit}.*", why, required=from_conda and name == family.anchor)
    for name in cuda.CUDNN_PACKAGES:
        yield _cudnn_hold(name, lock, toolkit, cudnn, title)
    for name in filter(None, (*family.packages, family.ptxas, family.headers, family.nccl)):
        yield Hold(name, ANY, f"{title} needs it to use the GPU", required=from_conda and bool(users))
    for name, why in cuda.cudnn_needs(cudnn, lock.platform).items():
        yield Hold(name, ANY, why, required=True)
    # Without a pin, conda would update these to their newer CPU builds.
    for package in gpu_packages(lock):
        why = f"this build of {package.name} {package.version} was chosen for {_cards(lock)}"
        yield Hold(package.name, f"=={package.version}", why, package.build)


def _runtime_users(lock: Lock) -> list[str]:
    """Return the titles of the frameworks. If there is none, return those of the wheels that load CUDA or cuDNN."""
    if lock.stacks:
        return list(map(_title, lock.stacks))
    return [f"{each.name} {each.version}" for each in gpu_wheels(lock) if each.facts and any(each.facts.needs)]


def _cudnn_hold(name: str, lock: Lock, toolkit: str, cudnn: str | None, title: str) -> Hold:
    """Return the hold on one of conda's cuDNN packages. `title` names the frameworks."""
    if not cudnn:
        cards = [gpu.capability for machine in lock.machines for gpu in machine.gpus]
        versions = "|".join(cuda.cudnn_ranges(toolkit, cards)) or NONE
        return Hold(name, versions, f"cuDNN must support CUDA {toolkit} and {_cards(lock)}")
    if any(package.name in cuda.CUDNN_PACKAGES for package in lock.managed_by("conda")):
        why = f"cuDNN {series(cudnn)} was chosen to fit {title} and {_cards(lock)}"
        return Hold(name, f">={cudnn},{series(cudnn)}.*", why, required=True)
    return Hold(name, NONE, f"{title} already has a cuDNN, and a second one would clash with it")


def _python_limits(lock: Lock, stack: Stack) -> Iterator[_PythonLimit]:
    yield from _catalogue_limits(lock, stack)
    yield from _conda_dependency_limits(lock, stack)
    yield from _wheel_dependency_limits(lock, stack)


def _catalogue_limits(lock: Lock, stack: Stack) -> Iterator[_PythonLimit]:
    """Yield the caps and the companions' versions that the catalogue has for a framework's release."""
    framework = frameworks()[stack.name]
    release = framework.release(stack.version)
    if not release:
        return
    caps = framework.caps(stack.version, stack.manager)
    limits = [(cap.requirement.name, from_pep440(cap.requirement.specifier), cap.why) for cap in caps]
    for name, versions in release.companions.items():
        if versions:
            limits.append((name, versions, "other versions do not work with it"))
    installed = by_pip_name(lock)
    for name, versions, why in limits:
        # The catalogue may have changed since the lock was made, and a pin must not contradict what is installed.
        if name not in installed or contains(versions, installed[name].version.partition("+")[0]):
            yield _PythonLimit(name, versions, f"{_title(stack)} needs {name} {versions}: {why}")


def _conda_dependency_limits(lock: Lock, stack: Stack) -> Iterator[_PythonLimit]:
    """Yield the limits that a framework's conda packages declare on Python packages."""
    python_packages = {package.name for package in lock.managed_by("conda") if is_python_package(package)}
    python_packages -= set(frameworks()[stack.name].all_names)
    for package in _framework_packages(lock, stack):
        if package.manager != "conda":
            continue
        for name, limit in package.dependencies.items():
            if name in python_packages:
                versions = limit.partition(" ")[0] or ANY
                yield _PythonLimit(packages.wheel_name(name), versions, f"{_title(stack)} needs {name} {versions}")


def _wheel_dependency_limits(lock: Lock, stack: Stack) -> Iterator[_PythonLimit]:
    """Yield the limits that a framework's wheels declare, and those that the wheels below them put on conda packages.

    pip itself looks after the limits of those lower wheels on other wheels.
    """
    title = _title(stack)
    own = _framework_packages(lock, stack)
    wheels = {package.name for package in lock.managed_by("pip")}
    installed = by_pip_name(lock).keys() - set(frameworks()[stack.name].all_names)
    for package in _framework_wheel_closure(lock, stack):
        dependent = title if package in own else f"{package.name}, which {title} uses,"
        for name, limit in package.dependencies.items():
            if name not in installed or (name in wheels and package not in own):
                continue
            versions = from_pep440(SpecifierSet(limit)) if limit.strip("*") else ANY
            requirement = name if versions == ANY else f"{name} {versions}"
            yield _PythonLimit(name, versions, f"{dependent} needs {requirement}")


def _framework_wheel_closure(lock: Lock, stack: Stack) -> list[Package]:
    """Return the wheels of a framework and of its companions, and every wheel that those depend on."""
    wheels = {package.name: package for package in lock.managed_by("pip")}
    reached = [package for package in _framework_packages(lock, stack) if package.manager == "pip"]
    reached += [wheels[each.name] for each in frameworks()[stack.name].companions if each.name in wheels]
    for package in reached:  # The list grows during the loop.
        for name in package.dependencies:
            if name in wheels and wheels[name] not in reached:
                reached.append(wheels[name])
    return reached


def _framework_packages(lock: Lock, stack: Stack) -> list[Package]:
    return [package for package in lock.packages if package.name in frameworks()[stack.name].all_names]


def _title(stack: Stack) -> str:
    return f"{frameworks()[stack.name].title} {stack.version}"


def _cards(lock: Lock) -> str:
    cards = dict.fromkeys(gpu.label for machine in lock.machines for gpu in machine.gpus)
    return " and ".join(cards) or "the CPU"

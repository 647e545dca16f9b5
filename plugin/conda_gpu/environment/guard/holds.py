"""What must stay as it is in an environment, derived from its lock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from ...catalogue import cuda, packages
from ...catalogue.frameworks import frameworks
from ...catalogue.ranges import ANY, NONE, contains, from_pep440, intersect, series, to_pep440
from ...facts.locks import gpu_packages
from ...facts.packages import is_runtime
from ...model import Lock, Package, Stack


@dataclass(frozen=True)
class Hold:
    """The limit on one conda package."""

    name: str
    versions: str
    #: A clause, in terms of the card or the framework.
    why: str
    build: str | None = None
    #: It may not be removed either.
    required: bool = False


def conda_holds(lock: Lock) -> list[Hold]:
    """One for each name, since conda keeps only the last pin of a name."""
    merged: dict[str, Hold] = {}
    for hold in (*(each for stack in lock.stacks for each in _of_stack(lock, stack)), *_of_runtime(lock)):
        if earlier := merged.get(hold.name):
            versions = NONE if NONE in (earlier.versions, hold.versions) else intersect(earlier.versions, hold.versions)
            why = earlier.why if hold.versions == ANY or earlier.versions != ANY else hold.why
            hold = replace(earlier, versions=versions, why=why, required=earlier.required or hold.required)
        merged[hold.name] = hold
    installed = {package.name for package in lock.managed_by("conda")}
    holds = [replace(hold, required=hold.required and hold.name in installed) for hold in merged.values()]
    return [hold for hold in holds if hold.required or hold.versions != ANY]


def pip_constraints(lock: Lock) -> list[str]:
    """The same limits for pip. It cannot be told to keep a package installed."""
    limits: dict[str, str] = {}
    for stack in lock.stacks:
        framework = frameworks()[stack.name]
        own = {package.name: package.version for package in _own(lock, stack) if package.manager == "pip"}
        if stack.manager == "conda":  # conda's packages show to pip under the usual wheel's name.
            own = dict.fromkeys([framework.module, *(each.name for each in _own(lock, stack))], stack.version)
        limits |= {name: f"=={own[name]}" if name in own else "<0" for name in framework.all_names}
        for name, versions, _ in _python_limits(lock, stack):
            limits[name] = ",".join(filter(None, [limits.get(name), to_pep440(versions)]))
    limits |= {package.name: f"=={package.version}" for package in lock.managed_by("pip") if is_runtime(package)}
    return [f"{name}{SpecifierSet(limit)}" for name, limit in sorted(limits.items()) if limit]


def _of_stack(lock: Lock, stack: Stack) -> Iterator[Hold]:
    framework = frameworks()[stack.name]
    title = f"{framework.title} {stack.version}"
    yield Hold("python", f"{series(lock.python)}.*", f"{title} is installed for this Python", required=True)
    if stack.manager == "conda":
        for package in _own(lock, stack):
            why = f"this build of {title} was chosen for {_cards(lock)}"
            yield Hold(package.name, f"=={package.version}", why, package.build, required=True)
    else:
        for name in framework.all_names:
            yield Hold(name, NONE, f"conda's would land on top of the wheel of {title}")
        for spec in framework.system_packages(stack.version, lock.platform):
            name, _, versions = spec.partition(" ")
            yield Hold(name, versions or ANY, f"{title} loads it", required=True)
    for name, versions, why in _python_limits(lock, stack):
        # conda's solver already keeps what its own build depends on, and lets it move within that build's limits.
        for conda_name in packages.conda_names(name):
            yield Hold(conda_name, versions, why, required=stack.manager == "pip")


def _of_runtime(lock: Lock) -> Iterator[Hold]:
    toolkit, cudnn = cuda.runtime_of(lock)
    if not toolkit:
        return
    family = cuda.family(toolkit)
    title = " and ".join(f"{frameworks()[s.name].title} {s.version}" for s in lock.stacks) or "the packages"
    installed = {package.name for package in lock.managed_by("conda")}
    from_conda = not any(map(is_runtime, lock.managed_by("pip")))
    why = f"CUDA {toolkit} was chosen to fit {title}, the driver and {_cards(lock)}"
    for name in cuda.CUDA_PACKAGES:
        yield Hold(name, f"{toolkit}.*", why, required=from_conda and name == family.anchor)
    cards = [gpu.capability for machine in lock.machines for gpu in machine.gpus]
    for name in cuda.CUDNN_PACKAGES:
        if not cudnn:
            yield Hold(name, "|".join(cuda.cudnn_ranges(toolkit, cards)) or NONE, f"others do not serve {_cards(lock)}")
        elif installed & set(cuda.CUDNN_PACKAGES):
            why = f"cuDNN {series(cudnn)} was chosen to fit {title} and {_cards(lock)}"
            yield Hold(name, f">={cudnn},{series(cudnn)}.*", why, required=True)
        else:
            yield Hold(name, NONE, f"{title} has a cuDNN from elsewhere, and two do not mix")
    for name in filter(None, (*family.packages, family.ptxas, family.headers, family.nccl)):
        yield Hold(name, ANY, f"{title} needs it to use the GPU", required=from_conda and bool(lock.stacks))
    for name, why in cuda.cudnn_needs(cudnn, lock.platform).items():
        yield Hold(name, ANY, why, required=True)
    # Left free, these would be updated to their newer CPU builds.
    for package in gpu_packages(lock):
        why = f"this build of it was chosen for {_cards(lock)}"
        yield Hold(package.name, f"=={package.version}", why, package.build)


def _python_limits(lock: Lock, stack: Stack) -> Iterator[tuple[str, str, str]]:
    """The Python packages that the framework limits: each one's name on the wheel index, its range, and the reason."""
    framework = frameworks()[stack.name]
    title = f"{framework.title} {stack.version}"
    held = {packages.wheel_name(package.name): package for package in lock.packages}
    if release := framework.release(stack.version):
        caps = framework.caps(stack.version, stack.manager)
        limits = [(cap.requirement.name, from_pep440(cap.requirement.specifier), cap.why) for cap in caps]
        limits += [(name, v, "other versions do not work with it") for name, v in release.companions.items() if v]
        for name, versions, why in limits:
            # The catalogue may have changed since the lock was made, and a pin must not contradict what is there.
            if name not in held or contains(versions, held[name].version.partition("+")[0]):
                yield name, versions, f"{title} needs {name} {versions}: {why}"

    own = _own(lock, stack)
    for package in (package for package in own if package.manager == "conda"):
        for name, limit in package.dependencies.items():
            wheel_name = packages.wheel_name(name)
            is_python = (
                wheel_name in held and held[wheel_name].name == name and "python" in held[wheel_name].dependencies
            )
            if is_python and name not in framework.all_names:
                versions = limit.partition(" ")[0] or ANY
                yield wheel_name, versions, f"{title} needs {name} {versions}"
    # Of the wheels further down, only the limits on conda's packages matter: pip minds its own.
    wheels = {package.name: package for package in lock.managed_by("pip")}
    reached = [package for package in own if package.manager == "pip"]
    reached += [wheels[name] for name in (each.name for each in framework.companions) if name in wheels]
    for package in reached:
        for name, limit in package.dependencies.items():
            if name in wheels and wheels[name] not in reached:
                reached.append(wheels[name])
            if name in held and name not in framework.all_names and (package in own or name not in wheels):
                versions = from_pep440(SpecifierSet(limit.strip("*") and limit))
                user = title if package in own else f"{package.name}, under {title},"
                yield name, versions, f"{user} needs {name}{'' if versions == ANY else f' {versions}'}"


def _own(lock: Lock, stack: Stack) -> list[Package]:
    return [package for package in lock.packages if package.name in frameworks()[stack.name].all_names]


def _cards(lock: Lock) -> str:
    cards = dict.fromkeys(gpu.label for machine in lock.machines for gpu in machine.gpus)
    return " and ".join(cards) or "the CPU"

"""Choose one CUDA and one cuDNN for the needs of all packages, from conda's packages or from NVIDIA's wheels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec

from .. import fit
from ..catalogue import cuda as catalogue
from ..catalogue.drivers import driver_runs
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, contains, intersect, lowest_version, order, series
from ..conda_api.dependencies import needs
from ..conflicts import (
    Conflict,
    ConflictError,
    NoSuchCudnn,
    RuledOut,
    RuntimeNotShared,
    RuntimeUnavailable,
    distance,
    nearest_miss,
)
from ..errors import Cause
from ..model import GpuFacts, Libraries, Machine, Manager
from ..wheels import Target
from .gpu_specs import all_gpu_builds, gpu_builds, gpu_items
from .problem import Problem, Runtime


@dataclass(frozen=True)
class RuntimeNeeds:
    """What some packages together ask of their runtime."""

    builds: tuple[Build, ...]
    #: The facts of the builds, and of any other package that has a say.
    packages: tuple[GpuFacts, ...]
    #: The ranges that all of them allow. None: none of them uses cuDNN.
    cuda: str
    cudnn: str | None

    @classmethod
    def of(
        cls, builds: Sequence[Build], others: Sequence[GpuFacts] = (), asked: Libraries | None = None
    ) -> RuntimeNeeds:
        """Combine the needs of frameworks' builds and other packages with the ranges that were `asked` for."""
        packages = (*(build.facts for build in builds), *others)
        ranges = [asked or Libraries(), *(facts.needs for facts in packages)]
        cuda = intersect(*(each.cuda for each in ranges if each.cuda))
        cudnns = [each.cudnn for each in ranges if each.cudnn]
        return cls(tuple(builds), packages, cuda, intersect(*cudnns) if cudnns else None)

    @property
    def ptxas(self) -> bool:
        return any(facts.needs_ptxas for facts in self.packages)

    @property
    def libdevice(self) -> bool:
        return any(facts.needs_libdevice for facts in self.packages)

    @property
    def compiles(self) -> bool:
        return any(facts.compiles_at_run_time for facts in self.packages)


def choose_runtime(problem: Problem, wanted: RuntimeNeeds, manager: Manager, target: Target) -> Runtime:
    """Return the best runtime that a manager offers and that fits. Raise ConflictError if there is none."""
    if any(build.bundled for build in wanted.builds):
        offered = _bundled(problem, wanted, manager)
    elif manager == "conda":
        offered = _from_conda(problem, wanted)
    else:
        offered = _from_wheels(problem, wanted, target)
    unfit = []
    for runtime in _preferred_first(problem, offered):
        conflict = fit.conflict(wanted.packages, runtime.versions, problem.machines)
        if not conflict:
            return _with_tools(problem, wanted, runtime)
        unfit.append((runtime, conflict))
    if problem.allow_unsupported and unfit:
        nearest, _ = min(unfit, key=lambda pair: distance(pair[1]))
        return _with_tools(problem, wanted, nearest)
    raise ConflictError(_why_none(problem, wanted, manager))


def preferred_toolkits(problem: Problem, versions: str) -> list[str]:
    """List a range's CUDA versions. Those that the driver fully supports come first, newest first."""
    toolkits = catalogue.toolkits(versions)
    full = [cuda for cuda in toolkits if all(driver_runs(machine, cuda, full=True) for machine in problem.machines)]
    return full + [cuda for cuda in reversed(toolkits) if cuda not in full]


def conda_limits(runtime: Runtime, machines: Sequence[Machine]) -> dict[str, str]:
    """Return the limits that keep other conda packages to this CUDA, and to a cuDNN that fits."""
    if runtime.cudnn is None:
        cards = [gpu.capability for machine in machines for gpu in machine.gpus]
        cudnn = "|".join(catalogue.cudnn_ranges(runtime.cuda, cards)) or NONE
    elif runtime.manager == "conda" and not runtime.bundled:
        cudnn = f"=={runtime.cudnn}"
    else:
        cudnn = NONE
    return _cuda_limits(runtime.cuda) | dict.fromkeys(catalogue.CUDNN_PACKAGES, cudnn)


def _cuda_limits(cuda: str) -> dict[str, str]:
    return dict.fromkeys(catalogue.CUDA_PACKAGES, f"{cuda}.*")


def _preferred_first(problem: Problem, offered: Iterable[Runtime]) -> Iterable[Runtime]:
    if not problem.preferred.records:
        return offered  # It stays lazy, since listing NVIDIA's wheels takes requests.
    families = catalogue.families()
    cuda = problem.preferred.find(*catalogue.CUDA_PACKAGES, *(family.wheel_anchor for family in families))
    cudnn = problem.preferred.find("cudnn", *(family.wheel_cudnn for family in families))

    def departure(runtime: Runtime) -> tuple[bool, bool]:
        return not cuda or runtime.cuda != series(cuda[1]), (runtime.manager, runtime.cudnn) != cudnn

    return sorted(offered, key=departure)


def _bundled(problem: Problem, wanted: RuntimeNeeds, manager: Manager) -> Iterator[Runtime]:
    if len(wanted.builds) > 1:
        holder = next(build for build in wanted.builds if build.bundled)
        raise ConflictError(Conflict(Cause.CONFLICT, RuntimeNotShared(str(holder))))
    cudnn = lowest_version(wanted.cudnn) if wanted.cudnn else None
    for cuda in preferred_toolkits(problem, wanted.cuda):
        yield Runtime(manager, cuda, cudnn, bundled=True)


def _from_conda(problem: Problem, wanted: RuntimeNeeds) -> Iterator[Runtime]:
    # The user's own packages have a say too, where it is only the CUDA version that rules them out.
    own_specs = [spec for spec in problem.request.conda_specs("other") if problem.installable(spec)]
    on_gpu = [item.spec for item in gpu_items(problem)] if wanted.packages else []
    for cuda in preferred_toolkits(problem, wanted.cuda):
        limits = _cuda_limits(cuda)
        specs = _conda_specs(problem, wanted, cuda)
        problem.channels.prefetch([*(spec.name for spec in specs), "cudnn"])
        if not all(problem.installable(spec, limits) for spec in (*specs, *own_specs)):
            continue
        if not all(any(gpu_builds(problem, spec, cuda, limits)) for spec in on_gpu):
            continue
        if wanted.cudnn is None:
            yield Runtime("conda", cuda, None, specs)
            continue
        records = problem.installable(MatchSpec(name="cudnn", version=wanted.cudnn), limits)
        versions = {record.version for record in records if needs(record, *catalogue.CUDA_PACKAGES)}
        for cudnn in sorted(versions, key=order, reverse=True):
            if _can_load(problem, cudnn):
                yield Runtime("conda", cuda, cudnn, (*specs, MatchSpec(name="cudnn", version=f"=={cudnn}")))


def _conda_specs(problem: Problem, wanted: RuntimeNeeds, cuda: str) -> tuple[MatchSpec, ...]:
    """Return the specs of one CUDA version's packages, without cuDNN."""
    family = catalogue.family(cuda)
    names: list[str | None] = []
    if wanted.packages:
        names += family.packages
    if wanted.packages and _uses_nccl(problem, wanted):
        names.append(family.nccl)
    if wanted.ptxas:
        names.append(family.ptxas)
    if wanted.compiles:
        names.append(family.headers)
    anchor = MatchSpec(name=family.anchor, version=intersect(f"{cuda}.*", wanted.cuda))
    return anchor, *(MatchSpec(name) for name in names if name)


def _from_wheels(problem: Problem, wanted: RuntimeNeeds, target: Target) -> Iterator[Runtime]:
    for family in dict.fromkeys(map(catalogue.family, catalogue.toolkits(wanted.cuda))):
        if not (family.wheel_anchor and family.wheel_cudnn):
            continue
        names = _library_wheels(problem, wanted, family)
        problem.wheels.prefetch([family.wheel_anchor, family.wheel_cudnn, *names])
        anchors = _versions(problem, family.wheel_anchor, intersect(family.cuda, wanted.cuda), target)
        toolkits = list(dict.fromkeys(map(series, anchors)))
        pinned = [family.wheel_anchor]
        if wanted.compiles and family.wheel_nvrtc:
            pinned.append(family.wheel_nvrtc)
        # Most of NVIDIA's wheels do not say which CUDA they belong to. The newest go together, so they are taken
        # unless a compiler must suit the driver.
        for cuda in toolkits if wanted.compiles else toolkits[:1]:
            requirements = (*(f"{name}=={cuda}.*" for name in pinned), *names)
            if wanted.cudnn is None:
                yield Runtime("pip", cuda, None, (), requirements)
                continue
            for cudnn in _versions(problem, family.wheel_cudnn, wanted.cudnn, target):
                if _can_load(problem, cudnn):
                    yield Runtime("pip", cuda, cudnn, (), (*requirements, f"{family.wheel_cudnn}=={cudnn}"))


def _library_wheels(problem: Problem, wanted: RuntimeNeeds, family: catalogue.Family) -> list[str]:
    """Return the names of NVIDIA's wheels to ask for, other than the CUDA runtime itself and cuDNN."""
    if all(build.brings_runtime for build in wanted.builds):
        return []
    if family.wheel_nccl and _uses_nccl(problem, wanted):
        return [*family.wheels, family.wheel_nccl]
    return list(family.wheels)


def _versions(problem: Problem, name: str, versions: str, target: Target) -> Iterator[str]:
    """Yield a project's releases inside a range that have a wheel for the target, newest first."""
    for version in problem.wheels.versions(name):
        inside = contains(versions, str(version)) and not version.is_prerelease
        if inside and problem.wheels.best_file(name, version, target):
            yield str(version)


def _uses_nccl(problem: Problem, wanted: RuntimeNeeds) -> bool:
    # A framework that trains networks loads it to train on several cards. It exists only for Linux.
    return (bool(wanted.cudnn) or any(facts.needs_nccl for facts in wanted.packages)) and not problem.windows


def _can_load(problem: Problem, cudnn: str) -> bool:
    """Say whether the channels have the packages that a cuDNN loads."""
    return all(problem.channels.matching(name) for name in catalogue.cudnn_needs(cudnn, problem.platform))


def _with_tools(problem: Problem, wanted: RuntimeNeeds, runtime: Runtime) -> Runtime:
    """Add what the cuDNN loads, and NVIDIA's wheel of ptxas and libdevice where conda's packages lack those."""
    family = catalogue.family(runtime.cuda)
    if not runtime.bundled:
        specs = map(MatchSpec, catalogue.cudnn_needs(runtime.cudnn, problem.platform))
        runtime = replace(runtime, specs=(*runtime.specs, *specs))
    lacks_ptxas = wanted.ptxas and (runtime.manager == "pip" or not family.ptxas)
    lacks_libdevice = wanted.libdevice and runtime.manager == "pip"
    if family.wheel_ptxas and (lacks_ptxas or lacks_libdevice):
        ptxas = f"{family.wheel_ptxas}=={family.ptxas_version or runtime.cuda}.*"
        runtime = replace(runtime, requirements=(*runtime.requirements, ptxas))
    return runtime


def _built_for_another_cuda(problem: Problem, toolkits: Sequence[str]) -> Conflict | None:
    """Find a requested conda package that has GPU builds, but none for any of some CUDA versions."""
    for item in gpu_items(problem):
        assert item.spec
        builds = all_gpu_builds(problem, item.spec)
        if builds and not any(any(gpu_builds(problem, item.spec, cuda, _cuda_limits(cuda))) for cuda in toolkits):
            needed = needs(builds[0][-1], *catalogue.CUDA_PACKAGES)
            detail = RuledOut(item.text, catalogue.family(toolkits[-1]).anchor, " or ".join(toolkits), needed)
            return Conflict(Cause.CONFLICT, detail, (item.project,))
    return None


def _why_none(problem: Problem, wanted: RuntimeNeeds, manager: Manager) -> Conflict:
    """Find out whether some runtime would have fitted, and where it can be had."""
    fitting = set()
    conflicts = []
    for cuda in catalogue.toolkits(wanted.cuda):
        for cudnn in catalogue.cudnn_samples(wanted.cudnn, cuda):
            conflict = fit.conflict(wanted.packages, Libraries(cuda, cudnn), problem.machines)
            if conflict and not problem.allow_unsupported:
                conflicts.append(conflict)
            else:
                fitting.add(cuda)
    if fitting:
        toolkits = tuple(sorted(fitting, key=order))
        if manager == "conda" and (clash := _built_for_another_cuda(problem, toolkits)):
            return clash
        channels = (name for cuda in toolkits for name in catalogue.channels_with(cuda))
        channel = next((name for name in channels if name not in problem.channels.names), None)
        return Conflict(Cause.NOT_IN_CHANNELS, RuntimeUnavailable(toolkits, wanted.cudnn, manager, channel))
    if conflicts:
        return nearest_miss(conflicts)
    return Conflict(Cause.CONFLICT, NoSuchCudnn(wanted.cudnn or ANY, wanted.cuda))

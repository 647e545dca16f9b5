"""Turn a combination of candidates, on one Python and one source of CUDA, into what the two solvers are asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import cuda, packages
from ..catalogue.frameworks import Build, applies
from ..catalogue.packages import NUMPY_1
from ..catalogue.ranges import ANY, NONE, contains, has_no_upper_bound, intersect, order, overlap
from ..conflicts import (
    Conflict,
    ConflictError,
    CpuWheelOnIndex,
    NoGpuBuildInChannels,
    NoNvcc,
    NotInChannels,
    NotInEither,
    NotOnIndex,
    NoVersionLeft,
)
from ..errors import Cause
from ..model import GpuFacts, Libraries, Manager, Package
from ..wheels import Target, Wanted
from . import prechecks
from .attempt import Attempt
from .candidates import Candidate
from .companions import add_companions
from .gpu_specs import GpuBuild, gpu_builds, gpu_items
from .gpu_wheels import choose_releases
from .problem import Problem, Runtime
from .pythons import Pythons
from .runtime import RuntimeNeeds, choose_runtime, conda_limits

# A wheel's dependencies prefer versions from before its upload plus this. A longer time lets breaking releases in.
GRACE = timedelta(days=90)


@dataclass(frozen=True)
class Choice:
    """One way to meet a request, before any solver has run."""

    candidates: tuple[Candidate, ...]
    python: str
    #: The manager that supplies the CUDA runtime. None for an environment with no runtime.
    runtime_manager: Manager | None
    #: The range of CUDA to choose from.
    cuda: str = ANY
    #: The facts of packages that an earlier solve brought in, and whose needs the runtime must also meet.
    learned_needs: tuple[GpuFacts, ...] = ()
    #: The package versions that an earlier solve brought in, and that do not fit.
    excluded: tuple[Package, ...] = ()
    #: The GPU wheels that are expected, each with its allowed range.
    gpu_wheels: tuple[tuple[str, str], ...] = ()
    #: The companions that an earlier solve brought in as dependencies, each with the range that was required.
    companions: tuple[tuple[str, str], ...] = ()
    #: An earlier solve brought in a wheel that was built for NumPy 1.
    numpy_1: bool = False
    #: A GPU wheel may get a cuBLAS of another CUDA than the runtime.
    second_cublas: bool = False


def prepare(problem: Problem, choice: Choice) -> Attempt:
    """Build the attempt. Raise ConflictError for whatever the indexes alone show to be impossible."""
    request = problem.request
    attempt = Attempt(choice.python)
    target = _add_python(problem, attempt)
    prechecks.check_dated_wheels(problem, target)
    _add_limits(problem, attempt, choice, target)
    if choice.candidates:
        # Python alone may rule a package out, and a framework's wheel costs several requests to read.
        for spec in request.conda_specs("other"):
            prechecks.check_spec(problem, attempt, spec)

    wheel_dependencies: set[str] = set()
    cutoffs = [_add_build(problem, attempt, choice, each, target, wheel_dependencies) for each in choice.candidates]
    if choice.runtime_manager:
        _add_runtime(problem, attempt, choice, choice.runtime_manager, target)
    for candidate, cutoff in zip(choice.candidates, cutoffs, strict=True):
        add_companions(problem, attempt, candidate, target, cutoff, dict(choice.companions))

    prechecks.check_pins(problem, attempt, target)
    _add_requested_wheels(problem, attempt, target, _cutoff_for_dated_wheels(problem, choice.candidates, cutoffs))
    attempt.specs += request.conda_specs("python", "other", "cudnn")
    for spec in attempt.specs:
        prechecks.check_spec(problem, attempt, spec)
    for item in gpu_items(problem):
        for record in _gpu_build(problem, attempt, item.spec):
            attempt.ask_exactly(record)
    _add_shared(problem, attempt, target, wheel_dependencies)
    return attempt


def _add_python(problem: Problem, attempt: Attempt) -> Target:
    """Ask for Python and pip. Return the target that wheels must suit."""
    versions = intersect(f"{attempt.python}.*", problem.request.versions("python"))
    spec = MatchSpec(name="python", version=versions)
    records = [record for record in problem.installable(spec) if "rc" not in record.version]
    if not records:
        asked = " ".join(problem.request.texts("python")) or f"Python {attempt.python}"
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotInChannels(asked, problem.platform)))
    attempt.specs += [spec, MatchSpec("pip"), *Pythons(problem).library_specs(attempt.python)]
    attempt.limit(["python"], versions)
    attempt.limit(["python_abi"], f"{attempt.python}.*")
    return problem.target(max((record.version for record in records), key=order))


def _add_limits(problem: Problem, attempt: Attempt, choice: Choice, target: Target) -> None:
    for pin in problem.pins:
        attempt.limit([pin.name], str(pin.version or ANY))
    for constraint in map(Requirement, problem.request.source.constraints):
        if target.needs(constraint):
            attempt.constrain(constraint)
    if choice.numpy_1:
        attempt.constrain(Requirement(f"numpy{NUMPY_1}"))
    if problem.anchor:
        attempt.constraints.append(Requirement(f"{problem.anchor.name}=={problem.anchor.version}"))
    for package in choice.excluded:
        if package.manager == "conda":
            attempt.limit([package.name], f"!={package.version}")
        else:
            attempt.constraints.append(Requirement(f"{package.name}!={package.version}"))


def _add_build(
    problem: Problem, attempt: Attempt, choice: Choice, candidate: Candidate, target: Target, dependencies: set[str]
) -> datetime | None:
    """Ask for a framework's build. For a wheel, return the date before which its dependencies should be released."""
    for cap in candidate.build.caps:
        attempt.constrain(cap.requirement)
    if candidate.record:
        _add_conda_build(problem, attempt, candidate.build, candidate.record)
        return None
    return _add_wheel_build(problem, attempt, candidate.build, choice.runtime_manager, target, dependencies)


def _add_conda_build(problem: Problem, attempt: Attempt, build: Build, record: PackageRecord) -> None:
    framework = build.framework
    attempt.builds.append(build)
    attempt.ask_exactly(record, next(iter(problem.request.about(framework).conda_specs("framework")), None))
    attempt.specs += [MatchSpec(name=name, version=f"=={build.version}") for name in framework.conda_with]
    if not problem.request.cpu:
        attempt.limit(framework.cpu_names, NONE)


def _add_wheel_build(
    problem: Problem,
    attempt: Attempt,
    build: Build,
    runtime_manager: Manager | None,
    target: Target,
    dependencies: set[str],
) -> datetime | None:
    """Ask for a framework's wheels, and add the names that they require to `dependencies`."""
    framework = build.framework
    extras = problem.request.about(framework).extras - {*framework.runtime_extras, *build.selects}
    if runtime_manager == "pip" and applies(framework.has_extra, build.version):
        extras.add(framework.runtime_extras[0])
    roots = [f"{build.distribution}[{','.join(sorted(extras))}]=={build.full_version}", *build.requires]
    cutoff = None
    declared = []
    for root in map(Requirement, roots):
        version = next(iter(root.specifier)).version
        file = problem.wheels.best_file(root.name, version, target)
        if not file:
            raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotOnIndex(root.name, version, problem.platform)))
        if file.uploaded and not cutoff:
            cutoff = file.uploaded + GRACE
        attempt.wanted.append(Wanted(root, cutoff))
        for requirement in problem.wheels.requirements(file):
            if any(target.needs(requirement, extra) for extra in ("", *root.extras)):
                declared.append(requirement)

    attempt.builds.append(_as_declared(build, declared) if runtime_manager else build)
    attempt.wanted += [Wanted(Requirement(name), cutoff) for name in framework.also_needs]
    dependencies.update(framework.also_needs, (canonicalize_name(requirement.name) for requirement in declared))
    problem.wheels.prefetch(dependencies - set(packages.SHARED))
    for requirement in declared:
        attempt.limit_conda_to(requirement)
    attempt.limit(framework.all_names, NONE)
    attempt.specs += map(MatchSpec, framework.system_packages(build.version, problem.platform))
    return cutoff


def _as_declared(build: Build, declared: Sequence[Requirement]) -> Build:
    """Let what a wheel declares of its runtime overrule the catalogue."""
    if runtime := cuda.declared_runtime(declared):
        return replace(build, cuda=runtime[0], cudnn=runtime[1])
    if build.brings_runtime and not (build.local or applies(build.framework.bundles_runtime, build.version)):
        # Some mirrors serve a CPU build under the plain version.
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, CpuWheelOnIndex(str(build))))
    return replace(build, bundled=build.brings_runtime)


def _add_runtime(problem: Problem, attempt: Attempt, choice: Choice, manager: Manager, target: Target) -> None:
    request = problem.request
    cudnn = request.versions("cudnn") if request.of("cudnn") else None
    asked = Libraries(intersect(choice.cuda, request.versions("cuda")), cudnn)

    def runtime_for(others: Sequence[GpuFacts]) -> Runtime:
        needs = RuntimeNeeds.of(attempt.builds, [*choice.learned_needs, *others], asked)
        return choose_runtime(problem, needs, manager, target)

    runtime = choose_releases(problem, attempt, choice.gpu_wheels, target, runtime_for)
    attempt.runtime = runtime
    attempt.specs += runtime.specs
    if request.source.nvcc:
        attempt.specs += _compiler_specs(problem, runtime)
    attempt.wanted += [Wanted(Requirement(text)) for text in runtime.requirements]
    for name, versions in conda_limits(runtime, problem.machines).items():
        attempt.limit([name], versions)


def _compiler_specs(problem: Problem, runtime: Runtime) -> list[MatchSpec]:
    """Return the specs of nvcc, the libraries' headers and a host compiler. conda's solver matches their versions."""
    family = cuda.family(runtime.cuda)
    if not family.compiler:
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NoNvcc(runtime.cuda)))
    host = () if problem.windows else family.host_compiler
    nvcc = MatchSpec(name=family.compiler, version=f"{runtime.cuda}.*")
    return [nvcc, *map(MatchSpec, (*family.compiler_needs, *host))]


def _cutoff_for_dated_wheels(
    problem: Problem, candidates: Sequence[Candidate], cutoffs: Sequence[datetime | None]
) -> datetime | None:
    """Return the date that dated wheels prefer. There is one only if the request holds every framework back."""
    dates = []
    for candidate, cutoff in zip(candidates, cutoffs, strict=True):
        if has_no_upper_bound(problem.request.about(candidate.build.framework).versions("framework")):
            return None
        built = candidate.record.get("timestamp", 0) if candidate.record else 0
        dates.append(datetime.fromtimestamp(built, timezone.utc) + GRACE if built else cutoff)
    return max(filter(None, dates), default=None)


def _add_requested_wheels(problem: Problem, attempt: Attempt, target: Target, cutoff: datetime | None) -> None:
    for item in problem.request.of("other", "cuda", "cudnn"):
        if item.requirement:
            attempt.wanted.append(Wanted(item.requirement, cutoff if item.entry.dated else None))
            if target.needs(item.requirement):
                attempt.limit_conda_to(item.requirement)


def _gpu_build(problem: Problem, attempt: Attempt, spec: MatchSpec) -> GpuBuild:
    """Choose the best GPU build of a package that is no framework. Left alone, a solver may take a CPU one."""
    assert attempt.runtime
    build = next(gpu_builds(problem, spec, attempt.runtime.cuda, attempt.limits), None)
    if build is None:
        detail = NoGpuBuildInChannels(str(spec), attempt.runtime.cuda)
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, detail, (packages.wheel_name(spec.name),)))
    return build


def _add_shared(problem: Problem, attempt: Attempt, target: Target, dependencies: set[str]) -> None:
    """Choose which of the wheels' dependencies conda should supply."""
    limits = attempt.limits
    as_wheels = {item.name for item in problem.request.of("other") if item.requirement}
    as_wheels |= {
        name for name, version in problem.preferred.wheels.items() if contains(limits.get(name, ANY), version)
    }
    names = [name for name in (*packages.SHARED, *packages.SOURCE_ONLY) if name in dependencies - as_wheels]
    problem.channels.prefetch(names)
    for name in names:
        versions = limits.get(name, ANY)
        if not overlap(versions):
            raise ConflictError(Conflict(Cause.CONFLICT, NoVersionLeft(name, versions)))
        in_conda = bool(packages.conda_names(name) and problem.installable(name, limits))
        if in_conda and (name in packages.SHARED or not _has_wheel(problem, name, versions, target)):
            attempt.shared.append(name)
        elif name in packages.SHARED and not _has_wheel(problem, name, versions, target):
            raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotInEither(name, versions)))


def _has_wheel(problem: Problem, name: str, versions: str, target: Target) -> bool:
    index = problem.wheels
    return any(contains(versions, str(each)) and index.best_file(name, each, target) for each in index.versions(name))

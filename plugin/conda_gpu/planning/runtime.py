"""Chooses the CUDA and the cuDNN under a build, from conda's packages or from NVIDIA's wheels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import cuda as catalogue
from ..catalogue import rules
from ..catalogue.drivers import driver_runs
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, both, contains, from_pep440, order, series
from ..catalogue.rules import Misfit
from ..conda_api import settings
from ..conda_api.index import needs
from ..errors import Cause
from ..model import Manager
from ..wheels import Target
from .search import Rejected, Search


@dataclass(frozen=True)
class Runtime:
    manager: Manager
    #: As `major.minor`.
    cuda: str
    cudnn: str
    specs: tuple[MatchSpec, ...] = ()
    requirements: tuple[Requirement, ...] = ()

    @property
    def limits(self) -> dict[str, str]:
        """Holds other conda packages to this CUDA, and keeps a second cuDNN out."""
        cudnn = f"=={self.cudnn}" if self.manager == "conda" else NONE
        return _cuda_limits(self.cuda) | dict.fromkeys(catalogue.CUDNN_PACKAGES, cudnn)


def choose_runtime(
    search: Search, build: Build, manager: Manager, target: Target, declared: Sequence[Requirement]
) -> Runtime:
    """The best runtime that fits. `declared` is what the framework's wheel asks of NVIDIA's wheels."""
    offered = _from_conda(search, build) if manager == "conda" else _from_wheels(search, build, target, declared)
    judged = []
    for runtime in _present_first(search, offered):
        if not (misfit := rules.misfit(build, runtime.cuda, runtime.cudnn, search.machines)):
            return _completed(search, build, runtime)
        judged.append((runtime, misfit))
    if search.lenient and judged:
        return _completed(search, build, min(judged, key=lambda pair: rules.distance(pair[1]))[0])
    raise Rejected(_lacking(search, build, manager))


def _present_first(search: Search, offered: Iterable[Runtime]) -> Iterable[Runtime]:
    if not search.installed.records:
        return offered
    families = catalogue.families()
    cuda = search.present(*catalogue.CUDA_PACKAGES, *(family.wheel_anchor for family in families))
    cudnn = search.present("cudnn", *(family.wheel_cudnn for family in families))
    return sorted(offered, key=lambda r: (not cuda or r.cuda != series(cuda[1]), (r.manager, r.cudnn) != cudnn))


def _preferred_toolkits(search: Search, build: Build) -> list[str]:
    """The newest that the driver fully supports; failing that, the nearest that it runs."""
    toolkits = catalogue.toolkits(build.cuda)
    full = [cuda for cuda in toolkits if all(driver_runs(machine, cuda, full=True) for machine in search.machines)]
    return full + [cuda for cuda in reversed(toolkits) if cuda not in full]


def _cuda_limits(cuda: str) -> dict[str, str]:
    return dict.fromkeys(catalogue.CUDA_PACKAGES, f"{cuda}.*")


def _from_conda(search: Search, build: Build) -> Iterator[Runtime]:
    channels = search.channels
    others = [spec for spec in search.request.conda_specs("other") if channels.matching(spec)]
    for cuda in _preferred_toolkits(search, build):
        family, limits = catalogue.family(cuda), search.system_limits | _cuda_limits(cuda)
        names = [*family.packages, *([family.ptxas] if family.ptxas and build.needs_ptxas else [])]
        specs = [MatchSpec(name=family.anchor, version=both(f"{cuda}.*", build.cuda)), *map(MatchSpec, names)]
        # The user's own packages have a say too, where it is the CUDA version that rules them out.
        bound = [spec for spec in others if channels.installable(spec, search.system_limits)]
        if not all(channels.installable(spec, limits) for spec in (*specs, *bound)):
            continue
        records = channels.installable(MatchSpec(name="cudnn", version=build.cudnn), limits)
        versions = {record.version for record in records if needs(record, *catalogue.CUDA_PACKAGES)}
        for cudnn in sorted(versions, key=order, reverse=True):
            if _needs_met(search, cudnn):
                yield Runtime("conda", cuda, cudnn, (*specs, MatchSpec(name="cudnn", version=f"=={cudnn}")))


def _from_wheels(search: Search, build: Build, target: Target, declared: Sequence[Requirement]) -> Iterator[Runtime]:
    ranges: Mapping[str, str] = {canonicalize_name(r.name): from_pep440(r.specifier) for r in declared}

    def listed(name: str, versions: str) -> Iterator[str]:
        for version in search.wheels.versions(name):
            inside = contains(both(versions, ranges.get(name, ANY)), str(version)) and not version.is_prerelease
            if inside and search.wheels.best_file(name, version, target):
                yield str(version)

    for family in dict.fromkeys(map(catalogue.family, catalogue.toolkits(build.cuda))):
        if not (family.wheel_anchor and family.wheel_cudnn):
            continue
        search.wheels.prefetch([family.wheel_anchor, family.wheel_cudnn, *family.wheels])
        # Only the newest: most of NVIDIA's wheels do not say which CUDA they belong to, and the newest go together.
        if not (version := next(listed(family.wheel_anchor, build.cuda), None)):
            continue
        for cudnn in listed(family.wheel_cudnn, build.cudnn):
            if _needs_met(search, cudnn):
                wanted = [f"{family.wheel_anchor}=={version}", f"{family.wheel_cudnn}=={cudnn}", *family.wheels]
                yield Runtime("pip", series(version), cudnn, (), tuple(map(Requirement, wanted)))


def _needs_met(search: Search, cudnn: str) -> bool:
    return all(search.channels.matching(name) for name in catalogue.cudnn_needs(cudnn, search.platform))


def _completed(search: Search, build: Build, runtime: Runtime) -> Runtime:
    """With what its cuDNN loads, and with a ptxas where conda has none."""
    family = catalogue.family(runtime.cuda)
    specs = tuple(map(MatchSpec, catalogue.cudnn_needs(runtime.cudnn, search.platform)))
    ptxas: tuple[Requirement, ...] = ()
    if build.needs_ptxas and family.wheel_ptxas and (runtime.manager == "pip" or not family.ptxas):
        ptxas = (Requirement(f"{family.wheel_ptxas}=={family.ptxas_version or runtime.cuda}.*"),)
    return replace(runtime, specs=runtime.specs + specs, requirements=runtime.requirements + ptxas)


def _lacking(search: Search, build: Build, manager: Manager) -> Misfit:
    """Says which runtime would have fitted, and where it can be had."""
    pairs = [
        (cuda, cudnn)
        for cuda in catalogue.toolkits(build.cuda)
        for cudnn in catalogue.cudnn_samples(build.cudnn, cuda)
        if search.lenient or not rules.misfit(build, cuda, cudnn, search.machines)
    ]
    toolkits = sorted({cuda for cuda, _ in pairs}, key=order) or catalogue.toolkits(build.cuda)
    span = " to ".join(dict.fromkeys([toolkits[0], toolkits[-1]]))
    where = "the channels have" if manager == "conda" else "the wheel index has"
    configured = {settings.channel_name(channel) for channel in search.channels.channels}
    known = dict.fromkeys(name for cuda in toolkits for name in catalogue.channels_with(cuda))
    return Misfit(
        Cause.NOT_IN_CHANNELS,
        f"{build} needs CUDA {span} with a cuDNN {build.cudnn} that fits, and {where} no such pair",
        advice=tuple(f"Add -c {name}, which has that CUDA." for name in known if name not in configured)[:1],
    )

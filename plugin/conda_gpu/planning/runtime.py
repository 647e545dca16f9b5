"""Chooses the one CUDA and the one cuDNN under some builds, from conda's packages or from NVIDIA's wheels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import cuda as catalogue
from ..catalogue import rules
from ..catalogue.drivers import driver_runs
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, contains, intersect, lowest_version, order, series
from ..catalogue.rules import Misfit
from ..conda_api import settings
from ..conda_api.dependencies import needs
from ..errors import Cause
from ..model import Machine, Manager
from ..wheels import Target
from .implying import gpu_builds, gpu_packages
from .search import Rejected, Search


@dataclass(frozen=True)
class Need:
    """What some builds, or a request with no framework, ask of their runtime."""

    builds: tuple[Build, ...]
    cuda: str
    cudnn: str | None

    @classmethod
    def of(cls, builds: Sequence[Build], cuda: str = ANY, cudnn: str | None = None) -> Need:
        ranges = [each for each in (cudnn, *(build.cudnn for build in builds)) if each]
        return cls(
            tuple(builds), intersect(cuda, *(build.cuda for build in builds)), intersect(*ranges) if ranges else None
        )

    def __str__(self) -> str:
        return " with ".join(map(str, self.builds)) or "the request"

    @property
    def ptxas(self) -> bool:
        return any(build.needs_ptxas for build in self.builds)

    @property
    def libdevice(self) -> bool:
        return any(build.framework.holds("needs_libdevice", build.version) for build in self.builds)

    @property
    def compiles(self) -> bool:
        return any(build.compiles_at_run_time for build in self.builds)

    def misfit(self, cuda: str, cudnn: str | None, machines: Sequence[Machine]) -> Misfit | None:
        own = filter(None, (rules.misfit(build, cuda, cudnn, machines) for build in self.builds))
        return rules.first([*own, *(each for m in machines for each in rules.runtime_misfits(cuda, cudnn, m))])


@dataclass(frozen=True)
class Runtime:
    manager: Manager
    #: As `major.minor`.
    cuda: str
    cudnn: str | None
    specs: tuple[MatchSpec, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    #: It is inside the framework's package, or comes with it.
    bundled: bool = False

    def limits(self, machines: Sequence[Machine]) -> dict[str, str]:
        """Holds other conda packages to this CUDA, and to a cuDNN that fits."""
        if self.cudnn is None:
            cudnn = (
                "|".join(catalogue.cudnn_ranges(self.cuda, [g.capability for m in machines for g in m.gpus])) or NONE
            )
        else:
            cudnn = f"=={self.cudnn}" if self.manager == "conda" and not self.bundled else NONE
        return _cuda_limits(self.cuda) | dict.fromkeys(catalogue.CUDNN_PACKAGES, cudnn)


def choose_runtime(search: Search, need: Need, manager: Manager, target: Target) -> Runtime:
    if any(build.bundled for build in need.builds):
        offered = _bundled(search, need, manager)
    else:
        offered = _from_conda(search, need) if manager == "conda" else _from_wheels(search, need, target)
    judged = []
    for runtime in _present_first(search, offered):
        if not (misfit := need.misfit(runtime.cuda, runtime.cudnn, search.machines)):
            return _completed(search, need, runtime)
        judged.append((runtime, misfit))
    if search.lenient and judged:
        return _completed(search, need, min(judged, key=lambda pair: rules.distance(pair[1]))[0])
    raise Rejected(_lacking(search, need, manager))


def preferred_toolkits(search: Search, versions: str) -> list[str]:
    """The newest that the driver fully supports; failing that, the nearest that it runs."""
    toolkits = catalogue.toolkits(versions)
    full = [cuda for cuda in toolkits if all(driver_runs(machine, cuda, full=True) for machine in search.machines)]
    return full + [cuda for cuda in reversed(toolkits) if cuda not in full]


def _present_first(search: Search, offered: Iterable[Runtime]) -> Iterable[Runtime]:
    if not search.installed.records:
        return offered
    families = catalogue.families()
    cuda = search.present(*catalogue.CUDA_PACKAGES, *(family.wheel_anchor for family in families))
    cudnn = search.present("cudnn", *(family.wheel_cudnn for family in families))
    return sorted(offered, key=lambda r: (not cuda or r.cuda != series(cuda[1]), (r.manager, r.cudnn) != cudnn))


def _cuda_limits(cuda: str) -> dict[str, str]:
    return dict.fromkeys(catalogue.CUDA_PACKAGES, f"{cuda}.*")


def _bundled(search: Search, need: Need, manager: Manager) -> Iterator[Runtime]:
    if len(need.builds) > 1:
        holder = next(build for build in need.builds if build.bundled)
        raise Rejected(Misfit(Cause.CONFLICT, f"{holder} holds a CUDA of its own, which it cannot share"))
    for cuda in preferred_toolkits(search, need.cuda):
        yield Runtime(manager, cuda, lowest_version(need.cudnn) if need.cudnn else None, bundled=True)


def _from_conda(search: Search, need: Need) -> Iterator[Runtime]:
    channels = search.channels
    # The user's own packages have a say too, where it is the CUDA version that rules them out.
    bound = [spec for spec in search.request.conda_specs("other") if channels.installable(spec, search.system_limits)]
    for cuda in preferred_toolkits(search, need.cuda):
        family, limits = catalogue.family(cuda), search.system_limits | _cuda_limits(cuda)
        names = [*family.packages, _nccl(search, need, family.nccl)] if need.builds else []
        names += [family.ptxas if need.ptxas else None, family.headers if need.compiles else None]
        specs = (
            MatchSpec(name=family.anchor, version=intersect(f"{cuda}.*", need.cuda)),
            *map(MatchSpec, filter(None, names)),
        )
        if not all(channels.installable(spec, limits) for spec in (*specs, *bound)):
            continue
        if need.builds and not all(gpu_builds(search, item.spec, cuda, limits) for item in gpu_packages(search)):
            continue
        if need.cudnn is None:
            yield Runtime("conda", cuda, None, specs)
            continue
        records = channels.installable(MatchSpec(name="cudnn", version=need.cudnn), limits)
        versions = {record.version for record in records if needs(record, *catalogue.CUDA_PACKAGES)}
        for cudnn in sorted(versions, key=order, reverse=True):
            if _needs_met(search, cudnn):
                yield Runtime("conda", cuda, cudnn, (*specs, MatchSpec(name="cudnn", version=f"=={cudnn}")))


def _from_wheels(search: Search, need: Need, target: Target) -> Iterator[Runtime]:
    def listed(name: str, versions: str) -> Iterator[str]:
        for version in search.wheels.versions(name):
            inside = contains(versions, str(version)) and not version.is_prerelease
            if inside and search.wheels.best_file(name, version, target):
                yield str(version)

    for family in dict.fromkeys(map(catalogue.family, catalogue.toolkits(need.cuda))):
        if not (family.wheel_anchor and family.wheel_cudnn):
            continue
        names = [*family.wheels, *filter(None, [_nccl(search, need, family.wheel_nccl)])]
        names = [] if all(build.brings_runtime for build in need.builds) else names
        search.wheels.prefetch([family.wheel_anchor, family.wheel_cudnn, *names])
        # Most of NVIDIA's wheels do not say which CUDA they belong to. The newest go together, so they are taken
        # unless a compiler must suit the driver.
        versions = dict.fromkeys(map(series, listed(family.wheel_anchor, intersect(family.cuda, need.cuda))))
        for cuda in list(versions)[: None if need.compiles else 1]:
            pinned = [family.wheel_anchor, *([family.wheel_nvrtc] if need.compiles else [])]
            wanted = [*(f"{name}=={cuda}.*" for name in pinned), *names]
            for cudnn in listed(family.wheel_cudnn, need.cudnn) if need.cudnn else [None]:
                if _needs_met(search, cudnn):
                    network = [f"{family.wheel_cudnn}=={cudnn}"] if cudnn else []
                    yield Runtime("pip", cuda, cudnn, (), tuple(map(Requirement, [*wanted, *network])))


def _nccl(search: Search, need: Need, name: str | None) -> str | None:
    """Frameworks that train networks load it to train on several cards."""
    return name if need.cudnn and not search.machines[0].windows else None


def _needs_met(search: Search, cudnn: str | None) -> bool:
    return all(search.channels.matching(name) for name in catalogue.cudnn_needs(cudnn, search.platform))


def _completed(search: Search, need: Need, runtime: Runtime) -> Runtime:
    """Add what its cuDNN loads, and NVIDIA's wheel of ptxas and libdevice where conda's packages lack those."""
    family = catalogue.family(runtime.cuda)
    specs = tuple(map(MatchSpec, catalogue.cudnn_needs(None if runtime.bundled else runtime.cudnn, search.platform)))
    ptxas: tuple[Requirement, ...] = ()
    lacks_ptxas = need.ptxas and (runtime.manager == "pip" or not family.ptxas)
    lacks_libdevice = need.libdevice and runtime.manager == "pip"
    if family.wheel_ptxas and (lacks_ptxas or lacks_libdevice):
        ptxas = (Requirement(f"{family.wheel_ptxas}=={family.ptxas_version or runtime.cuda}.*"),)
    return replace(runtime, specs=runtime.specs + specs, requirements=runtime.requirements + ptxas)


def _lacking(search: Search, need: Need, manager: Manager) -> Misfit:
    """Says which runtime would have fitted, and where it can be had."""
    misfits = {
        (cuda, cudnn): None if search.lenient else need.misfit(cuda, cudnn, search.machines)
        for cuda in catalogue.toolkits(need.cuda)
        for cudnn in catalogue.cudnn_samples(need.cudnn, cuda)
    }
    if not (toolkits := sorted({cuda for (cuda, _), misfit in misfits.items() if not misfit}, key=order)):
        none = Misfit(Cause.CONFLICT, f"no cuDNN {need.cudnn} exists for CUDA {need.cuda}")
        return rules.mildest(filter(None, misfits.values())) if misfits else none
    span = " to ".join(dict.fromkeys([toolkits[0], toolkits[-1]]))
    network = f" with a cuDNN {need.cudnn} that fits" if need.cudnn else ""
    where = "the channels lack" if manager == "conda" else "the wheel index lacks"
    configured = {settings.channel_name(channel) for channel in search.channels.channels}
    known = dict.fromkeys(name for cuda in toolkits for name in catalogue.channels_with(cuda))
    return Misfit(
        Cause.NOT_IN_CHANNELS,
        f"{need} needs CUDA {span}{network}, which {where}",
        advice=tuple(f"Add -c {name}, which has that CUDA." for name in known if name not in configured)[:1],
    )

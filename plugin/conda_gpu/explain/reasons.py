"""Give one short reason for each choice in a plan, and the advice that goes below them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .. import conflicts as c
from .. import fit
from ..catalogue import cuda as catalogue
from ..catalogue import packages
from ..catalogue.drivers import driver_runs
from ..catalogue.frameworks import Build, Release
from ..catalogue.ranges import ANY, contains, lowest_version, order, overlap, series
from ..conflicts import Conflict
from ..errors import Cause
from ..facts import survey
from ..model import GpuFacts, Libraries, Package
from ..solver.gpu_specs import gpu_items
from ..solver.problem import Outcome, Runtime, Solution
from ..solver.pythons import Pythons
from ..solver.runtime import RuntimeNeeds
from . import machines
from .conflicts import advice, sentence, why_not_newer
from .survey import at_vendor
from .warnings import drawback_clause


@dataclass(frozen=True)
class Reason:
    name: str
    version: str
    why: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}: {self.why}"


class Explanation:
    """Explains one solution. `unchanged` is the reason for a preferred version, such as `as installed`."""

    def __init__(self, outcome: Outcome, solution: Solution, unchanged: str) -> None:
        self._problem = outcome.problem
        self._request = outcome.problem.request
        self._conflicts = outcome.conflicts
        self._solution = solution
        self._unchanged = unchanged
        self._chosen = packages.by_project(solution.packages)

    def reasons(self) -> Iterator[Reason]:
        solution = self._solution
        for build in solution.builds:
            yield Reason(build.framework.name, build.full_version, self._why_build(build))
        yield from self._gpu_package_reasons()
        if solution.runtime:
            yield from self._runtime_reasons(solution.runtime)
        owners = {each.name: build for build in reversed(solution.builds) for each in build.framework.companions}
        for name, build in owners.items():
            if name in self._chosen:
                yield Reason(name, self._version(name), f"matches {build.framework.title} {build.release.series}")
        yield Reason("python", self._version("python"), self._why_python())
        if Pythons(self._problem).library_specs(solution.python):
            yield Reason("libpython", self._version("libpython"), "for programs that load Python, such as R")
        for build in solution.builds:
            for cap in build.caps:
                if capped := self._chosen.get(cap.requirement.name):
                    yield Reason(capped.name, capped.version, f"must be {cap.requirement.specifier}: {cap.why}")

    def _gpu_package_reasons(self) -> Iterator[Reason]:
        for item in gpu_items(self._problem):
            yield Reason(item.name, self._version(item.name), "the newest GPU build for this CUDA")
        for package in self._solution.packages:
            if self._solution.runtime and package.facts and package.facts.modules:
                yield Reason(package.name, package.version, self._why_gpu_wheel(package))
        for item in self._request.of("other"):
            variant = self._chosen.get(item.name) if item.variant else None
            if variant and not (variant.facts and variant.facts.modules):
                yield Reason(variant.name, variant.version, f"{item.text} for this CUDA")

    def advice(self) -> Iterator[str]:
        """Yield what did not fit in a row: why a framework is there, and how to get a newer release of it."""
        for build in self._solution.builds:
            framework = build.framework
            if self._request.by_default:
                yield f"{framework.title} is the default. It is added because nothing in the request uses the GPU."
            if not self._next_release(build):
                continue
            yield from machines.held_back(framework, self._problem.machines)
            obstacle = self._obstacle(build)
            if obstacle and obstacle.cause is Cause.NO_GPU_BUILD:
                yield from framework.hints(self._problem.machines[0], obstacle.cause)
            elif obstacle and obstacle.passed_screening and obstacle.cause is not Cause.DOWNLOAD_FAILED:
                yield " ".join([sentence(obstacle).partition(":\n")[0].rstrip(".") + ".", *advice(obstacle)])
            # A newer build is no help where another package holds the framework back.
            is_held_back = obstacle is not None and obstacle.stage == "judging"
            if not is_held_back and (newer := self._at_vendor(build)):
                yield at_vendor(framework, newer.release.series)

    def _version(self, name: str) -> str:
        return self._chosen[packages.wheel_name(name)].version

    def _is_preferred(self, build: Build) -> bool:
        return self._problem.preferred.find(*build.framework.all_names) == (build.manager, build.full_version)

    def _next_release(self, build: Build) -> Release | None:
        """Return the next release up, if the request would have taken it."""
        following = build.framework.next_release(build.release)
        wanted = self._request.about(build.framework).versions("framework")
        anchor = self._problem.anchor
        if anchor and anchor.framework is build.framework:
            return None
        if following and overlap(wanted, f"{following.series}.*") and not self._is_preferred(build):
            return following
        return None

    def _obstacle(self, build: Build) -> Conflict | None:
        """Return what stopped the next release up, which says best what holds this plan back."""
        framework, following = build.framework, self._next_release(build)
        if following is None or framework in self._problem.ceiling:
            return None
        tried = [
            conflict
            for conflict in self._conflicts
            if any(each.framework is framework and each.release == following for each in conflict.builds)
        ]
        if tried:
            return c.nearest_miss([each for each in tried if not any(b.local for b in each.builds)] or tried)
        # A release that lacks machine code for a card ranks lower, and was never tried.
        return c.most_serious(each.conflict for each in self._fits(build, following) if each.conflict)

    def _fits(self, build: Build, release: Release) -> list[survey.ReleaseFit]:
        return [survey.release_fit(build.framework, release, each) for each in self._problem.machines if each.gpus]

    def _at_vendor(self, build: Build) -> Build | None:
        """Return the best newer build that fits and that only the framework's own index has."""
        for conflict in self._conflicts:
            if isinstance(conflict.detail, c.OnlyAtVendor):
                (other,) = conflict.builds
                if other.framework is build.framework and order(other.release.series) > order(build.release.series):
                    return other
        return None

    def _why_build(self, build: Build) -> str:
        if self._is_preferred(build):
            return self._unchanged
        anchor = self._problem.anchor
        if anchor and anchor.framework is build.framework:
            return f"required by {anchor.name} {anchor.version}"
        if self._request.cpu:
            return "a CPU build, as requested"
        following = self._next_release(build)
        if following is None:
            is_free = self._request.about(build.framework).versions("framework") == ANY
            return "the newest release" if is_free else "as requested"
        if build.framework in self._problem.ceiling:
            return "the newest that every platform has"
        if obstacle := self._obstacle(build):
            return self._why_not_newer(following.series, obstacle)
        if any(each.kernels == "jit" for each in self._fits(build, following)):
            return f"{following.series} would be slow to start on {self._cards()}"
        if len(self._request.frameworks) > 1:
            return "the newest that goes with the other frameworks"
        return "the newest that fits"

    def _why_gpu_wheel(self, package: Package) -> str:
        if self._problem.preferred.wheels.get(package.name) == package.version:
            return self._unchanged
        if any(item.project == package.name and item.versions.startswith("==") for item in self._request.items):
            return "as requested"
        newer = self._solution.passed_over.get(package.name)
        if newer is None or order(newer.version) < order(package.version):
            return "the newest that fits"
        return why_not_newer(newer.version, newer.conflict) or "the newest that fits"

    def _why_not_newer(self, release: str, obstacle: Conflict) -> str:
        if obstacle.stage != "judging" and (reason := why_not_newer(release, obstacle)):
            return reason
        blamed = [item for item in self._request.of("other") if item.project in obstacle.packages]
        if obstacle.stage == "judging":
            return f"the newest that goes with {obstacle.packages[0]}"
        if blamed:
            return f"the newest that goes with {blamed[0].text}"
        if obstacle.cause is Cause.CONFLICT:
            return "the newest that goes with the rest of the request"
        return "the newest that fits, of those that your channels and index have"

    def _cards(self) -> str:
        return "this card" if sum(len(machine.gpus) for machine in self._problem.machines) == 1 else "a card"

    def _runtime_reasons(self, runtime: Runtime) -> Iterator[Reason]:
        needs = RuntimeNeeds.of(self._solution.builds, self._wheels_with_needs())
        family = catalogue.family(runtime.cuda)
        yield Reason("CUDA", runtime.cuda, self._why_cuda(runtime, needs))
        if runtime.cudnn:
            yield Reason("cuDNN", runtime.cudnn, self._why_cudnn(runtime, runtime.cudnn, needs))
        for package in self._solution.packages:
            facts = package.facts
            if facts and facts.modules and facts.own_runtime and not contains(facts.needs.cuda or ANY, runtime.cuda):
                yield Reason(
                    "cuBLAS", lowest_version(facts.needs.cuda or ANY) or "", f"a second one, for {package.name}"
                )
        if self._request.source.nvcc and family.compiler:
            yield Reason("nvcc", self._version(family.compiler), "matches this CUDA, for building extensions")
        if needs.ptxas:
            yield Reason("ptxas", family.ptxas_version or runtime.cuda, "compiles kernels while a model trains")
        for name, why in catalogue.cudnn_needs(runtime.cudnn, self._problem.platform).items():
            if name in self._chosen:
                yield Reason(name, self._version(name), why)

    def _wheels_with_needs(self) -> list[GpuFacts]:
        facts = [package.facts for package in self._solution.packages if package.manager == "pip" and package.facts]
        return [each for each in facts if any(each.needs) and not each.own_runtime]

    def _users(self) -> str:
        titles = [build.framework.title for build in self._solution.builds]
        return " and ".join(titles or (facts.title for facts in self._wheels_with_needs())) or "the request"

    def _why_cuda(self, runtime: Runtime, needs: RuntimeNeeds) -> str:
        def is_supported(cuda: str) -> bool:
            return all(driver_runs(machine, cuda, full=True) for machine in self._problem.machines)

        preferred = self._problem.preferred.find(*catalogue.CUDA_PACKAGES)
        allowed = catalogue.toolkits(needs.cuda)
        if runtime.bundled or any(build.brings_runtime for build in needs.builds):
            return f"comes with {self._users()}"
        if self._request.of("cuda"):
            return "as requested"
        if preferred and series(preferred[1]) == runtime.cuda:
            return self._unchanged
        if not is_supported(runtime.cuda):
            return f"your driver runs every CUDA {runtime.cuda.partition('.')[0]}"
        if runtime.cuda == allowed[0]:
            return f"the {'only' if len(allowed) == 1 else 'newest'} one that {self._users()} can load"
        if not is_supported(allowed[0]):
            return "the newest available that your driver fully supports"
        return "the newest available that fits"

    def _why_cudnn(self, runtime: Runtime, cudnn: str, needs: RuntimeNeeds) -> str:
        if runtime.bundled or any(build.brings_runtime for build in needs.builds):
            return f"comes with {self._users()}"
        if self._request.of("cudnn"):
            return "as requested"
        if self._problem.preferred.find("cudnn") == ("conda", cudnn):
            return self._unchanged
        for later in catalogue.cudnn_samples(needs.cudnn, runtime.cuda):
            if not later or order(later) <= order(cudnn):
                continue
            if fit.conflict(needs.packages, Libraries(runtime.cuda, later), self._problem.machines):
                return f"{series(later)} and later have no code for {self._cards()}"
        return f"the newest available that {self._users()} can load"

    def _why_python(self) -> str:
        builds, python = self._solution.builds, self._solution.python
        major, minor = python.split(".")
        following = f"{major}.{int(minor) + 1}"
        is_preferred = python == self._problem.preferred.python
        could_be_newer = overlap(self._request.versions("python"), f"{following}.*") and all(
            following in build.release.pythons for build in builds
        )
        judge = Pythons(self._problem)
        if could_be_newer and not is_preferred and judge.suits(builds, python):
            for drawback in judge.drawbacks(builds, following):
                return drawback_clause(drawback)
        if self._request.of("python"):
            return "as requested"
        return self._unchanged if is_preferred else "the newest that all of the packages have"

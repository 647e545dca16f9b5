"""Turn a request, for some machines of one platform, into a lock or a refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from conda.models.match_spec import MatchSpec

from .. import fit
from ..catalogue.frameworks import Build, Framework, default_framework
from ..conda_api import settings
from ..conda_api.index import ChannelIndex
from ..conflicts import UNSUPPORTED, Conflict
from ..environment.space import DiskUse
from ..errors import Cause, Refusal
from ..explain import refusals, warnings
from ..explain.alternatives import nearest_request
from ..explain.conflicts import sentence
from ..explain.reasons import Explanation, Reason
from ..facts.locks import stack_of, with_facts
from ..model import Libraries, Lock, Machine, Package
from ..projects import overrides, remarks, report
from ..projects.classify import classify
from ..projects.context import Context
from ..projects.files import Project
from ..projects.inputs import Inputs
from ..projects.locking import with_project
from ..projects.relax import Edit, ProjectOutcome, screen_stack
from ..projects.steering import solve_with_code, with_known_limits
from ..projects.ties import with_ties
from ..solver.diagnosis import main_conflict
from ..solver.implied import with_implied_frameworks
from ..solver.problem import Preferred, Problem, Solution
from ..solver.protocols import Sources
from ..solver.request import parse
from ..solver.screening import combinations
from ..solver.search import solve
from ..sources import CondaChannels, IndexWheels
from ..wheels import WheelIndex
from .machines import distinct
from .reading import ReadPackages

#: How many unread packages the text of a plan names, the largest first.
_UNREAD_SHOWN = 5


@dataclass(frozen=True)
class Plan:
    lock: Lock
    reasons: tuple[Reason, ...]
    warnings: tuple[str, ...]
    #: What the user could do to get more, such as a newer release.
    advice: tuple[str, ...] = ()
    #: The packages with binaries that a dry run has not read.
    unread: tuple[str, ...] = ()
    #: The space that installing it takes. None where nothing is to be installed here.
    disk: DiskUse | None = None

    def with_unread(self, packages: Sequence[Package]) -> Plan:
        """Say which packages may hold GPU code that nothing is known of yet."""
        largest_first = sorted(packages, key=lambda package: -(package.size or 0))
        names = [each.name for each in largest_first if not each.facts or each.facts.evidence == "metadata"]
        if not names:
            return self
        shown = ", ".join(names[:_UNREAD_SHOWN])
        if len(names) > _UNREAD_SHOWN:
            shown += f" and {len(names) - _UNREAD_SHOWN} more"
        line = f"A dry run does not read the binaries of {shown}. If one has GPU code, the plan may change."
        return replace(self, unread=tuple(sorted(names)), advice=(*self.advice, line))

    def with_warnings(self, *warnings: str) -> Plan:
        return replace(self, warnings=(*self.warnings, *warnings))


@dataclass(frozen=True)
class Baseline:
    """What a plan starts from: an environment, an earlier lock, or by default nothing."""

    preferred: Preferred = field(default_factory=Preferred)
    #: The reason that the plan gives for a version that it keeps.
    unchanged: str = "as before"
    channels: tuple[str, ...] = ()
    pins: tuple[MatchSpec, ...] = ()
    #: Adds to the request what was asked for earlier.
    edit: Edit = lambda problem: problem


@dataclass(frozen=True)
class Planner:
    index: WheelIndex
    allow_unsupported: bool = False
    #: Tells the user what is being waited for.
    progress: Callable[[str], None] = lambda _: None
    #: What reading their binaries has shown of some packages.
    read: ReadPackages = field(default_factory=ReadPackages)
    #: The channels that have been read, by platform and names.
    _channels: dict[object, ChannelIndex] = field(default_factory=dict)

    def plan(
        self,
        inputs: Inputs,
        machines: Sequence[Machine],
        baseline: Baseline | None = None,
        ceiling: Mapping[Framework, str] | None = None,
    ) -> Plan:
        """Return a plan or raise Refusal. `ceiling` caps the release of some frameworks."""
        baseline = baseline or Baseline()
        with self._problem(inputs, machines, baseline) as problem:
            problem = replace(problem, ceiling=ceiling or {})
            solved = self._solve(inputs, problem, baseline)
            if solved.outcome.solution:
                return _plan(inputs, solved, solved.outcome.solution, baseline)
            conflict = main_conflict(solved.outcome)
            if not (self.allow_unsupported and (conflict.cause in UNSUPPORTED or conflict.stage == "judging")):
                raise self._refusal(inputs, problem, baseline, solved, conflict)
            return self._plan_unsupported(inputs, problem, baseline, conflict)

    def releases(self, inputs: Inputs, machines: Sequence[Machine]) -> frozenset[tuple[str, ...]]:
        """Return the available combinations of releases that pass screening for these machines. Nothing is solved."""
        with self._problem(inputs, machines, Baseline()) as problem:
            if inputs.project:
                context = with_ties(with_known_limits(Context(inputs.project, problem, self.index)))
                problem = screen_stack(context, classify(context))[0].problem
            found = combinations(with_implied_frameworks(problem), {}, [])
            return frozenset(tuple(each.build.release.series for each in combination) for combination in found)

    def _solve(self, inputs: Inputs, problem: Problem, baseline: Baseline) -> ProjectOutcome:
        context = Context(inputs.project or Project(), problem, self.index)
        if inputs.project:
            return solve_with_code(context, baseline.edit)
        return ProjectOutcome(context, solve(baseline.edit(problem)))

    def _refusal(
        self, inputs: Inputs, problem: Problem, baseline: Baseline, failed: ProjectOutcome, conflict: Conflict
    ) -> Refusal:
        if not inputs.project:
            return refusals.refusal(failed.outcome, conflict, nearest_request(failed.outcome, conflict))
        nearest = []
        if conflict.cause is not Cause.DOWNLOAD_FAILED:
            nearest = overrides.nearest_override(Context(inputs.project, problem, self.index), failed, baseline.edit)
        nearest += overrides.other_card(failed, conflict)
        return refusals.refusal(failed.outcome, conflict, nearest, overrides.lines_at_fault(failed, conflict))

    def _plan_unsupported(self, inputs: Inputs, problem: Problem, baseline: Baseline, refused_for: Conflict) -> Plan:
        problem = replace(problem, allow_unsupported=True)
        with settings.targeting(problem.platform, problem.driver_cuda, problem.glibc):
            solved = self._solve(inputs, problem, baseline)
        solution = solved.outcome.solution
        if not solution:
            raise refusals.refusal(solved.outcome, main_conflict(solved.outcome))
        # The refusal may have been about another build than the one that is now planned.
        conflict = None
        if solution.runtime:
            facts = [build.facts for build in solution.builds]
            conflict = fit.conflict(facts, solution.runtime.versions, problem.machines)
        plan = _plan(inputs, solved, solution, baseline)
        return replace(plan, warnings=(warnings.unsupported(sentence(conflict or refused_for)), *plan.warnings))

    @contextmanager
    def _problem(self, inputs: Inputs, machines: Sequence[Machine], baseline: Baseline) -> Iterator[Problem]:
        """Pose the command line's problem. Meanwhile conda sees the planned machines in place of this one."""
        platforms = sorted({machine.platform for machine in machines})
        if len(platforms) > 1:
            raise Refusal(Cause.BAD_INPUT, f"One environment cannot serve both {platforms[0]} and {platforms[1]}.")
        names = settings.channels(baseline.channels)
        key = (platforms[0], names)
        is_first_use = key not in self._channels
        channels = self._channels.setdefault(key, ChannelIndex(names)).beside(baseline.preferred.records)
        read = self.read
        sources = Sources(
            CondaChannels(channels), IndexWheels(self.index), read.facts_of, read.wheels_by_name(), read.needs_numpy_1
        )
        problem = Problem(
            parse(inputs.request),
            distinct(machines),
            sources,
            baseline.preferred,
            baseline.pins,
            on_solve=self._report_solve,
        )
        with settings.targeting(problem.platform, problem.driver_cuda, problem.glibc):
            if is_first_use:
                self._read_ahead(problem)
            with settings.reusing_indexes():
                yield problem

    def _read_ahead(self, problem: Problem) -> None:
        """Read the channels. The wheel index is asked about the likely frameworks meanwhile."""
        self.progress("Reading the channels and the wheel index")
        names = ["python", "pip", *(spec.name for spec in problem.request.conda_specs("other"))]
        for framework in problem.request.frameworks or [default_framework()]:
            names += [framework.conda_package, framework.conda_core]
            newest = framework.release_wheels(framework.releases[0], problem.platform)
            self.index.prefetch({build.distribution for build in newest if build.code})
        problem.channels.prefetch(names)
        problem.channels.matching("python")

    def _report_solve(self, builds: Sequence[Build], runtime: Libraries, python: str) -> None:
        subject = " with ".join(map(str, builds)) or (f"CUDA {runtime.cuda}" if runtime.cuda else "the request")
        self.progress(f"Solving for {subject} on Python {python}")


def _plan(inputs: Inputs, solved: ProjectOutcome, solution: Solution, baseline: Baseline) -> Plan:
    problem = solved.outcome.problem
    runtime = solution.runtime.versions if solution.runtime else Libraries()
    lock = Lock(
        platform=problem.platform,
        channels=tuple(problem.channels.names),
        packages=solution.packages,
        stacks=tuple(stack_of(build, runtime, problem.machines) for build in solution.builds),
        machines=problem.machines,
        request=problem.request.source,
        origin=inputs.origin,
    )
    lock = with_project(with_facts(lock), solved.context, solved.choices)
    found = [*report.departures(lock, solved), *remarks.warnings(solved)] if inputs.project else []
    found += solved.context.index.warnings()
    found += warnings.of_solution(solved.outcome, solution)
    explanation = Explanation(solved.outcome, solution, baseline.unchanged)
    reasons, advice = tuple(explanation.reasons()), tuple(dict.fromkeys(explanation.advice()))
    if inputs.project:
        reasons, advice = remarks.reasons(solved, reasons), (*remarks.advice(lock, solved), *advice)
    return Plan(lock, reasons, tuple(dict.fromkeys([*found, *warnings.of_lock(lock)])), advice)

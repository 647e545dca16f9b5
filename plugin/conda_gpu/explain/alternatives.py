"""Find the nearest request that works. Each one that is offered has been solved."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .. import conflicts as c
from ..catalogue import cuda, packages
from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.ranges import to_pep440
from ..conflicts import Conflict
from ..errors import Alternative, Cause, Refusal, request_as_typed
from ..model import RequestEntry
from ..solver.gpu_specs import gpu_items
from ..solver.problem import Outcome, Problem, Solution
from ..solver.request import Item, ParsedRequest, parse, with_specifier
from ..solver.search import solve
from .conflicts import joined
from .refusals import blamed_item, depends_on_builds

#: How alike two names must be, from 0 to 1, for one to count as a misspelling of the other.
_ALIKE = 0.8


@dataclass(frozen=True)
class _Edit:
    """A changed request to try."""

    entries: Sequence[RequestEntry]
    #: Fit the same frameworks as before, even those that the entries no longer name.
    same_frameworks: bool = True
    #: The version of each framework to stay near.
    near: Mapping[Framework, str] = field(default_factory=dict)
    #: The start of the alternative's note.
    lead: str = ""


def nearest_request(outcome: Outcome, conflict: Conflict) -> list[Alternative]:
    """Return the smallest change to a failed request that solves. The list is empty if none was found."""
    problem = outcome.problem
    try:
        for edit in _edits(problem, conflict):
            if alternative := _verified(problem, edit):
                return [alternative]
    except Refusal:  # The index failed while we were only looking for advice.
        pass
    return []


def summary(solution: Solution) -> str:
    """Name what a solution holds, as in `TensorFlow 2.10.1 on Python 3.10`."""
    wheels = [package.facts.title for package in solution.packages if package.facts and package.facts.modules]
    stack = joined([" with ".join(map(str, solution.builds)), *wheels] if solution.builds else wheels)
    if not stack and solution.runtime:
        stack = f"CUDA {solution.runtime.cuda}"
    return f"{stack} on Python {solution.python}" if stack else f"Python {solution.python}"


def _edits(problem: Problem, conflict: Conflict) -> Iterator[_Edit]:
    request = problem.request
    detail = conflict.detail
    if conflict.cause is Cause.DOWNLOAD_FAILED or isinstance(detail, c.CudaWithCpu):
        return
    if isinstance(detail, c.CpuBuildAsked):
        yield _Edit([item.entry for item in request.items if item.text != detail.asked])
    elif isinstance(detail, c.UnknownPackage) and not detail.name_exists:
        yield from _for_unknown_name(problem, next(item for item in request.items if item.text == detail.asked))
    else:
        near = request.lowest_versions()
        for entries in _relaxations(request.items):
            yield _Edit(entries, near=near)
        yield from _as_wheels(problem)
        if request.by_default and depends_on_builds(conflict):
            yield from _without_the_default(request, conflict)


def _for_unknown_name(problem: Problem, item: Item) -> Iterator[_Edit]:
    """Try a well-known name that is spelt alike. Otherwise try the other package manager."""

    def replaced(entry: RequestEntry) -> list[RequestEntry]:
        return [entry if each is item else each.entry for each in problem.request.items]

    known = [name for each in frameworks().values() for name in each.names]
    known += [companion.name for each in frameworks().values() for companion in each.companions]
    known += ["python", *cuda.CUDA_PACKAGES, *cuda.CUDNN_PACKAGES, *packages.GPU_PACKAGES, *packages.SHARED]
    alike = difflib.get_close_matches(item.name, known, n=1, cutoff=_ALIKE)
    # A misspelt name on the wheel index may be a stranger's trap, so it is never suggested.
    if alike and alike[0] != item.name and item.text.lower().startswith(item.name):
        corrected = replace(item.entry, text=alike[0] + item.text[len(item.name) :])
        yield _Edit(replaced(corrected), same_frameworks=False, lead=f"Did you mean {alike[0]}? ")
    elif item.spec and re.fullmatch(r"[^\W_][\w.-]*[^\W_]", item.name) and problem.wheels.versions(item.project):
        wheel = RequestEntry(item.project + to_pep440(item.versions), "pip")
        yield _Edit(replaced(wheel), same_frameworks=False, lead="The wheel index has it. ")
    elif item.requirement and problem.channels.matching(item.name):
        yield _Edit(replaced(RequestEntry(item.name, "conda")), same_frameworks=False, lead="The channels have it. ")


def _as_wheels(problem: Problem) -> Iterator[_Edit]:
    """Try the wheels of the conda packages that must use the GPU. A wheel often serves other cards and frameworks."""
    with_wheels = [item for item in gpu_items(problem) if gpu_package(item.project)]
    entries = [
        RequestEntry(item.project + to_pep440(item.versions), "pip") if item in with_wheels else item.entry
        for item in problem.request.items
    ]
    if with_wheels:
        yield _Edit(entries)


def _without_the_default(request: ParsedRequest, conflict: Conflict) -> Iterator[_Edit]:
    """Try a CUDA with no framework, if a package is at fault, and then the second framework of the catalogue."""
    entries = [item.entry for item in request.items]
    if blamed_item(request, conflict) and not request.cpu:
        yield _Edit([*entries, RequestEntry("cuda-version", "conda")], same_frameworks=False)
    second = list(frameworks())[1]
    yield _Edit([RequestEntry(second, "conda"), *entries], same_frameworks=False)


def _relaxations(items: Sequence[Item]) -> Iterator[list[RequestEntry]]:
    """Unpin the frameworks' companions, then the frameworks, then both, and last the other packages."""
    pinned = [item for item in items if _is_pinned(item)]
    of_frameworks = [item for item in pinned if item.role == "framework"]
    companions = [item for item in pinned if item.role == "companion"]
    # Python, CUDA and cuDNN follow a framework as its companions do.
    followers = [item for item in pinned if item.role not in ("framework", "other")]
    groups = [
        *([item] for item in followers),
        followers,
        *([item] for item in of_frameworks),
        of_frameworks,
        of_frameworks + companions,
        of_frameworks + followers,
        [item for item in pinned if item.role == "other"],
    ]
    tried: list[list[Item]] = [[]]
    for group in groups:
        if group not in tried:
            tried.append(group)
            entries = (_unpinned(item) if item in group else item.entry for item in items)
            yield [entry for entry in entries if entry]


def _is_pinned(item: Item) -> bool:
    if item.requirement:
        return bool(item.requirement.specifier)
    return item.text.lower() != item.name or item.role in ("cuda", "cudnn")


def _unpinned(item: Item) -> RequestEntry | None:
    """Return an item's entry without its version, or None if it then says nothing."""
    if item.requirement and item.role in ("framework", "companion", "other"):
        return replace(item.entry, text=str(with_specifier(item.requirement, "")))
    if item.role in ("companion", "other"):
        return replace(item.entry, text=item.name)
    return None


def _verified(problem: Problem, edit: _Edit) -> Alternative | None:
    """Solve an edited request, and return it as an alternative if it has a solution."""
    request = problem.request
    implied = request.frameworks if edit.same_frameworks else ()
    edited = replace(request.source, entries=tuple(edit.entries))
    if edit.same_frameworks:
        edited = replace(edited, default_framework=False)
    outcome = solve(replace(problem, request=parse(edited, implied), explain_failures=False), edit.near)
    if not outcome.solution or _has_requested_cpu_build(outcome.problem.request, outcome.solution):
        return None
    solved = outcome.problem.request
    specs = _specs(request, solved, outcome.solution, name_frameworks=edit.same_frameworks and not request.by_default)
    pip = _requirements(request, solved, outcome.solution)
    typed = request_as_typed(specs, pip)
    if not typed:
        return None
    note = f"{edit.lead}Ask for {typed}, which gives {summary(outcome.solution)}."
    if pip == request.source.pip:
        return Alternative(note, specs)
    return Alternative(note, None if specs == request.source.specs else specs, pip)


def _has_requested_cpu_build(request: ParsedRequest, solution: Solution) -> bool:
    """Say whether a requested wheel has no GPU build, where its row names the way to one."""
    names = {item.project for item in request.of("other") if (known := gpu_package(item.name)) and known.cpu_advice}
    return any(each.name in names and each.facts and each.facts.cpu_build for each in solution.packages)


def _specs(before: ParsedRequest, solved: ParsedRequest, solution: Solution, name_frameworks: bool) -> tuple[str, ...]:
    """Return the specs that lead to a solution, with the versions that were found for what was unpinned."""
    specs = []
    for build in solution.builds:
        if name_frameworks and not solved.about(build.framework).of("framework"):
            specs.append(f"{build.framework.name}={build.release.series}")
    specs += [text for text in solved.source.specs if text != "cuda-version"]
    has_cuda_pin = any(item.text != "cuda-version" for item in solved.of("cuda"))
    if (
        solution.runtime
        and not solution.builds
        and not has_cuda_pin
        and (solved.of("cuda") or before.of("cuda", "cudnn"))
    ):
        specs.append(f"cuda-version={solution.runtime.cuda}")
    if before.of("python") and not solved.of("python"):
        specs.append(f"python={solution.python}")
    return tuple(specs)


def _requirements(before: ParsedRequest, solved: ParsedRequest, solution: Solution) -> tuple[str, ...]:
    releases = {build.framework: build.release.series for build in solution.builds}
    texts = []
    for item in solved.items:
        if not item.requirement:
            continue
        was_unpinned = item.role == "framework" and item.text not in before.source.pip
        if was_unpinned and item.framework in releases and not item.requirement.specifier:
            texts.append(str(with_specifier(item.requirement, f"=={releases[item.framework]}.*")))
        else:
            texts.append(item.text)
    return tuple(texts)

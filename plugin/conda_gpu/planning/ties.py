"""The packages that a project takes from one index only, on the platform that is being planned."""

from __future__ import annotations

from dataclasses import replace

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import intersect, overlap, series
from ..errors import Alternative, Cause, Refusal
from ..model import Lock
from ..projects.files import Entry, Tie
from ..wheels.routing import Location, RoutedIndex
from .request import Request
from .search import Search
from .wishes import PYTHONS, holding_on, item_of, versions_of


def location_of(tie: Tie) -> Location:
    advice = (
        f"{tie.source.place} allows no other source for {tie.pattern}. Correct the address, or give its credentials."
    )
    if tie.vendor:
        framework = item_of(tie.pattern).framework
        assert framework
        advice = (
            f"{tie.source.place} takes {tie.pattern} from there. Name a mirror of it in the plugins.gpu_vendor_indexes "
            f"setting, or add {framework.name} to the command to take it from your own channels and index."
        )
    return Location(tie.source.address, tie.source.flat, advice)


def with_ties(search: Search) -> Search:
    """Return the search with an index that keeps to the ties that hold on its platform."""
    project = search.request.project
    if not (project and project.ties):
        return search
    assert isinstance(search.wheels, RoutedIndex)
    stated = [versions_of(each) for each in project.entries if each.name == "python" and not each.marker]
    wanted = search.request.versions("python") if search.request.of("python") else intersect(*stated)
    pythons = [python for python in PYTHONS if overlap(wanted, f"{python}.*")]
    ties: dict[str, Location] = {}
    for tie in project.ties:
        condition = Entry("pip", tie.pattern, tie.pattern, tie.source.place, tie.marker)
        if not holding_on(search, condition, pythons) or _is_overridden(tie, search.request):
            continue
        location = location_of(tie)
        if ties.setdefault(tie.pattern, location) != location:
            problem = f"{tie.pattern} has two indexes on {search.platform}."
            raise tie.source.place.wrong(f"{problem} If Python decides between them, name one, as in python=3.12.")
    return replace(search, wheels=search.wheels.with_ties(ties))


def _is_overridden(tie: Tie, typed: Request) -> bool:
    """Say whether the command line asks for conda's package, or for a framework that has only its vendor's index."""
    if tie.vendor:
        return item_of(tie.pattern).framework in {item.framework for item in typed.of("framework")}
    return tie.pattern in {packages.wheel_name(item.name) for item in typed.of("other") if item.spec}


def is_tied(search: Search, name: str) -> bool:
    return isinstance(search.wheels, RoutedIndex) and search.wheels.is_tied(name)


def tied_wheels(search: Search, lock: Lock) -> tuple[str, ...]:
    """Return the locked wheels that no later change may take from another source. A vendor's builds are public."""
    project = search.request.project
    public = {tie.pattern for tie in project.ties if tie.vendor} if project else set()
    by_address = {entry.name for entry in project.entries if entry.address} if project else set()
    names = []
    for name in sorted(package.name for package in lock.managed_by("pip")):
        if (is_tied(search, name) and name not in public) or (name in by_address and not item_of(name).framework):
            names.append(name)
    return tuple(names)


def check_no_stand_in(search: Search, lock: Lock) -> None:
    """Refuse a plan in which conda supplies a package that must come from the project's own source."""
    project = search.request.project
    entries, python = project.entries if project else [], [series(lock.python)]
    asked_of_conda = {packages.wheel_name(spec.name) for spec in search.request.conda_specs("other")}
    by_address = {entry.name for entry in entries if entry.address and holding_on(search, entry, python)}
    for package in lock.managed_by("conda"):
        name = packages.wheel_name(package.name)
        if "python" not in package.dependencies or name in asked_of_conda:
            continue
        if is_tied(search, name) or (name in by_address and not item_of(name).framework):
            needing = [each.name for each in lock.managed_by("conda") if package.name in each.dependencies]
            why = f", for conda's {needing[0]}" if needing else ""
            message = f"The project takes {name} from a source of its own, and the plan needs conda's{why}."
            ways = [Alternative(f"Ask for the wheel with --pip {needing[0] if needing else name}.")]
            if not framework_of(name):
                ways.append(Alternative(f"Add {package.name} to the command to take conda's."))
            raise Refusal(Cause.CONFLICT, message, ways)

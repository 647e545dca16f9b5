"""The packages that a project takes from one index only, on the platform that is being planned."""

from __future__ import annotations

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import intersect, series
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Package
from ..solver.request import ParsedRequest, parse
from ..wheels.routing import Location, RoutedIndex
from .context import Context, item_of, pythons_within, versions_of
from .files import Entry, Tie


def location_of(tie: Tie) -> Location:
    """Return a tie's index, with the advice to give if it cannot be read."""
    place = tie.source.place
    advice = f"{place} allows no other source for {tie.pattern}. Correct the address, or give its credentials."
    if tie.vendor:
        framework = item_of(tie.pattern).framework
        assert framework
        advice = (
            f"{place} takes {tie.pattern} from there. Name a mirror of it in the plugins.gpu_vendor_indexes "
            f"setting, or add {framework.name} to the command to take it from your own channels and index."
        )
    return Location(tie.source.address, tie.source.flat, advice)


def with_ties(context: Context) -> Context:
    """Return the context with an index that keeps to the ties that hold on its platform."""
    project, command_line = context.project, context.command_line
    if not project.ties:
        return context
    assert isinstance(context.index, RoutedIndex)
    stated = [versions_of(entry) for entry in project.entries if entry.name == "python" and not entry.marker]
    pythons = pythons_within(command_line.versions("python") if command_line.of("python") else intersect(*stated))
    ties: dict[str, Location] = {}
    for tie in project.ties:
        condition = Entry("pip", tie.pattern, tie.pattern, tie.source.place, tie.marker)
        if not context.pythons_for(condition, pythons) or _is_overridden(tie, command_line):
            continue
        location = location_of(tie)
        if ties.setdefault(tie.pattern, location) != location:
            problem = f"{tie.pattern} has two indexes on {context.platform}."
            raise tie.source.place.wrong(f"{problem} If Python decides between them, name one, as in python=3.12.")
    return context.with_index(context.index.with_ties(ties))


def _is_overridden(tie: Tie, command_line: ParsedRequest) -> bool:
    """Say whether the command line asks for conda's package, or for a framework that is tied to its vendor's index."""
    if tie.vendor:
        return item_of(tie.pattern).framework in {item.framework for item in command_line.of("framework")}
    return tie.pattern in {packages.wheel_name(spec.name) for spec in command_line.conda_specs("other")}


def tied_wheels(context: Context, lock: Lock) -> tuple[str, ...]:
    """Return the locked wheels that no later change may take from another source. A vendor's builds are public."""
    public = {tie.pattern for tie in context.project.ties if tie.vendor}
    by_address = {entry.name for entry in context.project.entries if entry.address}
    names = []
    for name in sorted(package.name for package in lock.managed_by("pip")):
        if (context.is_tied(name) and name not in public) or (name in by_address and not item_of(name).framework):
            names.append(name)
    return tuple(names)


def check_no_stand_in(context: Context, lock: Lock) -> None:
    """Refuse a plan in which conda supplies a package that must come from the project's own source."""
    asked_of_conda = {packages.wheel_name(spec.name) for spec in parse(lock.request).conda_specs("other")}
    python = [series(lock.python)]
    by_address = {each.name for each in context.project.entries if each.address and context.pythons_for(each, python)}
    for package in lock.managed_by("conda"):
        name = packages.wheel_name(package.name)
        if "python" not in package.dependencies or name in asked_of_conda:
            continue
        if context.is_tied(name) or (name in by_address and not item_of(name).framework):
            raise _stand_in_refusal(lock, package)


def _stand_in_refusal(lock: Lock, package: Package) -> Refusal:
    name = packages.wheel_name(package.name)
    user = next((each.name for each in lock.managed_by("conda") if package.name in each.dependencies), None)
    why = f", for conda's {user}" if user else ""
    ways = [Alternative(f"Ask for the wheel with --pip {user or name}.")]
    if not framework_of(name):
        ways.append(Alternative(f"Add {package.name} to the command to take conda's."))
    message = f"The project takes {name} from a source of its own, and the plan needs conda's{why}."
    return Refusal(Cause.CONFLICT, message, ways)

"""Sorts a project's entries: those that do not apply here, those of the GPU stack, and the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import exports
from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.ranges import ANY, intersect, overlap
from ..conda_api.named_files import channel_of
from ..errors import Refusal
from ..projects.files import Entry
from ..wheels import WheelIndex
from .request import Item, Request
from .search import Search
from .stack_wishes import stack_wishes
from .ties import is_tied, with_ties
from .wishes import PYTHONS, Way, Wish, as_spec, held_to, holding_on, item_of, key_of, left_out, versions_of

_OVERRIDDEN = "since the command line overrides them"


@dataclass(frozen=True)
class Adopted:
    #: With the entries that are left out.
    stack: list[Wish]
    others: list[Entry]
    constraints: tuple[Requirement, ...]
    #: The command line has changed the stack that the files' versions were chosen for.
    restacked: bool
    unfitted: frozenset[Framework]
    #: The index, with the ties that hold on this platform.
    wheels: WheelIndex


def adopt(search: Search) -> Adopted:
    search = with_ties(search)
    typed = search.request
    assert typed.project
    entries = [_renamed(entry) for entry in typed.project.entries if holding_on(search, entry, PYTHONS)]
    carried = [entry for entry in _carried(entries) if framework_of(entry.name) not in typed.frameworks]
    entries = [entry for entry in entries if entry not in carried]
    items = {entry.name: item_of(entry.name) for entry in entries if entry.name}
    owners = {item.framework for item in typed.of("framework")}
    has_framework = bool(typed.frameworks) or any(item.framework for item in items.values())
    restacked = any(item.role != "other" for item in typed.items)
    named = set(map(key_of, typed.items)) | ({"python", "cuda", "cudnn"} if owners else set())

    dropped = [left_out(each, "unless a package needs them, since they were CPU builds") for each in carried]
    stack: list[Entry] = []
    others: list[Entry] = []
    limits: list[Entry] = []
    for entry in entries:
        item = items.get(entry.name)
        if entry.kind == "constraint":
            assert item
            if not (_key(item) in named or (item.role == "companion" and item.framework in owners)):
                limits.append(entry)
        elif item is None:
            others.append(entry)
        elif _key(item) in named:
            dropped.append(left_out(entry, _OVERRIDDEN))
            if item.framework and is_tied(search, entry.name):
                # The command line chooses its version, and it is still a wheel from the project's index.
                dropped.append(Wish(entry, iter([Way("pip", entry.name)])))
        elif item.role == "companion" and _follows(item, typed):
            change = "" if versions_of(entry) == ANY else "Moved with the framework on the command line"
            dropped.append(Wish(entry, iter([Way("conda", key_of(item), change, loose=True)])))
        elif entry.kind == "source":
            others.append(entry)
        elif entry.archive:
            (others if item.role == "other" else stack).append(_on_its_own_channel(search, entry))
        elif item.role != "other" or exports.is_a("compiler", entry.name):
            stack.append(entry)
        elif why := _unwanted(search, entry, has_framework):
            dropped.append(left_out(entry, why))
        else:
            others.append(entry)
    stack = [_limited(search, entry, limits) for entry in stack]
    stack, python = _for_one_python(search, stack)
    wishes = [*dropped, *python, *stack_wishes(search, stack, restacked)]
    others = [_limited(search, entry, limits) for entry in others]
    constraints = [Requirement(f"{e.text}; {e.marker}" if e.marker else e.text) for e in limits]
    constraints = [each for each in constraints if not framework_of(each.name)]
    constraints += [Requirement(entry.text) for entry in carried if not restacked]
    unfitted = (framework_of(entry.name) for entry in carried)
    return Adopted(wishes, others, tuple(constraints), restacked, frozenset(filter(None, unfitted)), search.wheels)


def _on_its_own_channel(search: Search, entry: Entry) -> Entry:
    """Return the entry of a package's address as a spec that only that file matches."""
    try:
        return replace(entry, text=f"{channel_of(entry.archive, search.platform)}::{entry.text}")
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{entry.place}: {refusal.message}") from None


def _carried(entries: Sequence[Entry]) -> list[Entry]:
    """An export's CPU builds of a framework that other packages require, such as JAX under TensorFlow 2.12."""
    own = [entry for entry in entries if entry.kind in ("conda", "pip") and framework_of(entry.name)]
    for name, sign in exports.GPU_SIGNS.items():
        lines = [entry for entry in own if framework_of(entry.name) is frameworks()[name]]
        if len(lines) < len(own) and all(e.exported and e.kind == "pip" and sign not in e.text for e in lines):
            return lines
    return []


def _key(item: Item) -> str:
    return "cuda" if exports.is_a("compiler", item.name) else key_of(item)


def _follows(companion: Item, typed: Request) -> bool:
    return any(
        companion.name in each.names
        for item in typed.of("framework")
        if item.framework
        for each in item.framework.companions
    )


def _renamed(entry: Entry) -> Entry:
    name = exports.RENAMED.get(entry.name)
    if not name or entry.kind == "source" or entry.archive:
        return entry
    if framework_of(name):
        return replace(entry, kind="conda", name=name, text=as_spec(name, versions_of(entry)), hashes=(), address="")
    return replace(entry, name=name, text=name, hashes=(), address="")


def _unwanted(search: Search, entry: Entry, has_framework: bool) -> str | None:
    if system := exports.other_system(entry.name, search.platform):
        return f"since they are for {system}, and this is {search.platform}"
    if exports.is_a("runtime", entry.name) and (has_framework or search.request.cpu):
        return "since the framework gets the CUDA libraries that fit it and this machine"
    if entry.exported and exports.is_a("plumbing", entry.name):
        return "since they belong to the installation that was exported. What is needed of them comes by itself"
    return None


def _limited(search: Search, entry: Entry, limits: Sequence[Entry]) -> Entry:
    """With the constraints on its name, so that they steer the choice of Python and of the framework."""
    for limit in limits:
        same = (framework_of(limit.name) or limit.name) == (framework_of(entry.name) or entry.name)
        if (
            same
            and entry.kind != "source"
            and not entry.archive
            and len(holding_on(search, limit, PYTHONS)) == len(PYTHONS)
        ):
            if entry.kind == "pip":
                requirement = Requirement(entry.text)
                requirement.specifier &= Requirement(limit.text).specifier
                text = str(requirement)
                entry = replace(entry, hashes=entry.hashes or limit.hashes)
            else:
                text = str(MatchSpec(entry.text, version=intersect(versions_of(entry), versions_of(limit))))
            entry = replace(entry, text=text)
    return entry


def _for_one_python(search: Search, stack: list[Entry]) -> tuple[list[Entry], list[Wish]]:
    """Where markers give each Python another stack, takes that of the newest, and holds Python to it."""
    stated = [versions_of(entry) for entry in stack if entry.name == "python" and entry.kind == "conda"]
    wanted = intersect(search.request.versions("python"), *stated)
    pythons = [each for each in PYTHONS if overlap(wanted, f"{each}.*")] or list(PYTHONS)
    holds = {entry: holding_on(search, entry, pythons) for entry in stack}
    choices = {python: [entry for entry in stack if python in holds[entry]] for python in pythons}
    chosen = max(choices.values(), key=lambda entries: any(framework_of(entry.name) for entry in entries))
    same = [python for python in pythons if choices[python] == chosen]
    if same == pythons:
        return chosen, []
    return chosen, [held_to(same, next(entry for entry in stack if entry.marker))]

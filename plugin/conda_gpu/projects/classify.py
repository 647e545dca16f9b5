"""Sort a project's entries: those that do not apply here, those of the GPU stack, and the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import exports
from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.ranges import ANY, intersect
from ..conda_api.named_files import channel_of
from ..errors import Refusal
from ..solver.request import Item
from .context import PYTHONS, Context, as_spec, item_of, pythons_within, versions_of, with_marker
from .fallbacks import Fallbacks, Option, left_out, only, python_pin
from .files import Entry
from .stack_fallbacks import GETS_ITS_OWN_CUDA, stack_fallbacks


@dataclass(frozen=True)
class Classified:
    #: The entries of the GPU stack, and those that are left out.
    stack: list[Fallbacks]
    others: list[Entry]
    constraints: tuple[str, ...]
    #: The command line has changed the stack that the files' versions were chosen for.
    stack_is_overridden: bool
    #: The frameworks that are there only because other packages require them.
    unfitted: tuple[str, ...]


def classify(context: Context) -> Classified:
    entries = [_renamed(entry) for entry in context.project.entries if context.pythons_for(entry)]
    named = context.command_line.frameworks
    incidental = [entry for entry in _incidental_frameworks(entries) if framework_of(entry.name) not in named]
    sorter = _Sorter(context, [entry for entry in entries if entry not in incidental])
    settled = [left_out(entry, "unless a package needs them, since they were CPU builds") for entry in incidental]
    settled += sorter.settled

    is_overridden = any(item.role != "other" for item in context.command_line.items)
    stack, python = _for_one_python(context, [_constrained(context, each, sorter.constraints) for each in sorter.stack])
    constraints = [with_marker(entry) for entry in sorter.constraints if not framework_of(entry.name)]
    if not is_overridden:
        constraints += [entry.text for entry in incidental]
    unfitted = [framework.name for entry in incidental if (framework := framework_of(entry.name))]
    return Classified(
        stack=[*settled, *python, *stack_fallbacks(context, stack, is_overridden)],
        others=[_constrained(context, entry, sorter.constraints) for entry in sorter.others],
        constraints=tuple(str(Requirement(text)) for text in constraints),
        stack_is_overridden=is_overridden,
        unfitted=tuple(dict.fromkeys(unfitted)),
    )


class _Sorter:
    """Puts each entry in one of four lists."""

    def __init__(self, context: Context, entries: Sequence[Entry]) -> None:
        #: The entries that are left out, or that the command line has decided.
        self.settled: list[Fallbacks] = []
        self.stack: list[Entry] = []
        self.others: list[Entry] = []
        self.constraints: list[Entry] = []

        self._context = context
        command_line = context.command_line
        self._named_frameworks = {item.framework for item in command_line.of("framework") if item.framework}
        self._overridden = {item.key for item in command_line.items}
        if self._named_frameworks:
            self._overridden |= {"python", "cuda", "cudnn"}
        items = {entry.name: item_of(entry.name) for entry in entries if entry.name}
        self._has_framework = bool(command_line.frameworks) or any(item.framework for item in items.values())
        for entry in entries:
            if not entry.name:
                self.others.append(entry)
            elif entry.kind == "constraint":
                self._add_constraint(entry, items[entry.name])
            elif not self._settle_by_command_line(entry, items[entry.name]):
                self._add(entry, items[entry.name])

    def _is_overridden(self, item: Item) -> bool:
        key = "cuda" if exports.is_kind("compiler", item.name) else item.key
        return key in self._overridden

    def _add_constraint(self, entry: Entry, item: Item) -> None:
        follows_framework = item.role == "companion" and item.framework in self._named_frameworks
        if not (self._is_overridden(item) or follows_framework):
            self.constraints.append(entry)

    def _settle_by_command_line(self, entry: Entry, item: Item) -> bool:
        """Let the command line override an entry, or move it with its framework. Say whether either happened."""
        if self._is_overridden(item):
            self.settled.append(left_out(entry, "since the command line overrides them"))
            if item.framework and self._context.is_tied(entry.name):
                # The command line chooses its version, and it is still a wheel from the project's index.
                self.settled.append(only(entry, Option("pip", entry.name)))
            return True
        companions = (companion for framework in self._named_frameworks for companion in framework.companions)
        if item.role == "companion" and any(item.name in companion.names for companion in companions):
            change = "" if versions_of(entry) == ANY else "Moved with the framework on the command line"
            self.settled.append(only(entry, Option("conda", item.key, change, unpinned=True)))
            return True
        return False

    def _add(self, entry: Entry, item: Item) -> None:
        if entry.kind == "source":
            self.others.append(entry)
        elif entry.archive and item.role == "other":
            self.others.append(_on_its_own_channel(self._context, entry))
        elif entry.archive:
            self.stack.append(_on_its_own_channel(self._context, entry))
        elif item.role != "other" or exports.is_kind("compiler", entry.name):
            self.stack.append(entry)
        elif why := self._why_unwanted(entry):
            self.settled.append(left_out(entry, why))
        else:
            self.others.append(entry)

    def _why_unwanted(self, entry: Entry) -> str | None:
        context = self._context
        if system := exports.other_system(entry.name, context.platform):
            return f"since they are for {system}, and this is {context.platform}"
        if exports.is_kind("runtime", entry.name) and (self._has_framework or context.command_line.cpu):
            return GETS_ITS_OWN_CUDA
        if entry.exported and exports.is_kind("plumbing", entry.name):
            return "since they belong to the installation that was exported. What is needed of them comes by itself"
        return None


def _on_its_own_channel(context: Context, entry: Entry) -> Entry:
    """Return the entry of a package's address as a spec that only that file matches."""
    try:
        return replace(entry, text=f"{channel_of(entry.archive, context.platform)}::{entry.text}")
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{entry.place}: {refusal.message}") from None


def _incidental_frameworks(entries: Sequence[Entry]) -> list[Entry]:
    """Find an export's CPU builds of a framework that another one requires, such as JAX under TensorFlow 2.12."""
    of_frameworks = [entry for entry in entries if entry.kind in ("conda", "pip") and framework_of(entry.name)]
    for name, gpu_sign in exports.GPU_SIGNS.items():
        lines = [entry for entry in of_frameworks if framework_of(entry.name) is frameworks()[name]]
        are_cpu_wheels = all(each.exported and each.kind == "pip" and gpu_sign not in each.text for each in lines)
        if are_cpu_wheels and len(lines) < len(of_frameworks):
            return lines
    return []


def _renamed(entry: Entry) -> Entry:
    """Give an entry the name that its package has today."""
    name = exports.RENAMED.get(entry.name)
    if not name or entry.kind == "source" or entry.archive:
        return entry
    if framework_of(name):
        return replace(entry, kind="conda", name=name, text=as_spec(name, versions_of(entry)), hashes=(), address="")
    return replace(entry, name=name, text=name, hashes=(), address="")


def _constrained(context: Context, entry: Entry, constraints: Sequence[Entry]) -> Entry:
    """Merge the constraints on a package into its entry, so that they steer the choice of Python and framework."""
    if entry.kind == "source" or entry.archive:
        return entry
    package = framework_of(entry.name) or entry.name
    for constraint in constraints:
        if (framework_of(constraint.name) or constraint.name) != package:
            continue
        if len(context.pythons_for(constraint)) < len(PYTHONS):
            continue
        if entry.kind == "pip":
            requirement = Requirement(entry.text)
            requirement.specifier &= Requirement(constraint.text).specifier
            entry = replace(entry, text=str(requirement), hashes=entry.hashes or constraint.hashes)
        else:
            versions = intersect(versions_of(entry), versions_of(constraint))
            entry = replace(entry, text=str(MatchSpec(entry.text, version=versions)))
    return entry


def _for_one_python(context: Context, stack: list[Entry]) -> tuple[list[Entry], list[Fallbacks]]:
    """Where markers give each Python another stack, take the stack of the newest, and limit Python to match."""
    stated = [versions_of(entry) for entry in stack if entry.name == "python" and entry.kind == "conda"]
    pythons = pythons_within(intersect(context.command_line.versions("python"), *stated)) or list(PYTHONS)
    applies_on = {entry: context.pythons_for(entry, pythons) for entry in stack}
    stacks = {python: [entry for entry in stack if python in applies_on[entry]] for python in pythons}
    chosen = max(stacks.values(), key=lambda entries: any(framework_of(entry.name) for entry in entries))
    with_that_stack = [python for python in pythons if stacks[python] == chosen]
    if with_that_stack == pythons:
        return chosen, []
    return chosen, [python_pin(with_that_stack, next(entry for entry in stack if entry.marker))]

"""Make one request of a command line and the current option of each project entry."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..catalogue.frameworks import framework_of
from ..model import Request, RequestEntry
from ..solver.problem import Problem
from ..solver.request import Item, entries_of, parse
from .classify import Classified
from .context import Context
from .fallbacks import Fallbacks
from .narrowing import narrowed
from .source_entries import left_to_pip, to_build


def translate(context: Context, classified: Classified, choices: Sequence[Fallbacks]) -> Problem:
    """Return the problem to solve. The solver learns nothing else of the project."""
    typed = context.command_line.source
    from_conda = [each for each in choices if each.current.kind == "conda"]
    as_wheels = [each for each in choices if each.current.kind == "pip"]
    specs = [*dict.fromkeys(each.current.text for each in from_conda), *typed.specs]
    pip = [*dict.fromkeys(each.current.text for each in as_wheels), *typed.pip]
    request = Request(
        (*entries_of(specs, pip), *to_build(choices)),
        cpu=typed.cpu,
        nvcc=typed.nvcc or any(each.current.kind == "nvcc" for each in choices),
        default_framework=False,
        unfitted=classified.unfitted,
        constraints=classified.constraints,
        from_source=tuple(dict.fromkeys(each.name for each in left_to_pip(choices) if each.name)),
    )
    relaxable = frozenset(each.name for each in (*from_conda, *as_wheels) if each.soft)
    request = narrowed(_with_preferences(request, choices), context)
    return replace(context.problem, request=parse(request), relaxable=relaxable)


def _with_preferences(request: Request, choices: Sequence[Fallbacks]) -> Request:
    """Mark the entries that came from the files with what their author most likely meant."""
    parsed = parse(request)
    wheels = {each.name for each in choices if each.current.kind == "pip"}
    named_for_pip = {framework_of(each.entry.name) for each in choices if each.entry.kind == "pip"}
    # Beside a framework, a package such as pyarrow may have GPU builds that nobody asked for.
    any_build = set()
    for each in choices:
        if parsed.frameworks and each.current.kind == "conda" and not re.search("gpu|cuda", each.current.text):
            any_build.add(each.name)

    def marked(item: Item) -> RequestEntry:
        if item.role == "framework":
            return replace(item.entry, prefer_wheel=item.framework in named_for_pip)
        if item.requirement:
            return replace(item.entry, dated=item.name in wheels)
        if item.role == "other" and item.project in any_build:
            return replace(item.entry, gpu="any")
        return item.entry

    return replace(request, entries=tuple(map(marked, parsed.items)))

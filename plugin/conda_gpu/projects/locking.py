"""Add to a lock what a project asks for beyond the solved packages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..catalogue.ranges import series
from ..model import Deferred, Lock, Variable
from ..scrubbing import without_credentials
from ..wheels.routing import RoutedIndex
from . import ties
from .context import Context
from .fallbacks import Fallbacks
from .source_entries import left_to_pip, without_secrets


def with_project(lock: Lock, context: Context, choices: Sequence[Fallbacks]) -> Lock:
    """Record the source requirements, the variables, and the rules that pip and later changes must keep to."""
    lock = _with_addresses(lock, choices)
    ties.check_no_stand_in(context, lock)
    python = [series(lock.python)]
    sources = [each for each in left_to_pip(choices) if context.pythons_for(each.entry, python)]
    variables = [Variable(name, value) for name, value in context.project.variables.items() if Variable.is_plain(value)]
    overrides = context.index.routes.overrides if isinstance(context.index, RoutedIndex) else ()
    return replace(
        lock,
        deferred=tuple(dict.fromkeys(map(_deferred, sources))),
        variables=tuple(variables),
        tied=ties.tied_wheels(context, lock),
        overrides=tuple(dict.fromkeys(map(str, overrides))),
        constraints=tuple(dict.fromkeys(lock.request.constraints)) if sources else (),
    )


def _with_addresses(lock: Lock, choices: Sequence[Fallbacks]) -> Lock:
    """Put the address of each conda package that was named by one in place of the channel that the solver saw."""
    named = [each for each in choices if each.entry.archive and each.current.kind == "conda"]
    urls = {each.entry.name: without_credentials(each.entry.archive.partition("#")[0]) for each in named}
    specs = {each.current.text: each.current.text.rpartition("::")[2] for each in named}
    packages = [replace(p, url=urls.get(p.name, p.url)) if p.manager == "conda" else p for p in lock.packages]
    entries = [replace(entry, text=specs.get(entry.text, entry.text)) for entry in lock.request.entries]
    return replace(lock, packages=tuple(packages), request=replace(lock.request, entries=tuple(entries)))


def _deferred(choice: Fallbacks) -> Deferred:
    entry, text = choice.entry, choice.current.text
    return Deferred(entry.name, without_secrets(text), entry.extras, entry.editable, written=text)

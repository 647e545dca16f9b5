"""Write the limits of a project's code into its request, so that the lock and later changes keep to them."""

from __future__ import annotations

from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.specifiers import SpecifierSet

from ..catalogue.ranges import intersect
from ..model import Request, RequestEntry
from ..solver.request import Item, parse, with_specifier
from .context import Context, as_spec, item_of
from .limits import Limit


def narrowed(request: Request, context: Context) -> Request:
    for limit in context.narrowing:
        wanted = item_of(limit.package)
        items = parse(request).items
        own = [item for item in items if _is_about(item, wanted)]
        entries = [_within(item, limit) if item in own else item.entry for item in items]
        if not own:
            entries += _new_entries(context, limit, request)
        # A constraint also binds what is built from source.
        constraints = [limit.package + limit.specifier] if wanted.role == "other" else []
        request = replace(request, entries=tuple(entries), constraints=(*request.constraints, *constraints))
    return request


def _is_about(item: Item, wanted: Item) -> bool:
    return item.project == wanted.project if wanted.role == "other" else item.key == wanted.key


def _within(item: Item, limit: Limit) -> RequestEntry:
    if item.entry.source:
        return item.entry
    if item.requirement:
        specifier = item.requirement.specifier & SpecifierSet(limit.specifier)
        return replace(item.entry, text=str(with_specifier(item.requirement, str(specifier))))
    return replace(item.entry, text=str(MatchSpec(item.spec, version=intersect(item.versions, limit.versions))))


def _new_entries(context: Context, limit: Limit, request: Request) -> list[RequestEntry]:
    """Return the entry for a package that is in the plan only as a dependency. It stays with its manager."""
    item = item_of(limit.package)
    planned = context.planned.get(limit.package)
    if item.role != "other":
        return [RequestEntry(as_spec(item.key, limit.versions), "conda")]
    if planned is None or limit.package in request.from_source:
        return []
    if planned.manager == "conda":
        return [RequestEntry(as_spec(planned.name, limit.versions), "conda", gpu="any")]
    return [RequestEntry(limit.package + limit.specifier, "pip", dated=True)]

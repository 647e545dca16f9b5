"""Splits a text that holds the output of several runs of nvidia-smi into one listing for each computer."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..catalogue.cards import identify
from ..errors import Refusal
from ..model import Capability
from .smi import Card, Listing, QueryRow, clean_lines, position_in_output, query_rows, read_listing

_COMMAND = re.compile(r"(?!\|).*\bnvidia-smi\b")


@dataclass
class _Run:
    """What one run of nvidia-smi printed, with the text around it."""

    lines: list[str] = field(default_factory=list)
    #: The output format, such as `table` or `list`. None until a line shows it.
    layout: str | None = None
    #: The parts seen so far that one run prints only once, such as each card's number.
    places: set[str] = field(default_factory=set)
    #: The latest row, if the run used `--query-gpu`.
    row: QueryRow | None = None


def read_listings(text: str) -> list[Listing]:
    """Read one listing for each computer. A computer that is printed again, as by `nvidia-smi -l`, counts once.

    Consecutive runs are merged into one computer if they have different layouts and do not contradict each other.
    """
    listings: list[Listing] = []
    lines: list[str] = []
    layouts: set[str | None] = set()
    for run in _split_into_runs(clean_lines(text)):
        listing = read_listing("\n".join(run.lines))
        if listing is None:
            continue
        if listings and run.layout not in layouts and _may_be_same_computer(listings[-1], listing):
            lines += run.lines
            layouts.add(run.layout)
            listings[-1] = read_listing("\n".join(lines)) or listing
        else:
            lines = list(run.lines)
            layouts = {run.layout}
            listings.append(listing)
    return list(dict.fromkeys(listings))


def _split_into_runs(lines: list[str]) -> list[_Run]:
    rows = {row.line: row for row in query_rows(lines)}
    headers = {row.header for row in rows.values()}
    runs = [_Run()]
    for number, line in enumerate(lines):
        row = rows.get(number)
        position = (_query_layout(row), row.identity) if row else position_in_output(line)
        if number in headers or (position is None and _COMMAND.match(line)):
            if runs[-1].layout:
                runs.append(_Run())
        elif position:
            layout, place = position
            if _starts_new_run(runs[-1], layout, place, row):
                runs.append(_Run())
                if row and row.header is not None:
                    # Several computers' rows can share one header, and each run needs a copy.
                    runs[-1].lines.append(lines[row.header])
            runs[-1].layout = layout
            runs[-1].row = row
            if place:
                runs[-1].places.add(place)
        runs[-1].lines.append(line)
    return runs


def _query_layout(row: QueryRow) -> str:
    return "query" if row.header is None else f"query of {','.join(row.values)}"


def _starts_new_run(run: _Run, layout: str, place: str | None, row: QueryRow | None) -> bool:
    """Tell whether a line at this place in this layout must be from another run."""
    if run.layout is None:
        return False
    if row and run.row and row.values.get("driver_version") != run.row.values.get("driver_version"):
        return True
    return layout != run.layout or place == "start" or place in run.places


def _may_be_same_computer(first: Listing, second: Listing) -> bool:
    if first.driver and second.driver and first.driver != second.driver:
        return False
    # One of them may have been pasted only in part.
    return all(_same_model(one, other) for one, other in zip(first.cards, second.cards, strict=False))


def _same_model(one: Card, other: Card) -> bool:
    if not (one.name and other.name):
        capabilities = {_capability(one), _capability(other)} - {None}
        return len(capabilities) < 2
    # The table shortens long names, and ends them with dots.
    for cut, whole in (one.name, other.name), (other.name, one.name):
        if cut.endswith("...") and whole.startswith(cut.rstrip(". ")):
            return True
    return one.name == other.name


def _capability(card: Card) -> Capability | None:
    try:
        return card.capability or identify(card.name).capability
    except Refusal:
        return None

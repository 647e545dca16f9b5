"""What a project adds to a plan: the account of what was changed, the checked hashes, and what is left to pip."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import series
from ..catalogue.variables import is_harmless
from ..model import Deferred, Lock, Variable
from ..projects.files import Entry
from ..scrubbing import scrubbed, without_credentials
from ..wheels.routing import RoutedIndex
from . import ties
from .fitting import Fitted
from .search import Search
from .wishes import Wish, holding_on, item_of, key_of


def with_project(lock: Lock, fitted: Fitted, earlier: Lock | None) -> Lock:
    """`earlier` is the lock of the environment that is being changed."""
    project = fitted.search.request.project
    python = series(lock.python)
    sources = [w for w in fitted.wishes if w.way.kind == "source" and holding_on(fitted.search, w.entry, [python])]
    deferred = list(dict.fromkeys(map(_deferred, sources)))
    variables = {each.name: each for each in (earlier.variables if earlier else ())}
    for name, value in project.variables.items() if project else ():
        if Variable.is_plain(value):
            variables[name] = Variable(name, value)
    taken = {each.name for each in deferred} | {packages.wheel_name(i.name) for i in fitted.search.request.items}
    kept = [each for each in (earlier.deferred if earlier else ()) if each.name not in taken - {""}]
    lock = replace(lock, deferred=tuple(dict.fromkeys([*kept, *deferred])), variables=tuple(variables.values()))
    return _with_rules(_at_their_addresses(lock, fitted.wishes), fitted.search, earlier)


def _at_their_addresses(lock: Lock, wishes: Sequence[Wish]) -> Lock:
    """Put the address of each conda package that was named by one in place of the channel that the solver saw."""
    named = [wish for wish in wishes if wish.entry.archive and wish.way.kind == "conda"]
    urls = {wish.entry.name: without_credentials(wish.entry.archive.partition("#")[0]) for wish in named}
    specs = {wish.way.text: wish.way.text.rpartition("::")[2] for wish in named}
    locked = [replace(p, url=urls.get(p.name, p.url)) if p.manager == "conda" else p for p in lock.packages]
    return replace(lock, packages=tuple(locked), specs=tuple(specs.get(text, text) for text in lock.specs))


def _with_rules(lock: Lock, search: Search, earlier: Lock | None) -> Lock:
    """Record what pip, and later changes to the environment, must keep to."""
    ties.check_no_stand_in(search, lock)
    overrides = search.wheels.routes.overrides if isinstance(search.wheels, RoutedIndex) else ()
    named = {packages.wheel_name(item.name) for item in search.request.items}
    constraints = [text for text in (earlier.constraints if earlier else ()) if Requirement(text).name not in named]
    constraints += map(str, search.steering.constraints)
    return replace(
        lock,
        tied=ties.tied_wheels(search, lock),
        overrides=tuple(dict.fromkeys(map(str, overrides))),
        constraints=tuple(dict.fromkeys(constraints)) if lock.deferred else (),
    )


def _deferred(wish: Wish) -> Deferred:
    entry, text = wish.entry, wish.way.text
    if entry.kind != "source":
        return Deferred(entry.name, text)
    # pip fills in ${NAME} itself, so an address with no other secret stays whole.
    bare = re.sub(r"(?<=://)([\w-]+:)?(\$\{\w+\}:?)+@|(?<==)\$\{\w+\}", "", text)
    return Deferred(entry.name, text if scrubbed(bare) == bare else scrubbed(text), entry.extras, entry.editable, text)


def warnings(lock: Lock, fitted: Fitted) -> Iterator[str]:
    """Raises Refusal for a wheel that has none of the hashes that its file states."""
    project = fitted.search.request.project
    if not project:
        return
    yield from map(scrubbed, project.notes)
    yield from _changes(lock, fitted.wishes)
    if unchecked := [wish.entry.name for wish in fitted.wishes if not _hashes_hold(lock, fitted, wish.entry)]:
        yield f"The stated hashes are not checked, since other files are installed: {', '.join(unchecked)}."
    if any(w.entry.kind == "conda" and _has_exported_build(w.entry) for w in fitted.wishes):
        yield f"The export's build strings are let go, and builds are chosen for {lock.platform} and this card."
    if not lock.stacks and not fitted.search.request.of("cuda", "cudnn"):
        yield "The files name no framework, and none is added. Name one on the command line to have it fitted."
    for item in fitted.search.request.of("other") if lock.stacks and not fitted.search.request.cpu else ():
        if item.name in packages.FOR_THE_GPU and packages.wheel_name(item.name) in fitted.search.steering.plain:
            yield f"{item.name} may be a CPU build. Name it on the command line to get one for the GPU."
    if stray := [each.name for each in lock.deferred if framework_of(each.name)]:
        yield f"{stray[0]} comes from source, so nothing here says that it can use the GPU."
    for name, value in project.variables.items():
        if not Variable.is_plain(value):
            yield f"{name} is not set: conda's activation would run its quotes or line breaks as a command."
    withheld = [n for n, value in project.variables.items() if Variable.is_plain(value) and not is_harmless(n, value)]
    if withheld:
        yield f"The lock keeps only the names of {', '.join(withheld)}, since a value may be a secret."


def _has_exported_build(entry: Entry) -> bool:
    return entry.exported and not entry.archive and "build" in MatchSpec(entry.text)


def _changes(lock: Lock, wishes: Sequence[Wish]) -> Iterator[str]:
    chosen = {packages.wheel_name(package.name): package.version for package in lock.packages}
    headed: dict[str, list[str]] = defaultdict(list)
    for wish in (wish for wish in wishes if wish.way.change):
        entry = wish.entry
        written = scrubbed(entry.text) if entry.kind != "conda" else _without_build(entry)
        now = chosen.get(key_of(item_of(entry.name))) if entry.name and wish.way.kind != "nothing" else None
        moved = now and not written.endswith(f"={now}")
        if moved or not (now and wish.way.loose):
            headed[wish.way.change].append(f"{written} (now {now})" if moved else written)
    for change, entries in headed.items():
        yield f"{change}: {', '.join(dict.fromkeys(entries))}."


def _without_build(entry: Entry) -> str:
    spec = MatchSpec(entry.text)
    return f"{spec.name}={exact}" if (exact := spec.get_exact_value("version")) else scrubbed(entry.text)


def _hashes_hold(lock: Lock, fitted: Fitted, entry: Entry) -> bool:
    """False where the package comes from conda or at another version, so that the hashes say nothing of it."""
    package = next((each for each in lock.packages if packages.wheel_name(each.name) == entry.name), None)
    if not entry.hashes or package is None or not holding_on(fitted.search, entry, [series(lock.python)]):
        return True
    if package.manager == "conda" or package.version not in Requirement(entry.text).specifier:
        return False
    if any(wish.entry is entry and wish.way.change for wish in fitted.wishes):
        return False
    if fitted.search.wheels.sha256(package) not in entry.hashes:
        raise entry.place.wrong(f"{package.filename} has none of the hashes that are stated for it.")
    return True

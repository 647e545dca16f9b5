"""Where a file's ordinary packages can be had: from its own manager, the other one, as source, or not at all."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.version import Version

from ..catalogue import packages
from ..catalogue.ranges import ANY, to_pep440
from ..conda_api.dependencies import dependency_names, needs
from ..errors import Alternative, Cause, Refusal
from ..projects.files import Entry
from .request import with_specifier
from .search import Search
from .ties import is_tied
from .wishes import PYTHONS, Way, Wish, as_spec, held_to, holding_on, item_of, left_out, versions_of

#: A package has no wheels if so many of its newest releases have none.
_RELEASES = 3
_MOVED = "Taken at another version, since this one does not go with the rest or has no build here"


class PackageWishes:
    def __init__(self, search: Search, pythons: Sequence[str], restacked: bool) -> None:
        """`pythons` are those that the stack can have."""
        self._search, self._pythons, self._restacked = search, pythons, restacked
        self._targets = {python: search.target(f"{python}.99") for python in PYTHONS}
        span = "|".join(f"{python}.*" for python in pythons)
        self._limits = search.system_limits | {"python": span, "python_abi": span}

    def of(self, entries: Sequence[Entry]) -> Iterator[Wish]:
        entries = [entry for entry in entries if holding_on(self._search, entry, self._pythons)]
        by_pip = {entry.name for entry in entries if entry.kind != "conda"}
        for entry in (entry for entry in entries if entry.kind == "pip"):
            self._search.wheels.background.start(partial(self._read_ahead, entry))
        exported = [entry.name for entry in entries if entry.kind == "conda" and entry.exported]
        records = (record for name in (*exported, "python") for record in self._search.channels.matching(name))
        needed = {name for record in records for name in dependency_names(record)}
        for entry in entries:
            soft = entry.exported or self._restacked
            if entry.kind == "source":
                yield self._source(entry)
            elif entry.archive:
                yield Wish(entry, iter([Way("conda", entry.text)]))
            elif entry.kind == "pip":
                yield Wish(entry, self._of_pip(entry, soft), soft)
                yield from pythons_of_address(self._search, entry)
            elif entry.exported and packages.wheel_name(entry.name) in by_pip:
                yield left_out(entry, "since pip's copy lies on top of it")
            elif entry.exported and self._is_library(entry):
                yield _library(self._search, entry, needed)
            else:
                yield Wish(entry, self._of_conda(entry, soft), soft)

    def dependency(self, requirement: Requirement, beside: Entry) -> Wish | None:
        """For what a wheel requires, if it has no wheel itself."""
        name = packages.wheel_name(requirement.name)
        entry = Entry("pip", name, f"{name}{requirement.specifier}", beside.place)
        return Wish(entry, self._of_pip(entry, soft=False)) if self._is_source_only(Requirement(entry.text)) else None

    def _of_pip(self, entry: Entry, soft: bool) -> Iterator[Way]:
        requirement, loose = Requirement(entry.text), Requirement(re.split(r"[<>=!~]", entry.text)[0])
        marker = f"; {entry.marker}" * (holding_on(self._search, entry, self._pythons) != list(self._pythons))
        ways = list(self._exactly(entry, requirement, marker))
        yield from ways
        # Another version of a wheel that is named by its address would be a stranger's.
        if soft and requirement.specifier and not entry.address:
            yield from (
                replace(way, change=_MOVED, loose=True)
                for way in self._exactly(replace(entry, hashes=()), loose, marker)
            )
        if entry.exported:
            yield _nowhere(self._search)
        elif not (ways or self._matching(loose if soft else requirement)):
            if is_tied(self._search, entry.name):
                raise _absent(entry, "the index that it is tied to does not have", "Put it on that index")
            raise _absent(entry, "the wheel index does not have", "Add the index that has it with -i")
        elif not ways:  # It may be for another Python, which the planner then says.
            yield Way("pip", f"{requirement}{marker}")

    def _exactly(self, entry: Entry, requirement: Requirement, marker: str) -> Iterator[Way]:
        source_only = self._is_source_only(requirement)
        if not source_only and (entry.name in packages.SOURCE_ONLY or self._has_wheel(requirement)):
            yield Way("pip", f"{self._with_label(requirement)}{marker}")
            return
        versions = versions_of(replace(entry, text=str(requirement)))
        specs = [as_spec(name, versions) for name in packages.conda_names(entry.name)]
        only_pips = entry.hashes or entry.address or marker or requirement.extras or is_tied(self._search, entry.name)
        if not only_pips and (spec := next(filter(self._in_conda, specs), None)):
            yield Way("conda", spec, "Taken from conda, since the index has no wheel of them for this Python")
        if source_only:
            yield Way("source", self._archive(entry, requirement))

    def _with_label(self, requirement: Requirement) -> Requirement:
        """Pin a tied package whose best wheel has a label such as +cu126. The resolver takes none unasked."""
        index, name = self._search.wheels, requirement.name
        if not is_tied(self._search, name):
            return requirement
        for version in self._matching(requirement):
            if any(index.wheels(name, version, self._targets[python]) for python in self._pythons):
                if not version.local:
                    break
                return with_specifier(requirement, f"=={version}")
        return requirement

    def _of_conda(self, entry: Entry, soft: bool) -> Iterator[Way]:
        channels, versions = self._search.channels, versions_of(entry)
        spec = MatchSpec(entry.text)
        # A package that is tied to a channel stays there, whatever else gives way.
        channel = _channel_prefix(entry)
        plain = channel + as_spec(entry.name, versions)
        known = bool(channels.matching(entry.name))
        first = plain if entry.exported else entry.text
        if found := bool(channels.installable(first, self._limits)):
            yield Way("conda", first)
        elif found := spec.get_raw_value("build") is not None and bool(channels.installable(plain, self._limits)):
            yield Way("conda", plain, "Taken in another build, since the channels lack this one")
        # A name alone is too little to take a stranger's project on the index for the same thing.
        if (self._in_python(entry.name) if known else versions != ANY) and "channel" not in spec:
            wheel = self._as_wheel(entry.name, versions)
            if wheel:
                found = True
                yield Way("pip", wheel, "Taken as wheels, since conda has no build of them that goes with the rest")
        if soft and versions != ANY:
            if not channel and self._in_python(entry.name) and (wheel := self._as_wheel(entry.name, ANY)):
                yield Way("pip", wheel, _MOVED, loose=True)
            elif channels.installable(channel + entry.name, self._limits):
                yield Way("conda", channel + entry.name, _MOVED, loose=True)
        if entry.exported:
            yield _nowhere(self._search)
        elif not (found or channels.matching(channel + entry.name if soft else plain)):
            raise _absent(entry, f"the channels for {self._search.platform} do not have", "Add its channel with -c")
        elif not found:  # It may be for another Python, which the planner then says.
            yield Way("conda", entry.text)

    def _as_wheel(self, name: str, versions: str) -> str | None:
        limit = to_pep440(versions)
        if name in packages.FOR_THE_GPU or not (limit or versions == ANY) or not re.fullmatch(r"[^\W_][\w.-]*\w", name):
            return None
        # A package and its wheel may differ in a fourth number, as OpenCV's do.
        exact = re.fullmatch(r"==\d+\.\d+\.\d+", limit)
        texts = [f"{packages.wheel_name(name)}{each}" for each in (limit, *[f"{limit}.*"] * bool(exact))]
        return next((text for text in texts if self._has_wheel(Requirement(text))), None)

    def _source(self, entry: Entry) -> Wish:
        if "://" not in entry.text and not os.path.exists(entry.text):  # noqa: PTH110 - Path's can raise.
            if entry.exported:
                return left_out(entry, "since they lay in a folder of the computer that was exported")
            raise entry.place.wrong(f"there is no {entry.text}.")
        return Wish(entry, iter([Way("source", _held_to_hashes(entry))]))

    def _matching(self, requirement: Requirement) -> list[Version]:
        return list(requirement.specifier.filter(self._search.wheels.versions(requirement.name)))

    def _has_wheel(self, requirement: Requirement) -> bool:
        index, versions = self._search.wheels, self._matching(requirement)
        return any(index.wheels(requirement.name, v, self._targets[p]) for v in versions for p in self._pythons)

    def _is_source_only(self, requirement: Requirement) -> bool:
        """Those that the resolver takes as source by itself do not count."""
        index, name = self._search.wheels, requirement.name
        versions = self._matching(requirement)[:_RELEASES]
        if name in packages.SOURCE_ONLY:
            return False
        if any(index.wheels(name, version, target) for version in versions for target in self._targets.values()):
            return False
        return any(index.sdists(name, v, self._targets[p]) for v in versions for p in self._pythons)

    def _archive(self, entry: Entry, requirement: Requirement) -> str:
        """The requirement, or its very file where pip's own settings would not lead to that."""
        index, project = self._search.wheels, self._search.request.project
        if not (entry.hashes or (project and project.indexes) or is_tied(self._search, entry.name)):
            return str(requirement)
        targets = [self._targets[python] for python in self._pythons]
        file = next(f for v in self._matching(requirement) for t in targets for f in index.sdists(entry.name, v, t))
        digest = index.sha256(file) if entry.hashes else file.sha256
        if entry.hashes and digest not in entry.hashes:
            raise entry.place.wrong(f"{file.filename} has none of the hashes that are stated for it.")
        extras = f"[{','.join(sorted(requirement.extras))}]" * bool(requirement.extras)
        return f"{entry.name}{extras} @ {file.url}{f'#sha256={digest}' if digest else ''}"

    def _read_ahead(self, entry: Entry) -> None:
        index, target = self._search.wheels, self._targets[self._pythons[0]]
        for version in self._matching(Requirement(entry.text))[:1]:
            for file in index.wheels(entry.name, version, target)[:1]:
                index.read_ahead(file)

    def _in_conda(self, spec: str) -> bool:
        return any(needs(record, "python") for record in self._search.channels.installable(spec, self._limits))

    def _in_python(self, name: str) -> bool:
        records = self._search.channels.matching(name)
        return sum(needs(record, "python") is not None for record in records) > len(records) / 2

    def _is_library(self, entry: Entry) -> bool:
        if self._search.channels.matching(entry.name):
            return not self._in_python(entry.name)
        return not re.search(r"^py|py\d", MatchSpec(entry.text).get_raw_value("build") or "py")


def pythons_of_address(search: Search, entry: Entry) -> Iterator[Wish]:
    """A wheel that is named by its address settles Python."""
    if not entry.address:
        return
    tag = "-".join(entry.address.partition("?")[0].removesuffix(".whl").split("-")[-3:])
    pythons = [python for python in PYTHONS if search.target(python).rank(tag) is not None]
    if not (pythons or entry.exported or item_of(entry.name).framework):
        if holding_on(search, entry, PYTHONS):
            advice = "Name a wheel that is, or add a marker that keeps this line to its own platform."
            raise entry.place.wrong(f"the wheel of {entry.name} is not for {search.platform}. {advice}")
    elif not pythons:
        change = f"The wheel at its address is not for {search.platform}, so the same version is looked for elsewhere"
        yield Wish(entry, iter([Way("nothing", change=change)]))
    elif len(pythons) < len(PYTHONS) and not search.request.of("python", "framework") and not entry.marker:
        yield held_to(pythons, entry)


def _channel_prefix(entry: Entry) -> str:
    """Return the `CHANNEL::` of a spec. An export's has no platform, and no `defaults`, which nobody chose."""
    channel = MatchSpec(entry.text).get_exact_value("channel")
    if not channel or (entry.exported and channel.canonical_name == "defaults"):
        return ""
    return f"{channel.canonical_name if entry.exported else entry.text.rpartition('::')[0]}::"


def _held_to_hashes(entry: Entry) -> str:
    """Return a source's path once its hash is checked, or its address with the hash for pip to check."""
    if not entry.hashes:
        return entry.text
    if os.path.isfile(entry.text):  # noqa: PTH113 - Path's can raise.
        if hashlib.sha256(Path(entry.text).read_bytes()).hexdigest() not in entry.hashes:
            raise entry.place.wrong(f"{entry.text} has none of the hashes that are stated for it.")
        return entry.text
    if any(f"sha256={digest}" in entry.text for digest in entry.hashes):
        return entry.text
    if len(entry.hashes) > 1 or "sha256=" in entry.text or not entry.text.startswith(("http://", "https://")):
        raise entry.place.wrong("a hash can be checked only for an archive, and an archive has one.")
    separator = "&" if "#" in entry.text else "#"
    return f"{entry.text}{separator}sha256={entry.hashes[0]}"


def _library(search: Search, entry: Entry, needed: set[str]) -> Wish:
    """A library's version belongs to the builds that were exported. A program that nothing needs was asked for."""
    if entry.name in needed or entry.name.startswith("lib"):
        return left_out(entry, "since they are libraries. Each package brings those that it was built with")
    kept = Way("conda", entry.name, "Taken at any version, since they are no Python packages", loose=True)
    return Wish(entry, iter([kept] * bool(search.channels.matching(entry.name)) + [_nowhere(search)]), soft=True)


def _absent(entry: Entry, lack: str, way_out: str) -> Refusal:
    note = Alternative(f"{way_out}, correct the line, or name {entry.name} on the command line to override it.")
    return Refusal(Cause.NOT_IN_CHANNELS, f"{entry.place} asks for {entry.text}, which {lack}.", [note])


def _nowhere(search: Search) -> Way:
    return Way("nothing", change=f"Left out, since no build of them for {search.platform} goes with the rest")

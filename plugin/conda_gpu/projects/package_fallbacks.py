"""Fallbacks for a file's ordinary packages: from their own manager, from the other one, as source, or not at all."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.version import Version

from ..catalogue import packages
from ..catalogue.ranges import ANY, to_pep440
from ..conda_api.dependencies import dependency_names, needs
from ..errors import Alternative, Cause, Refusal
from ..solver.request import with_specifier
from .context import PYTHONS, Context, as_spec, item_of, versions_of
from .fallbacks import Fallbacks, Option, left_out, only, python_pin
from .files import Entry

#: A package has no wheels if so many of its newest releases have none.
_RELEASES = 3
#: conda's packages depend on these programs, but the wheels that may take their place cannot.
_PROGRAMS = ("ffmpeg", "graphviz", "pandoc")
_MOVED = "Taken at another version, since this one does not go with the rest or has no build here"


class PackageFallbacks:
    def __init__(self, context: Context, pythons: Sequence[str], stack_is_overridden: bool) -> None:
        """`pythons` are those that the stack can have."""
        self._context = context
        self._index = context.index
        self._channels = context.channels
        self._pythons = pythons
        self._stack_is_overridden = stack_is_overridden
        self._targets = {python: context.problem.target(f"{python}.99") for python in PYTHONS}
        self._nowhere = Option(
            "nothing", change=f"Left out, since no build of them for {context.platform} goes with the rest"
        )

    def of(self, entries: Sequence[Entry]) -> Iterator[Fallbacks]:
        entries = [entry for entry in entries if self._context.pythons_for(entry, self._pythons)]
        for entry in entries:
            if entry.kind == "pip":
                self._index.background.start(partial(self._read_ahead, entry))
        by_pip = {entry.name for entry in entries if entry.kind != "conda"}
        dependencies = self._dependencies_of_export(entries)
        for entry in entries:
            yield from self._of_entry(entry, by_pip, dependencies)

    def of_dependency(self, requirement: Requirement, beside: Entry) -> Fallbacks | None:
        """Return the fallbacks of something that a wheel requires, if it exists only as source."""
        name = packages.project_name(requirement.name, "pip")
        entry = Entry("pip", name, f"{name}{requirement.specifier}", beside.place)
        if not self._is_source_only(Requirement(entry.text)):
            return None
        return Fallbacks(entry, self._pip_options(entry, soft=False))

    def _of_entry(self, entry: Entry, by_pip: set[str], dependencies: set[str]) -> Iterator[Fallbacks]:
        soft = entry.exported or self._stack_is_overridden
        if entry.kind == "source":
            yield _source(entry)
        elif entry.archive:
            yield only(entry, Option("conda", entry.text))
        elif entry.kind == "pip" and entry.settings and not entry.address:
            yield only(entry, Option("source", self._source_release(entry, Requirement(entry.text))))
        elif entry.kind == "pip":
            yield Fallbacks(entry, self._pip_options(entry, soft), soft)
            yield from pythons_of_address(self._context, entry)
        elif entry.exported and packages.wheel_name(entry.name) in by_pip:
            yield left_out(entry, "since pip's copy lies on top of it")
        elif entry.exported and self._is_library(entry):
            yield self._exported_library(entry, dependencies)
        else:
            yield Fallbacks(entry, self._conda_options(entry, soft), soft)

    def _dependencies_of_export(self, entries: Sequence[Entry]) -> set[str]:
        """Return the names that Python and an export's conda packages depend on."""
        names = [entry.name for entry in entries if entry.kind == "conda" and entry.exported]
        records = (record for name in (*names, "python") for record in self._channels.matching(name))
        return {name for record in records for name in dependency_names(record)}

    def _exported_library(self, entry: Entry, dependencies: set[str]) -> Fallbacks:
        """Drop a library, whose version belongs to the exported builds. Keep a program that nothing depends on."""
        if (entry.name in dependencies and entry.name not in _PROGRAMS) or entry.name.startswith("lib"):
            return left_out(entry, "since they are libraries. Each package brings those that it was built with")
        options = []
        if self._channels.matching(entry.name):
            change = "Taken at any version, since they are no Python packages"
            options.append(Option("conda", entry.name, change, unpinned=True))
        return Fallbacks(entry, iter([*options, self._nowhere]), soft=True)

    def _pip_options(self, entry: Entry, soft: bool) -> Iterator[Option]:
        requirement = Requirement(entry.text)
        unpinned = with_specifier(requirement, "")
        always_applies = self._context.pythons_for(entry, self._pythons) == list(self._pythons)
        marker = "" if always_applies else f"; {entry.marker}"
        as_written = list(self._options_at(entry, requirement, marker))
        yield from as_written
        # Another version of a wheel that is named by its address would be a stranger's.
        if soft and requirement.specifier and not entry.address:
            for option in self._options_at(replace(entry, hashes=()), unpinned, marker):
                yield replace(option, change=_MOVED, unpinned=True)
        if entry.exported:
            yield self._nowhere
        elif not (as_written or self._versions(unpinned if soft else requirement)):
            if self._context.is_tied(entry.name):
                raise _absent(entry, "the index that it is tied to does not have", "Put it on that index")
            raise _absent(entry, "the wheel index does not have", "Add the index that has it with -i")
        elif not as_written:  # It may be for another Python, which the solver then reports.
            yield Option("pip", f"{requirement}{marker}")

    def _options_at(self, entry: Entry, requirement: Requirement, marker: str) -> Iterator[Option]:
        """Yield the ways to have a requirement's versions: as a wheel, or else from conda or as source."""
        source_only = self._is_source_only(requirement)
        if not source_only and (entry.name in packages.SOURCE_ONLY or self._has_wheel(requirement)):
            yield Option("pip", f"{self._with_label(requirement)}{marker}")
            return
        needs_pip = entry.hashes or entry.address or marker or requirement.extras or self._context.is_tied(entry.name)
        if not needs_pip:
            versions = versions_of(replace(entry, text=str(requirement)))
            specs = (as_spec(name, versions) for name in packages.conda_names(entry.name))
            if spec := next(filter(self._in_conda, specs), None):
                yield Option("conda", spec, "Taken from conda, since the index has no wheel of them for this Python")
        if source_only:
            yield Option("source", self._source_release(entry, requirement))

    def _with_label(self, requirement: Requirement) -> Requirement:
        """Pin a tied package whose best wheel has a label such as +cu126. The resolver takes no label unasked."""
        if not self._context.is_tied(requirement.name):
            return requirement
        for version in self._versions(requirement):
            if any(self._index.wheels(requirement.name, version, self._targets[each]) for each in self._pythons):
                return with_specifier(requirement, f"=={version}") if version.local else requirement
        return requirement

    def _conda_options(self, entry: Entry, soft: bool) -> Iterator[Option]:
        # A package that is tied to a channel stays there, whatever else is relaxed.
        channel = _channel_prefix(entry)
        any_build = channel + as_spec(entry.name, versions_of(entry))
        found = False
        for option in self._conda_options_as_pinned(entry, any_build):
            found = True
            yield option
        if soft and versions_of(entry) != ANY:
            wheel = self._as_wheel(entry.name, ANY) if not channel and self._is_python_package(entry.name) else None
            if wheel:
                yield Option("pip", wheel, _MOVED, unpinned=True)
            elif self._installable(channel + entry.name):
                yield Option("conda", channel + entry.name, _MOVED, unpinned=True)
        if entry.exported:
            yield self._nowhere
        elif not (found or self._channels.matching(channel + entry.name if soft else any_build)):
            raise _absent(entry, f"the channels for {self._context.platform} do not have", "Add its channel with -c")
        elif not found:  # It may be for another Python, which the solver then reports.
            yield Option("conda", entry.text)

    def _conda_options_as_pinned(self, entry: Entry, any_build: str) -> Iterator[Option]:
        """Yield the ways to have a conda entry's versions: as written, in another build, or as a wheel."""
        spec, versions = MatchSpec(entry.text), versions_of(entry)
        as_written = any_build if entry.exported else entry.text
        if self._installable(as_written):
            yield Option("conda", as_written)
        elif spec.get_raw_value("build") is not None and self._installable(any_build):
            yield Option("conda", any_build, "Taken in another build, since the channels lack this one")
        # A name alone is too little to take a stranger's project on the index for the same package.
        is_same = self._is_python_package(entry.name) if self._channels.matching(entry.name) else versions != ANY
        if is_same and "channel" not in spec and (wheel := self._as_wheel(entry.name, versions)):
            yield Option("pip", wheel, "Taken as wheels, since conda has no build of them that goes with the rest")

    def _as_wheel(self, name: str, versions: str) -> str | None:
        """Return the requirement for the wheel of a conda package, if the index has one."""
        specifier = to_pep440(versions)
        is_translatable = bool(specifier) or versions == ANY
        if name in packages.GPU_PACKAGES or not is_translatable or not re.fullmatch(r"[^\W_][\w.-]*\w", name):
            return None
        texts = [f"{packages.wheel_name(name)}{specifier}"]
        if re.fullmatch(r"==\d+\.\d+\.\d+", specifier):
            # A package and its wheel may differ in a fourth number, as OpenCV's do.
            texts.append(f"{texts[0]}.*")
        return next((text for text in texts if self._has_wheel(Requirement(text))), None)

    def _versions(self, requirement: Requirement) -> list[Version]:
        return list(requirement.specifier.filter(self._index.versions(requirement.name)))

    def _has_wheel(self, requirement: Requirement) -> bool:
        targets = [self._targets[python] for python in self._pythons]
        versions = self._versions(requirement)
        return any(self._index.wheels(requirement.name, version, target) for version in versions for target in targets)

    def _is_source_only(self, requirement: Requirement) -> bool:
        """Say whether pip must build a package. Those that the resolver takes as source by itself do not count."""
        index, name = self._index, requirement.name
        versions = self._versions(requirement)[:_RELEASES]
        if name in packages.SOURCE_ONLY:
            return False
        if any(index.wheels(name, version, target) for version in versions for target in self._targets.values()):
            return False
        return any(index.sdists(name, version, self._targets[each]) for version in versions for each in self._pythons)

    def _source_release(self, entry: Entry, requirement: Requirement) -> str:
        """Return the requirement, or the address of its very file where pip's own settings would not lead to that."""
        if not (entry.hashes or self._context.project.indexes or self._context.is_tied(entry.name)):
            return str(requirement)
        files = (
            file
            for version in self._versions(requirement)
            for python in self._pythons
            for file in self._index.sdists(entry.name, version, self._targets[python])
        )
        file = next(files, None)
        if file is None:
            raise _absent(entry, "the wheel index has no source of", "Drop its --config-settings")
        digest = self._index.sha256(file) if entry.hashes else file.sha256
        if entry.hashes and digest not in entry.hashes:
            raise entry.place.wrong(f"{file.filename} has none of the hashes that are stated for it.")
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        fragment = f"#sha256={digest}" if digest else ""
        return f"{entry.name}{extras} @ {file.url}{fragment}"

    def _read_ahead(self, entry: Entry) -> None:
        target = self._targets[self._pythons[0]]
        for version in self._versions(Requirement(entry.text))[:1]:
            for file in self._index.wheels(entry.name, version, target)[:1]:
                self._index.read_ahead(file)

    def _installable(self, spec: str) -> list[PackageRecord]:
        pythons = "|".join(f"{python}.*" for python in self._pythons)
        return self._context.problem.installable(spec, {"python": pythons, "python_abi": pythons})

    def _in_conda(self, spec: str) -> bool:
        return any(needs(record, "python") for record in self._installable(spec))

    def _is_python_package(self, name: str) -> bool:
        """Say whether most of a name's records are for Python. seaborn's are, though only through seaborn-base."""
        records = self._channels.matching(name)
        inner = [each for each in (f"{name}-base", name.replace("_", "-")) if each != name]
        wrapped = [each for each in inner if self._channels.matching(each) and self._is_python_package(each)]
        return sum(needs(record, "python", *wrapped) is not None for record in records) > len(records) / 2

    def _is_library(self, entry: Entry) -> bool:
        if self._channels.matching(entry.name):
            return not self._is_python_package(entry.name)
        return not re.search(r"^py|py\d", MatchSpec(entry.text).get_raw_value("build") or "py")


def pythons_of_address(context: Context, entry: Entry) -> Iterator[Fallbacks]:
    """Limit Python to what a wheel was built for, if the entry names that wheel by its address."""
    if not entry.address:
        return
    tag = "-".join(entry.address.partition("?")[0].removesuffix(".whl").split("-")[-3:])
    pythons = [python for python in PYTHONS if context.problem.target(python).rank(tag) is not None]
    if pythons:
        if len(pythons) < len(PYTHONS) and not context.command_line.of("python", "framework") and not entry.marker:
            yield python_pin(pythons, entry)
    elif entry.exported or item_of(entry.name).framework:
        change = f"The wheel at its address is not for {context.platform}, so the same version is looked for elsewhere"
        yield only(entry, Option("nothing", change=change))
    elif context.pythons_for(entry):
        advice = "Name a wheel that is, or add a marker that keeps this line to its own platform."
        raise entry.place.wrong(f"the wheel of {entry.name} is not for {context.platform}. {advice}")


def _channel_prefix(entry: Entry) -> str:
    """Return the `CHANNEL::` of a spec. An export's has no platform, and no `defaults`, which nobody chose."""
    channel = MatchSpec(entry.text).get_exact_value("channel")
    if not channel or (entry.exported and channel.canonical_name == "defaults"):
        return ""
    return f"{channel.canonical_name if entry.exported else entry.text.rpartition('::')[0]}::"


def _source(entry: Entry) -> Fallbacks:
    """Translate a repository, a folder or an archive."""
    if "://" not in entry.text and not os.path.exists(entry.text):  # noqa: PTH110 - Path's can raise.
        if entry.exported:
            return left_out(entry, "since they lay in a folder of the computer that was exported")
        raise entry.place.wrong(f"there is no {entry.text}.")
    return only(entry, Option("source", _with_hash(entry)))


def _with_hash(entry: Entry) -> str:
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


def _absent(entry: Entry, lack: str, way_out: str) -> Refusal:
    note = Alternative(f"{way_out}, correct the line, or name {entry.name} on the command line to override it.")
    return Refusal(Cause.NOT_IN_CHANNELS, f"{entry.place} asks for {entry.text}, which {lack}.", [note])

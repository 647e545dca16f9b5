"""Open the wheel indexes of a command: pip's, the vendors', and those that a project's files name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from conda.base.context import context
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import Framework, frameworks
from ..conda_api import settings
from ..errors import Alternative, Cause, Refusal
from ..model import Lock
from ..scrubbing import expand_pip_variables, scrubbed
from ..solver.request import parse
from ..wheels import IndexSettings, WheelIndex, pip_settings
from ..wheels.addresses import is_local, local_path
from ..wheels.routing import Location, RoutedIndex, Routes, settings_for_only
from .context import with_marker
from .files import Entry, Index, Project, Tie
from .inputs import Inputs
from .ties import location_of

#: NVIDIA's and JAX's pages of public builds. No private package can be among them, so a plan can do without.
_PUBLIC_PAGES = re.compile(r"https?://([\w.-]+\.nvidia\.(com|cn)|storage\.googleapis\.com/jax-releases)(/|$)")


def open_index(index_url: str | None, vendor_index: bool, locks: Iterable[Lock], routes: Routes) -> RoutedIndex:
    """Open pip's configured index, or the one of -i. With `vendor_index`, add the frameworks' own."""
    # A lock that has a vendor's wheel could not be planned again without that index.
    if any("+cu" in package.version for lock in locks for package in lock.managed_by("pip")):
        vendor_index = True
    addresses: dict[str, str] = {}
    if vendor_index:
        for framework in frameworks().values():
            addresses |= _at_vendor(framework)
    return _opened(replace(pip_settings(index_url), project_indexes=addresses), routes)


def kept_routes(lock: Lock, inputs: Inputs, *, has_index_option: bool) -> Routes:
    """Return the rules of an environment's project that a change to the environment must keep to."""
    project = inputs.project or Project()
    request = parse(inputs.request)
    on_command_line = {item.project for item in request.items}
    # A package is free again where the user names another source for it.
    freed = {packages.wheel_name(spec.name) for spec in request.conda_specs("other")}
    if has_index_option:
        freed |= on_command_line
    freed |= {entry.name for entry in project.entries if entry.address or project.indexes}
    named = on_command_line | {entry.name for entry in project.entries}
    overrides = [each for each in map(Requirement, lock.overrides) if each.name not in named]
    return Routes(held=frozenset(lock.tied) - freed, overrides=tuple(overrides))


def with_project_indexes(
    project: Project, index: WheelIndex, *, has_index_option: bool, show: Callable[[str], None]
) -> RoutedIndex:
    """Add a project's indexes. Each is shown before it is asked anything, and again among the plan's warnings."""
    adder = _Adder(project, index, show)
    adder.add_addresses()
    adder.add_ties()
    # A host is trusted before it is tried.
    for each in sorted(project.indexes, key=lambda each: each.option != "--trusted-host"):
        adder.add_index(each, has_index_option=has_index_option)
    overrides = [Requirement(with_marker(each)) for each in project.overrides]
    routes = replace(
        adder.routes, overrides=(*adder.routes.overrides, *overrides), wheels_only=frozenset(project.wheels_only)
    )
    return _opened(adder.chosen, routes, [location_of(tie) for tie in project.ties])


class _Adder:
    """Adds a project's sources to those of a command."""

    def __init__(self, project: Project, index: WheelIndex, show: Callable[[str], None]) -> None:
        self.chosen = index.settings
        self.routes = index.routes if isinstance(index, RoutedIndex) else Routes()
        self._project, self._show = project, show
        self._has_primary = False
        #: The parts of a vendor's index that the project has only for the packages that are tied to them.
        self._tied_vendors: set[str] = set()

    def add_addresses(self) -> None:
        entries = self._project.entries
        wheels = [entry for entry in entries if entry.address]
        self.chosen = replace(
            self.chosen,
            addresses=tuple(expand_pip_variables(entry.address) for entry in wheels),
            hashes=frozenset(digest for entry in entries for digest in entry.hashes),
        )
        for entry in entries:
            address = entry.address or entry.archive
            if address and not is_local(address):
                self._announce(f"{entry.place} takes {entry.name} from {address}.")

    def add_ties(self) -> None:
        written, ties = self._project.ties, []
        for tie in written:
            framework = _vendor(tie.source)
            if not tie.source.value:
                if not self.chosen.no_index:
                    ties.append(tie._replace(source=tie.source._replace(value=self.chosen.index_url)))
            elif framework and tie.pattern in _at_vendor(framework) and _is_released(tie.source):
                ties += self._vendor_ties(tie, framework)
            else:
                ties.append(tie)
                where = f" where {tie.marker}" if tie.marker else ""
                self._announce(f"{tie.source.place} takes {tie.pattern} only from {tie.source.value}{where}.")
        self._project.ties = ties

    def _vendor_ties(self, tie: Tie, framework: Framework) -> list[Tie]:
        """Tie a framework to its vendor's whole index, so that a build that does not fit the card can be replaced."""
        project, addresses = self._project, _at_vendor(framework)
        self._tied_vendors.add(tie.source.value)
        whole = tie._replace(source=tie.source._replace(value=addresses[tie.pattern]), vendor=True)
        if tie.pattern not in framework.all_names:
            return [whole]
        where = f" where {tie.marker}" if tie.marker else ""
        self._announce(f"{tie.source.place} takes {tie.pattern} only from {whole.source.value}{where}.")
        if any(entry.name in addresses and entry.kind == "pip" for entry in project.entries):
            self._state_variant(tie.source, framework, tie.marker)
            if tie.source.address.rstrip("/").endswith("/cpu"):
                project.entries.append(Entry("conda", "cpuonly", "cpuonly", tie.source.place, tie.marker))
        # A compiled companion must be of the framework's own variant.
        untied = set(addresses) - {each.pattern for each in project.ties}
        return [whole, *(whole._replace(pattern=name) for name in sorted(untied))]

    def add_index(self, each: Index, *, has_index_option: bool) -> None:
        if framework := _vendor(each):
            if each.value not in self._tied_vendors:
                self._add_vendor(each, framework)
        elif has_index_option and each.option in ("--index-url", "primary index"):
            self._project.notes.append(f"{each.place}: -i on the command line overrides {each}.")
        else:
            self._announce(f"{each.place} has {each}, which is used for wheels.")
            self._add(each)

    def _add(self, each: Index) -> None:
        location = Location(each.address, each.flat or each.option == "--find-links", _advice(each))
        if each.option == "--no-index":
            self.chosen = replace(self.chosen, no_index=True)
        elif each.option == "--trusted-host":
            self.chosen = replace(self.chosen, trusted_hosts=(*self.chosen.trusted_hosts, each.address.lower()))
        elif each.option == "--index-url" or (each.option == "primary index" and not self._has_primary):
            self._has_primary = True
            self._replace_main(location)
        elif each.option == "fallback index":
            self.routes = replace(self.routes, fallback=(*self.routes.fallback, location))
        elif not self._answers(each, location):
            return
        elif each.option == "first-choice index":
            self.routes = replace(self.routes, first=(*self.routes.first, location))
        elif location.flat:
            self.chosen = replace(self.chosen, find_links=(*self.chosen.find_links, location.address))
        else:
            self.chosen = replace(self.chosen, extra_index_urls=(*self.chosen.extra_index_urls, location.address))

    def _replace_main(self, location: Location) -> None:
        if location.flat:
            self.chosen = replace(self.chosen, no_index=True, find_links=(*self.chosen.find_links, location.address))
        else:
            self.chosen = replace(self.chosen, index_url=location.address)

    def _add_vendor(self, each: Index, framework: Framework) -> None:
        names = _at_vendor(framework)
        first, address = next(iter(names.items()))
        self._announce(f"{each.place} has {each}, so {address} is asked about {', '.join(names)}.")
        if not _is_released(each):
            self._project.notes.append(f"{each.place}: a release for CUDA is taken, and not a build from {each}.")
        self._state_variant(each, framework, "")
        if refusal := _failure(settings_for_only(self.chosen, Location(address)), first):
            self._skip(each, refusal)
        else:
            self.chosen = replace(self.chosen, project_indexes={**self.chosen.project_indexes, **names})

    def _state_variant(self, each: Index, framework: Framework, marker: str) -> None:
        """Ask for the CUDA that a vendor's folder is for, unless the framework's own line names a variant."""
        entries = self._project.entries
        label = re.search(r"/cu(\d+)(\d)\b", each.address)
        if label and not any(entry.name in framework.all_names and "+" in entry.text for entry in entries):
            entries.append(Entry("conda", "cuda-version", f"cuda-version={label[1]}.{label[2]}", each.place, marker))

    def _answers(self, each: Index, location: Location) -> bool:
        """Skip a public page that is gone. Without any other, a stranger's package could replace a private one."""
        if is_local(location.address) and not local_path(location.address).exists():
            message = f"{each.place} has {each}, which is not there."
            raise Refusal(Cause.BAD_INPUT, message, [Alternative(location.advice)])
        if _PUBLIC_PAGES.match(each.address):
            name = next((entry.name for entry in self._project.entries if entry.kind == "pip"), "pip")
            if refusal := _failure(settings_for_only(self.chosen, location), name):
                self._skip(each, refusal)
                return False
        return True

    def _skip(self, each: Index, refusal: Refusal) -> None:
        self._project.notes.append(f"{each.place}: {each} is skipped: {refusal.message.rpartition(': ')[2]}")

    def _announce(self, line: str) -> None:
        self._show(line)
        self._project.notes.append(line)


def add_advice(refusal: Refusal, project: Project) -> None:
    """Point at the file's line, and not at pip's settings, where a further index that a file names has failed."""
    for each in project.indexes:
        named = each.value and scrubbed(each.address).rstrip("/") in scrubbed(refusal.message)
        if named and refusal.cause is Cause.DOWNLOAD_FAILED and each.option in ("--extra-index-url", "--find-links"):
            refusal.alternatives = (Alternative(_advice(each)),)


def _advice(each: Index) -> str:
    return f"Correct {each.place}, or remove it if none of the project's packages is private to that index."


def _at_vendor(framework: Framework) -> dict[str, str]:
    """Return the projects that a framework's own index is asked about, each with its address."""
    address = context.plugins.gpu_vendor_indexes.get(framework.name, framework.vendor_index)
    if not address:
        return {}
    own = [row.gpu for row in framework.distributions]
    return dict.fromkeys([*own, *(each.name for each in framework.companions if each.compiled)], address)


def _vendor(each: Index) -> Framework | None:
    """Return the framework whose own index this is, or is a part of, such as the folder for one CUDA."""
    for framework in filter(_at_vendor, frameworks().values()):
        for root in (framework.vendor_index, context.plugins.gpu_vendor_indexes.get(framework.name)):
            if root and f"{scrubbed(each.address)}/".startswith(f"{scrubbed(root).rstrip('/')}/"):
                return framework
    return None


def _is_released(each: Index) -> bool:
    """Say whether a part of a vendor's index has releases for CUDA or the CPU, unlike its nightly or ROCm parts."""
    return not re.search(r"/(nightly|test|xpu|rocm[\d.]*)(/|$)", urlsplit(each.address).path)


def _failure(chosen: IndexSettings, name: str) -> Refusal | None:
    """Ask an index about one project, and return the failure if it cannot be read."""
    try:
        with _opened(replace(chosen, retries=min(chosen.retries, 1)), Routes()) as index:
            index.versions(name)
    except Refusal as refusal:
        return refusal
    return None


def _opened(chosen: IndexSettings, routes: Routes, tied_to: Sequence[Location] = ()) -> RoutedIndex:
    return RoutedIndex(chosen, settings.session_for, settings.cache_dir(), context.offline, routes, tied_to)

"""The wheel indexes of a command: pip's, the vendors', and those that a project's files name."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import replace

from conda.base.context import context

from ..catalogue.frameworks import Framework, frameworks
from ..conda_api import settings
from ..errors import Refusal
from ..inputs.projects import Entry, Index, Project, expanded, public
from ..model import Lock
from ..wheels import IndexSettings, WheelIndex, pip_settings


def wheel_index(args: Namespace, locks: Iterable[Lock] = ()) -> WheelIndex:
    # A lock that has a vendor's wheel could not be planned again without that index.
    vendor = any("+cu" in package.version for lock in locks for package in lock.managed_by("pip"))
    chosen = frameworks().values() if args.vendor_index or vendor else ()
    addresses = {name: address for framework in chosen for name, address in _at_vendor(framework).items()}
    return _opened(replace(pip_settings(args.index_url), project_indexes=addresses))


def with_those_of(project: Project, index: WheelIndex, *, typed: bool, show: Callable[[str], None]) -> WheelIndex:
    """Each is shown before it is asked anything, and again among the plan's warnings. With `typed`, -i was given."""
    wheels = [entry for entry in project.entries if entry.address]
    chosen = replace(
        index.settings,
        addresses=tuple(expanded(entry.address) for entry in wheels),
        hashes=frozenset(digest for entry in project.entries for digest in entry.hashes),
    )

    def announce(line: str) -> None:
        show(line)
        project.notes.append(line)

    for entry in (entry for entry in wheels if not entry.address.startswith("file:")):
        announce(f"{entry.place} takes {entry.name} from {public(entry.address)}.")
    # A host is trusted before it is tried.
    for each in sorted(project.indexes, key=lambda each: each.option != "--trusted-host"):
        if framework := _vendor(each):
            chosen = _with_vendor(project, chosen, each, framework, announce)
        elif each.option == "--index-url" and typed:
            project.notes.append(f"{each.place}: -i on the command line overrides {each}.")
        else:
            announce(f"{each.place} has {each}, which is used for wheels.")
            chosen = _with(project, chosen, each)
    return _opened(chosen)


def _with(project: Project, chosen: IndexSettings, each: Index) -> IndexSettings:
    if each.option == "--index-url":
        return replace(chosen, index_url=each.address)
    if each.option == "--no-index":
        return replace(chosen, no_index=True)
    if each.option == "--trusted-host":
        return replace(chosen, trusted_hosts=(*chosen.trusted_hosts, each.address.lower()))
    own = (each.address,)
    extra, links = (own, ()) if each.option == "--extra-index-url" else ((), own)
    alone = replace(chosen, index_url=each.address, extra_index_urls=(), find_links=links, no_index=bool(links))
    name = next((entry.name for entry in project.entries if entry.kind == "pip"), "pip")
    if not each.address.startswith("file:") and not _answers(project, alone, name, each):
        return chosen
    return replace(chosen, extra_index_urls=chosen.extra_index_urls + extra, find_links=chosen.find_links + links)


def _at_vendor(framework: Framework) -> dict[str, str]:
    """The projects that a framework's own index is asked about, each with its address. Empty if it has none."""
    if not (address := context.plugins.gpu_vendor_indexes.get(framework.name, framework.data.get("vendor_index"))):
        return {}
    own = [row["gpu"] for row in framework.data["distribution"]]
    return dict.fromkeys([*own, *(each.name for each in framework.companions if each.compiled)], address)


def _vendor(each: Index) -> Framework | None:
    """The framework whose own index this is a part of. A folder for one CUDA is no whole index."""
    for framework in filter(_at_vendor, frameworks().values()):
        for root in (framework.data.get("vendor_index"), context.plugins.gpu_vendor_indexes.get(framework.name)):
            if root and f"{public(each.address)}/".startswith(f"{public(root).rstrip('/')}/"):
                return framework
    return None


def _with_vendor(
    project: Project, chosen: IndexSettings, each: Index, framework: Framework, announce: Callable[[str], None]
) -> IndexSettings:
    names = _at_vendor(framework)
    first, address = next(iter(names.items()))
    announce(f"{each.place} has {each}, so {public(address)} is asked about {', '.join(names)}.")
    label = re.search(r"/cu(\d+)(\d)\b", each.address)
    if label and not any(entry.name in framework.all_names and "+" in entry.text for entry in project.entries):
        project.entries.append(Entry("conda", "cuda-version", f"cuda-version={label[1]}.{label[2]}", each.place))
    alone = replace(chosen, index_url=address, extra_index_urls=(), find_links=(), no_index=False)
    if not _answers(project, alone, first, each):
        return chosen
    return replace(chosen, project_indexes={**chosen.project_indexes, **names})


def _answers(project: Project, alone: IndexSettings, name: str, each: Index) -> bool:
    """As with pip, a further index that is gone does not stop the rest. Old files name many such."""
    try:
        with _opened(replace(alone, retries=min(alone.retries, 1), project_indexes={})) as index:
            index.versions(name)
    except Refusal as refusal:
        project.notes.append(f"{each.place}: {each} is skipped: {refusal.message.rpartition(': ')[2]}")
        return False
    return True


def _opened(chosen: IndexSettings) -> WheelIndex:
    return WheelIndex(chosen, settings.session_for, settings.cache_dir(), context.offline)

"""Convert locks to and from conda-gpu's own record. What is read may come from a stranger, and is checked."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from ..catalogue.cuda import runtime_of
from ..catalogue.variables import is_harmless
from ..documents import from_document, to_document
from ..model import Deferred, Lock, Manager, Origin, Package, Request, RequestEntry, Serves, Variable
from ..scrubbing import expand_scrubbed_variables, scrubbed
from . import facts, sources
from .paths import absolute, relative
from .schema import (
    FORMAT,
    FORMAT_WITHOUT_SOURCES,
    DeferredRecord,
    PlatformRecord,
    ProjectRecord,
    Record,
    RequestRecord,
    ServesRecord,
    ToolRecord,
)


def to_record(locks: Sequence[Lock], folder: Path | None) -> Record:
    """Return the record of a file's locks. With the `folder` that the file goes to, local paths are made relative."""
    first = locks[0]
    return Record(
        format=FORMAT if any(map(_needs_format_5, locks)) else FORMAT_WITHOUT_SOURCES,
        specs=first.request.specs,
        pip=first.request.pip,
        project=_project_record(first.origin, first.request, folder) if first.origin else None,
        platforms={lock.platform: _platform_record(lock, first.request, folder) for lock in locks},
    )


def with_record(lock: Lock, record: Record, source: str) -> Lock:
    """Add to a lock of bare packages what the record says of its platform. `source` is the file's path."""
    part, folder = record.platforms[lock.platform], Path(source).parent
    if len(lock.packages) < part.count:
        raise ValueError(f"it has {len(lock.packages)} of its {part.count} packages for {lock.platform}")
    lock = replace(
        lock,
        packages=tuple(_with_facts(each, part) for each in sources.with_builds(lock.packages, part.builds, folder)),
        stacks=part.frameworks,
        machines=tuple(from_document(machine, source) for machine in part.machines),
        origin=_origin(record.project, part, folder) if record.project else None,
        deferred=tuple(_deferred(each, folder) for each in part.deferred),
        variables=_variables(part),
        tied=_requirements(part.tied),
        overrides=_requirements(part.overrides),
        constraints=_requirements(part.constraints),
        serves=Serves(part.serves.driver, part.serves.compute_capabilities) if part.serves else None,
    )
    return replace(lock, request=_request(record, part, part.request or _inferred_request(lock), folder))


def stored_variables(lock: Lock) -> dict[str, str]:
    """Return the variables whose values may be written down."""
    return {v.name: v.value for v in lock.variables if v.value is not None and is_harmless(v.name, v.value)}


def _needs_format_5(lock: Lock) -> bool:
    chooses = lock.origin is not None and bool(lock.origin.extras or lock.origin.groups)
    return chooses or bool(lock.sources) or any(entry.source for entry in lock.request.entries)


def _platform_record(lock: Lock, common: Request, folder: Path | None) -> PlatformRecord:
    request = lock.request
    differs = (request.specs, request.pip) != (common.specs, common.pip)
    variables = stored_variables(lock)
    # What is only expected of a source follows from its recipe.
    by_key = {_key(p): p.facts for p in lock.packages if p.facts and not (p.recipe and p.facts.evidence == "metadata")}
    return PlatformRecord(
        frameworks=lock.stacks,
        machines=tuple(map(to_document, lock.machines)),
        serves=ServesRecord(*lock.serves) if lock.serves else None,
        count=sum(not package.is_direct_source for package in lock.packages),
        specs=request.specs if differs else None,
        pip=request.pip if differs else None,
        nvcc=request.nvcc,
        request=_request_record(request, folder),
        facts={key: facts.to_record(known) for key, known in sorted(by_key.items()) if known},
        deferred=tuple(_deferred_record(each, folder) for each in lock.deferred),
        variables=variables,
        withheld_variables=tuple(each.name for each in lock.variables if each.name not in variables),
        tied=lock.tied,
        overrides=lock.overrides,
        constraints=lock.constraints,
        builds={each.name: sources.build_record(each, folder) for each in sorted(lock.sources, key=_key)},
        toolchain=tuple(ToolRecord(scrubbed(p.url), p.sha256, p.md5) for p in sorted(lock.toolchain, key=_key)),
    )


def _key(package: Package) -> str:
    return f"{package.manager}:{package.name}"


def _with_facts(package: Package, part: PlatformRecord) -> Package:
    stored = part.facts.get(_key(package))
    return replace(package, facts=facts.from_record(stored)) if stored else package


def _request_record(request: Request, folder: Path | None) -> RequestRecord:
    entries = list(enumerate(sorted(request.entries, key=lambda entry: entry.manager)))
    return RequestRecord(
        cpu=request.cpu,
        default_framework=request.default_framework,
        frameworks=request.frameworks,
        unfitted=request.unfitted,
        constraints=request.constraints,
        from_source=request.from_source,
        any_build=tuple(position for position, entry in entries if entry.gpu == "any"),
        dated=tuple(position for position, entry in entries if entry.dated),
        prefer_wheel=tuple(position for position, entry in entries if entry.prefer_wheel),
        sources={str(at): sources.source_record(entry.source, folder) for at, entry in entries if entry.source},
    )


def _inferred_request(lock: Lock) -> RequestRecord:
    """Migrate a record of format 1, 2 or 3. What it did not store of the request shows in what it locked."""
    return RequestRecord(
        cpu=not runtime_of(lock)[0],
        default_framework=bool(lock.stacks),
        constraints=lock.constraints,
        from_source=tuple(each.name for each in lock.deferred if each.name),
    )


def _request(record: Record, part: PlatformRecord, stored: RequestRecord, folder: Path) -> Request:
    texts: list[tuple[str, Manager]] = [
        (text, "conda") for text in (record.specs if part.specs is None else part.specs)
    ]
    texts += [(text, "pip") for text in (record.pip if part.pip is None else part.pip)]
    by_position = {position: sources.source_from(each, folder) for position, each in stored.sources.items()}
    entries = tuple(
        RequestEntry(
            expand_scrubbed_variables(text),
            manager,
            gpu="any" if position in stored.any_build else "required",
            dated=position in stored.dated,
            prefer_wheel=position in stored.prefer_wheel,
            source=by_position.get(str(position)),
        )
        for position, (text, manager) in enumerate(texts)
    )
    return Request(
        entries,
        cpu=stored.cpu,
        nvcc=part.nvcc,
        default_framework=stored.default_framework,
        frameworks=stored.frameworks,
        unfitted=stored.unfitted,
        constraints=_requirements(stored.constraints),
        from_source=stored.from_source,
    )


def _project_record(origin: Origin, request: Request, folder: Path | None) -> ProjectRecord:
    files = tuple(relative(name, folder) for name in origin.files)
    specs = tuple(map(scrubbed, origin.specs))
    paths = [entry.source.location for entry in request.entries if entry.source and entry.source.is_local]
    pip = _respelled(origin.pip, {path: f"./{relative(path, folder)}" for path in paths} if folder else {})
    return ProjectRecord(files, origin.templates, specs, pip, origin.nvcc, origin.digest, origin.extras, origin.groups)


def _origin(record: ProjectRecord, part: PlatformRecord, folder: Path) -> Origin:
    files = tuple(absolute(name, folder) for name in record.files)
    specs = tuple(map(expand_scrubbed_variables, record.specs))
    paths = [source.path for source in part.request.sources.values() if source.path] if part.request else []
    pip = _respelled(record.pip, {f"./{path}": absolute(path, folder) for path in paths})
    return Origin(files, record.templates, specs, pip, record.nvcc, record.digest, record.extras, record.groups)


def _respelled(options: Sequence[str], paths: Mapping[str, str]) -> tuple[str, ...]:
    """Replace the path that each value of --pip starts with, if it is one of these."""
    if not paths:
        return tuple(options)
    longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    pattern = re.compile(rf'^(-e "?)?({longest_first})')
    return tuple(pattern.sub(lambda found: (found[1] or "") + paths[found[2]], text) for text in options)


def _requirements(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Check that each text is a plain requirement, since it goes into pip's files."""
    for text in texts:
        if not text.isprintable() or Requirement(text).url:
            raise ValueError(f"{text[:200]!r} is no requirement")
    return texts


def _variables(part: PlatformRecord) -> tuple[Variable, ...]:
    values: dict[str, str | None] = {**dict.fromkeys(part.withheld_variables), **part.variables}
    for name, value in values.items():
        if not (re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and Variable.is_plain(value or "")):
            raise ValueError(f"the variable {name!r} cannot be set safely")
    return tuple(Variable(name, value) for name, value in values.items())


def _deferred_record(deferred: Deferred, folder: Path | None) -> DeferredRecord:
    return DeferredRecord(
        name=deferred.name,
        path=relative(deferred.source, folder) if deferred.is_local else None,
        source=None if deferred.is_local else deferred.source,
        extras=deferred.extras,
        editable=deferred.editable,
        reproducible=False,
        locked=deferred.locked,
    )


def _deferred(record: DeferredRecord, folder: Path) -> Deferred:
    """Read a deferred requirement. Refuse one that pip could take for an option, or for a further line."""
    source = (record.source or "") if record.path is None else absolute(record.path, folder)
    name_is_plain = re.fullmatch(r"[\w.-]*(\[[\w,.-]*\])?", record.name + record.extras) and record.name[:1] != "-"
    source_is_plain = source.isprintable() and (record.path is not None or re.fullmatch(r"(\w\S* @ )?\w\S*", source))
    if not (name_is_plain and source_is_plain):
        raise ValueError(f"{source[:200]!r} is no requirement")
    if record.path is None and "://" not in source:
        Requirement(source)
    return Deferred(record.name, source, record.extras, record.editable, locked=record.locked)

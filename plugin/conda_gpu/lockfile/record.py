"""Convert locks to and from conda-gpu's own record. What is read may come from a stranger, and is checked."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from ..catalogue.cuda import runtime_of
from ..catalogue.variables import is_harmless
from ..documents import from_document, to_document
from ..model import Deferred, Lock, Manager, Origin, Package, Request, RequestEntry, Serves, Variable
from ..scrubbing import expand_scrubbed_variables, scrubbed
from . import facts
from .schema import FORMAT, DeferredRecord, PlatformRecord, ProjectRecord, Record, RequestRecord, ServesRecord


def to_record(locks: Sequence[Lock], folder: Path | None) -> Record:
    """Return the record of a file's locks. With the `folder` that the file goes to, local paths are made relative."""
    first = locks[0]
    return Record(
        format=FORMAT,
        specs=first.request.specs,
        pip=first.request.pip,
        project=_project_record(first.origin, folder) if first.origin else None,
        platforms={lock.platform: _platform_record(lock, first.request, folder) for lock in locks},
    )


def with_record(lock: Lock, record: Record, source: str) -> Lock:
    """Add to a lock of bare packages what the record says of its platform. `source` is the file's path."""
    part, folder = record.platforms[lock.platform], Path(source).parent
    if len(lock.packages) < part.count:
        raise ValueError(f"it has {len(lock.packages)} of its {part.count} packages for {lock.platform}")
    lock = replace(
        lock,
        packages=tuple(_with_facts(package, part) for package in lock.packages),
        stacks=part.frameworks,
        machines=tuple(from_document(machine, source) for machine in part.machines),
        origin=_origin(record.project, folder) if record.project else None,
        deferred=tuple(_deferred(each, folder) for each in part.deferred),
        variables=_variables(part),
        tied=_requirements(part.tied),
        overrides=_requirements(part.overrides),
        constraints=_requirements(part.constraints),
        serves=Serves(part.serves.driver, part.serves.compute_capabilities) if part.serves else None,
    )
    return replace(lock, request=_request(record, part, part.request or _inferred_request(lock)))


def stored_variables(lock: Lock) -> dict[str, str]:
    """Return the variables whose values may be written down."""
    return {v.name: v.value for v in lock.variables if v.value is not None and is_harmless(v.name, v.value)}


def _platform_record(lock: Lock, common: Request, folder: Path | None) -> PlatformRecord:
    request = lock.request
    differs = (request.specs, request.pip) != (common.specs, common.pip)
    variables = stored_variables(lock)
    by_key = {_key(package): package.facts for package in lock.packages}
    return PlatformRecord(
        frameworks=lock.stacks,
        machines=tuple(map(to_document, lock.machines)),
        serves=ServesRecord(*lock.serves) if lock.serves else None,
        count=len(lock.packages),
        specs=request.specs if differs else None,
        pip=request.pip if differs else None,
        nvcc=request.nvcc,
        request=_request_record(request),
        facts={key: facts.to_record(known) for key, known in sorted(by_key.items()) if known},
        deferred=tuple(_deferred_record(each, folder) for each in lock.deferred),
        variables=variables,
        withheld_variables=tuple(each.name for each in lock.variables if each.name not in variables),
        tied=lock.tied,
        overrides=lock.overrides,
        constraints=lock.constraints,
    )


def _key(package: Package) -> str:
    return f"{package.manager}:{package.name}"


def _with_facts(package: Package, part: PlatformRecord) -> Package:
    stored = part.facts.get(_key(package))
    return replace(package, facts=facts.from_record(stored)) if stored else package


def _request_record(request: Request) -> RequestRecord:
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
    )


def _inferred_request(lock: Lock) -> RequestRecord:
    """Migrate a record of format 1, 2 or 3. What it did not store of the request shows in what it locked."""
    return RequestRecord(
        cpu=not runtime_of(lock)[0],
        default_framework=bool(lock.stacks),
        constraints=lock.constraints,
        from_source=tuple(each.name for each in lock.deferred if each.name),
    )


def _request(record: Record, part: PlatformRecord, stored: RequestRecord) -> Request:
    texts: list[tuple[str, Manager]] = [
        (text, "conda") for text in (record.specs if part.specs is None else part.specs)
    ]
    texts += [(text, "pip") for text in (record.pip if part.pip is None else part.pip)]
    entries = tuple(
        RequestEntry(
            expand_scrubbed_variables(text),
            manager,
            gpu="any" if position in stored.any_build else "required",
            dated=position in stored.dated,
            prefer_wheel=position in stored.prefer_wheel,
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


def _project_record(origin: Origin, folder: Path | None) -> ProjectRecord:
    files = tuple(_relative(name, folder) for name in origin.files)
    specs = tuple(map(scrubbed, origin.specs))
    return ProjectRecord(files, origin.templates, specs, origin.pip, origin.nvcc, origin.digest)


def _origin(record: ProjectRecord, folder: Path) -> Origin:
    files = tuple(_absolute(name, folder) for name in record.files)
    specs = tuple(map(expand_scrubbed_variables, record.specs))
    return Origin(files, record.templates, specs, record.pip, record.nvcc, record.digest)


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
        path=_relative(deferred.source, folder) if deferred.is_local else None,
        source=None if deferred.is_local else deferred.source,
        extras=deferred.extras,
        editable=deferred.editable,
        reproducible=False,
        locked=deferred.locked,
    )


def _deferred(record: DeferredRecord, folder: Path) -> Deferred:
    """Read a deferred requirement. Refuse one that pip could take for an option, or for a further line."""
    source = (record.source or "") if record.path is None else _absolute(record.path, folder)
    name_is_plain = re.fullmatch(r"[\w.-]*(\[[\w,.-]*\])?", record.name + record.extras) and record.name[:1] != "-"
    source_is_plain = source.isprintable() and (record.path is not None or re.fullmatch(r"(\w\S* @ )?\w\S*", source))
    if not (name_is_plain and source_is_plain):
        raise ValueError(f"{source[:200]!r} is no requirement")
    if record.path is None and "://" not in source:
        Requirement(source)
    return Deferred(record.name, source, record.extras, record.editable, locked=record.locked)


def _relative(path: str, folder: Path | None) -> str:
    """Give a path from the lock's folder, so that a lock moves with its project."""
    try:
        return Path(os.path.relpath(path, folder) if folder else path).as_posix()
    except ValueError:  # It is on another drive.
        return Path(path).as_posix()


def _absolute(path: str, folder: Path) -> str:
    return os.path.normpath(folder.absolute() / path)

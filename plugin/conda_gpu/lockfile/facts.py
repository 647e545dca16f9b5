"""Convert a package's GPU facts to and from the form in which a lock stores them."""

from __future__ import annotations

from msgspec.structs import astuple

from ..catalogue.code import Code
from ..catalogue.library_code import LibraryCode, Targets
from ..catalogue.ranges import contains, order
from ..catalogue.scanned_code import ScannedCode
from ..model import BuiltFor, Capability, GpuCode, GpuFacts, KnownFailure, Libraries
from .schema import BuildCodeRecord, BuiltForRecord, FactsRecord, FailureRecord, LibraryCodeRecord

#: The fields that have one name and one type in both forms.
_PLAIN = tuple(
    set(FactsRecord.__struct_fields__) & set(GpuFacts.__dataclass_fields__) - {"code", "failures", "built_for"}
)


def to_record(facts: GpuFacts) -> FactsRecord:
    return FactsRecord(
        code=tuple(map(_code_record, facts.code)),
        needs_cuda=facts.needs.cuda,
        needs_cudnn=facts.needs.cudnn,
        provides_cuda=facts.provides.cuda,
        provides_cudnn=facts.provides.cudnn,
        built_for=BuiltForRecord(*facts.built_for) if facts.built_for else None,
        failures=tuple(FailureRecord(*failure) for failure in facts.failures),
        **{name: getattr(facts, name) for name in _PLAIN},
    )


def from_record(record: FactsRecord) -> GpuFacts:
    """Read stored facts. Raise an error for a range or a list of targets that cannot be read."""
    failures = tuple(KnownFailure(each.cards, each.cuda, each.what, each.limited) for each in record.failures)
    ranges = [record.needs_cuda, record.needs_cudnn, *(text for each in failures for text in (each.cards, each.cuda))]
    built_for = BuiltFor(*astuple(record.built_for)) if record.built_for else None
    for versions in (*ranges, built_for.versions if built_for else None):
        if versions is not None:
            contains(versions, "0")
    order(record.glibc or "0")
    return GpuFacts(
        code=tuple(map(_code, record.code)),
        needs=Libraries(record.needs_cuda, record.needs_cudnn),
        provides=Libraries(record.provides_cuda, record.provides_cudnn),
        failures=failures,
        built_for=built_for,
        **{name: getattr(record, name) for name in _PLAIN},
    )


def _code_record(code: GpuCode) -> BuildCodeRecord | LibraryCodeRecord:
    if isinstance(code, ScannedCode):
        return LibraryCodeRecord(code.library.name, {str(targets): count for targets, count in code.library.fatbins})
    assert isinstance(code, Code)
    sass, partial, ptx = (tuple(map(str, each)) for each in (code.sass, code.partial, code.ptx))
    return BuildCodeRecord(sass, partial, ptx, code.ptx_cuda)


def _code(record: BuildCodeRecord | LibraryCodeRecord) -> GpuCode:
    if isinstance(record, BuildCodeRecord):
        sass, partial, ptx = (tuple(map(Capability.parse, each)) for each in (record.sass, record.partial, record.ptx))
        return Code(sass, partial, ptx, record.ptx_cuda)
    fatbins = {Targets.parse(text): count for text, count in record.fatbins.items()}
    if not all(targets.sass or targets.ptx for targets in fatbins):
        raise ValueError(f"a fatbin of {record.name} has no targets")
    return ScannedCode(LibraryCode.of(record.name, fatbins))

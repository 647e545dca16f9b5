"""Reads what the wheels of a GPU package need, for its rows in the catalogue.

measure-wheels xgboost 3.2.0 3.3.0        print a row for each of these releases
measure-wheels xgboost                    read the releases that are newer than the rows, and rewrite the rows
measure-wheels xgboost --platform win-64
"""

from __future__ import annotations

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import releases
from conda import CondaError
from conda.base.context import context
from msgspec.structs import replace
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from conda_gpu.catalogue.gpu_packages import GpuPackage, ReleaseRow
from conda_gpu.catalogue.library_code import Arch, LibraryCode, Targets, support
from conda_gpu.catalogue.ranges import contains, has_no_upper_bound, lowest_version, order
from conda_gpu.catalogue.scanned_code import ScannedCode
from conda_gpu.catalogue.tables import DATA, convert, parse_toml
from conda_gpu.conda_api import settings
from conda_gpu.errors import Cause, Refusal
from conda_gpu.facts.wheels import cuda_tag, read_wheel
from conda_gpu.model import PLATFORMS, Capability, GpuFacts
from conda_gpu.scanner.sources import is_library, scan_member
from conda_gpu.wheels import Unpacked, WheelIndex, pip_settings, unpacking

_MEASURED = re.compile(r"measured: ([^;]*)")
_ROW_START = "[[release]]"
_CARDS = [Capability(major, minor) for major in range(3, 16) for minor in range(10)]


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    context.__init__()
    name = canonicalize_name(options.name)
    path = options.output / f"{name}.toml"
    try:
        for platform in options.platform or ["linux-64"]:
            if options.versions:
                _print_rows(name, options.versions, platform, path, options.index_url)
            else:
                _update_rows(name, platform, path, options.index_url)
    except CondaError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "measure-wheels", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", metavar="NAME", help="a project on the wheel index")
    parser.add_argument("versions", nargs="*", metavar="VERSION")
    parser.add_argument("--platform", choices=PLATFORMS, action="append", help="may be repeated (default: linux-64)")
    parser.add_argument("-i", "--index-url", help="in place of pip's index")
    parser.add_argument("--output", type=Path, default=DATA / "gpu_packages", help="default: the catalogue's folder")
    return parser


def _print_rows(name: str, versions: Sequence[str], platform: str, path: Path, index_url: str | None) -> None:
    _, package = _read_file(path)
    for version in versions:
        with _unpacked(name, version, platform, index_url) as (release, wheel):
            row = measure(package, package.release(release, platform), wheel, release, platform)
        print(row_text(replace(row, versions=f"=={release}")))


def _update_rows(name: str, platform: str, path: Path, index_url: str | None) -> None:
    """Measure each release that is newer than the platform's rows. With no rows yet, measure the newest release."""
    header, package = _read_file(path)
    others = [_without_platform(row, platform) for row in package.releases if row.platforms != (platform,)]
    rows = [replace(row, platforms=(platform,)) for row in package.releases if platform in row.platforms]
    with _index(index_url) as index:
        listed = sorted(each for each in index.versions(name) if not each.is_prerelease and not each.local)
    if not listed:
        raise Refusal(Cause.NOT_IN_CHANNELS, f"The index has no release of {name}.")
    new = [each for each in listed if each > _newest_measured(rows[0])] if rows else listed[-1:]
    if not new:
        print(f"{name} has no release newer than its rows for {platform}.")
    for version in map(str, new):
        try:
            with _unpacked(name, version, platform, index_url) as (_, wheel):
                row = measure(package, rows[0] if rows else None, wheel, version, platform)
        except Refusal as refusal:
            if refusal.cause != Cause.NOT_IN_CHANNELS:
                raise
            print(refusal)
            continue
        rows = with_release(rows, row, version)
        write_file(path, header, [*rows, *others])
        print(f"{name} {version} for {platform} -> {path}: {rows[0].versions}")


def _without_platform(row: ReleaseRow, platform: str) -> ReleaseRow:
    return replace(row, platforms=tuple(each for each in row.platforms if each != platform))


def _newest_measured(row: ReleaseRow) -> Version:
    found = _MEASURED.search(row.evidence)
    try:
        return max(map(Version, found[1].split(","))) if found else Version(lowest_version(row.versions) or "0")
    except InvalidVersion as error:
        message = f"The evidence of the row {row.versions} is not a list of versions: {error}."
        raise Refusal(Cause.BAD_INPUT, message) from None


@contextmanager
def _index(index_url: str | None) -> Iterator[WheelIndex]:
    """Open the index with a temporary cache, so that each download is deleted before the next begins."""
    with (
        tempfile.TemporaryDirectory(prefix="conda-gpu-measure-") as cache,
        WheelIndex(pip_settings(index_url), settings.session_for, Path(cache)) as index,
    ):
        yield index


@contextmanager
def _unpacked(name: str, version: str, platform: str, index_url: str | None) -> Iterator[tuple[str, Unpacked]]:
    """Yield a release's version as the index spells it, and its unpacked wheel."""
    with _index(index_url) as index:
        package = releases.wheel(index, f"{name}=={version}", platform)
        with unpacking(index, [package]) as wait:
            wheel = wait(None)[package.name]
        assert isinstance(wheel, Unpacked)
        yield package.version, wheel


def measure(package: GpuPackage, known: ReleaseRow | None, wheel: Unpacked, version: str, platform: str) -> ReleaseRow:
    """Return an open-ended row for one wheel. The keys that no binary shows come from the row `known`."""
    row = replace(
        known or ReleaseRow(versions="", platforms=(), evidence=""),
        versions=f">={version}",
        platforms=(platform,),
        evidence=_evidence(known.evidence if known else "", [version]),
    )
    if package.optional_libraries:
        return _with_variants(row, _variants(wheel))
    facts = read_wheel(version, wheel)
    if facts is None or facts.cpu_build:
        return replace(row, cuda=None, cudnn=None, static_cuda=None, code="", cpu_only=not row.defect)
    return replace(
        row,
        cuda=facts.needs.cuda,
        # A library may build cuDNN's file name as it runs, so finding no name does not show that the need is gone.
        cudnn=facts.needs.cudnn or row.cudnn,
        static_cuda=facts.static_cuda,
        code=_code(facts),
        cpu_only=False,
        defect=None,
    )


def _code(facts: GpuFacts) -> str:
    """Return the one set of targets that best stands for a wheel's essential libraries: it serves the same cards."""
    libraries = [code.library for code in facts.code if isinstance(code, ScannedCode)]
    served = {card for card in _CARDS if all(support(library, card) != "none" for library in libraries)}

    def agreement(fatbin: tuple[Targets, int]) -> tuple[int, int]:
        targets, count = fatbin
        return sum((targets.native(card) or targets.compiles(card)) == (card in served) for card in _CARDS), count

    fatbins = [fatbin for library in libraries for fatbin in library.fatbins]
    return str(max(fatbins, key=agreement)[0]) if fatbins else ""


def _variants(wheel: Unpacked) -> list[tuple[str, LibraryCode]]:
    """Return each library whose name says which CUDA it is for, with that CUDA."""
    found = []
    for number, member in enumerate(wheel.members):
        tag = cuda_tag(member.name)
        library = scan_member(wheel.folder / str(number), member.name) if tag and is_library(member.name) else None
        if tag and library and library.fatbins:
            found.append((tag, library))
    return found


def _with_variants(row: ReleaseRow, variants: Sequence[tuple[str, LibraryCode]]) -> ReleaseRow:
    """List the CUDA versions that a wheel has a library for, and the cards that any of those libraries serves."""
    if not variants:
        return row
    tags = {tag for tag, _ in variants}
    # A row with whole major versions says that the package falls back on a library for another minor version.
    if row.cuda and not re.search(r"\d\.\d", row.cuda):
        tags = {tag.partition(".")[0] for tag in tags}
    fatbins = [targets for _, library in variants for targets, _ in library.fatbins]
    sass: set[Arch] = {arch for targets in fatbins for arch in targets.sass}
    ptx = sorted({arch for targets in fatbins for arch in targets.ptx})
    cuda = "|".join(f"{tag}.*" for tag in sorted(tags, key=order))
    return replace(row, cuda=cuda, code=str(Targets(tuple(sorted(sass)), tuple(ptx[:1]))))


def with_release(rows: Sequence[ReleaseRow], row: ReleaseRow, version: str) -> list[ReleaseRow]:
    """Add the row of the newest release to one platform's rows. It joins the newest row if it needs the same."""
    if not rows:
        return [row]
    newest, *older = rows
    needs_the_same = replace(row, versions=newest.versions, evidence=newest.evidence) == newest
    if needs_the_same and contains(newest.versions, version):
        found = _MEASURED.search(newest.evidence)
        measured = found[1].split(", ") if found else []
        return [replace(newest, evidence=_evidence(newest.evidence, [*measured, version])), *older]
    if has_no_upper_bound(newest.versions):
        newest = replace(newest, versions=f"{newest.versions},<{version}".removeprefix("*,"))
    return [row, newest, *older]


def _evidence(old: str, versions: Sequence[str]) -> str:
    """Name the measured versions. Keep what the old evidence says about the other keys, after a semicolon."""
    notes = [note for note in old.split("; ") if note and not _MEASURED.match(note)]
    return "; ".join([f"measured: {', '.join(versions)}", *notes])


def _read_file(path: Path) -> tuple[str, GpuPackage]:
    """Return the text that comes before a data file's rows, and the file's contents."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return text.partition(_ROW_START)[0], convert(parse_toml(text), GpuPackage, path)


def write_file(path: Path, header: str, rows: Sequence[ReleaseRow]) -> None:
    by_platform = sorted(rows, key=lambda row: row.platforms)
    parts = [f"{header.strip()}\n"] if header.strip() else []
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text("\n".join([*parts, *map(row_text, by_platform)]), encoding="utf-8", newline="\n")
    draft.replace(path)


def row_text(row: ReleaseRow) -> str:
    """Write a row as TOML, without the keys that have their default. JSON spells these values as TOML does."""
    fields = [field for field in msgspec.structs.fields(row) if getattr(row, field.name) != field.default]
    lines = [f"{field.encode_name} = {json.dumps(getattr(row, field.name))}" for field in fields]
    return "\n".join([_ROW_START, *lines, ""])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Finds which releases have which Python names, and rewrites catalogue/data/python_names/measured.toml.

measure-names                  everything that sources.toml lists
measure-names numpy basicsr    only these surveys and unmaintained packages

A survey installs each release in a scratch folder and imports it. An unmaintained package is only read.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from conda.base.context import context
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from conda_gpu.catalogue import python_names
from conda_gpu.catalogue.python_names import Dependency, Survey
from conda_gpu.catalogue.tables import DATA
from conda_gpu.conda_api import settings
from conda_gpu.projects.code import read_code
from conda_gpu.wheels import DistFile, Target, WheelIndex, pip_settings

OUTPUT = DATA / "python_names" / "measured.toml"
#: By range of versions and by module, the names that only those versions have.
Rows = dict[str, dict[str, str]]


def main(arguments: Sequence[str]) -> int:
    sources = python_names.data()
    known = [*sources.surveys, *sources.unmaintained]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE")
    wanted = parser.parse_args(arguments).packages or known
    if unknown := set(wanted) - set(known):
        parser.error(f"sources.toml does not list {', '.join(sorted(unknown))}")
    context.__init__()
    with (
        tempfile.TemporaryDirectory(prefix="conda-gpu-measure-") as scratch,
        WheelIndex(pip_settings(None), settings.session_for, Path(scratch, "cache")) as index,
    ):
        # The surveys come first. Their rows are not looked up, and so not cached, before a package is read.
        for package in filter(wanted.__contains__, known):
            print(f"Measuring {package}", flush=True)
            measured = python_names.measured()
            if package in sources.surveys:
                found = dict(_survey(index, package, sources.surveys[package], Path(scratch)))
                measured.names[package] = rows_of(found)
            else:
                measured.dependencies[package] = _read_dependency(index, package, Path(scratch, package))
            OUTPUT.write_text(text_of(measured.names, measured.dependencies), encoding="utf-8", newline="\n")
    return 0


def rows_of(found: Mapping[str, set[str]]) -> Rows:
    """Return the rows of the names that some release lacks after an earlier one had them. `found` is oldest first."""
    releases = list(found)
    ranges = {}
    for name in sorted(set().union(*found.values())):
        having = [position for position, release in enumerate(releases) if name in found[release]]
        gaps = [f"!={each}.*" for each in releases[having[0] : having[-1]] if name not in found[each]]
        end = [f"<{each}" for each in releases[having[-1] + 1 :][:1]]
        ranges[name] = ",".join([*gaps, *end])
    grouped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, versions in ranges.items():
        module, _, last = name.rpartition(".")
        if versions and versions != ranges.get(module):
            grouped[versions][module].append(last)
    return {each: {module: " ".join(names) for module, names in rows.items()} for each, rows in grouped.items()}


def text_of(names: Mapping[str, Rows], dependencies: Mapping[str, Dependency]) -> str:
    lines = ["# Written by `python dev.py measure-names`. sources.toml says what was measured.", "", "[names]"]
    for package, rows in sorted(names.items()):
        for versions, by_module in sorted(rows.items()):
            lines += ["", f'[names.{package}."{versions}"]']
            for module, words in sorted(by_module.items()):
                wrapped = textwrap.wrap(words, 118) if len(module) + len(words) > 110 else []
                lines += [f'"{module}" = """', *wrapped, '"""'] if wrapped else [f'"{module}" = "{words.strip()}"']
    lines += ["", "[dependencies]"]
    for package, dependency in sorted(dependencies.items()):
        lines += ["", f"[dependencies.{package}]", f'version = "{dependency.version}"']
        lines += [f'uses."{name}" = "{where}"' for name, where in sorted(dependency.uses.items())] or ["uses = {}"]
    return "\n".join(lines) + "\n"


def _survey(index: WheelIndex, package: str, survey: Survey, scratch: Path) -> Iterator[tuple[str, set[str]]]:
    """Yield each release with the dotted names that it has."""
    earlier: dict[str, list[str]] = {module: [] for module in survey.modules}
    for line in survey.releases:
        release, *rest = line.split()
        python, *beside = rest or [release]
        if survey.files:
            modules = index.contents.modules(_wheel(index, package, release, python))
            if modules is None:
                raise SystemExit(f"Cannot read the files of {package} {release}.")
            yield release, set(survey.files) & set(modules)
            continue
        program = _python(python, scratch)
        if package != "python":
            has_smaller = survey.wheel and list(SpecifierSet(f"=={release}.*").filter(index.versions(survey.wheel)))
            program = _environment(program, [f"{survey.wheel if has_smaller else package}=={release}.*", *beside])
        lister = [program, "-I", Path(__file__).with_name("list_names.py")]
        output = subprocess.run(lister, input=json.dumps(earlier), stdout=subprocess.PIPE, text=True, check=True).stdout
        names = json.loads(output.splitlines()[-1])
        earlier = {module: sorted({*earlier[module], *names[module]}) for module in earlier}
        yield release, {f"{module}.{name}".lstrip(".") for module in names for name in names[module]}


def _python(version: str, scratch: Path) -> Path:
    prefix = scratch / f"python-{version}"
    if not prefix.exists():
        create = [sys.executable, "-m", "conda", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "-p", prefix, f"python={version}"], stdout=subprocess.DEVNULL, check=True)
    return prefix / "bin" / "python"


def _environment(python: Path, requirements: Sequence[str]) -> Path:
    """Install some wheels in a new venv, which replaces the last one. Return its Python."""
    folder = python.parents[2] / "venv"
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-cache"]
    subprocess.run([*uv, "venv", "--clear", "--python", python, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder, *requirements], check=True)
    return folder / "bin" / "python"


def _wheel(index: WheelIndex, package: str, release: str, python: str) -> DistFile:
    for version in SpecifierSet(f"=={release}.*").filter(index.versions(package)):
        if file := index.best_file(package, version, Target("linux-64", python, "2.99")):
            return file
    raise SystemExit(f"The index has no wheel of {package} {release} for Python {python}.")


def _read_dependency(index: WheelIndex, package: str, folder: Path) -> Dependency:
    """Read the last release of a package, and return what it uses of the names that have rows."""
    version: Version = next(each for each in index.versions(package) if not each.is_prerelease)
    file = index.files(package, version, Target("linux-64", "3.8", "2.99"))[0]
    if file.is_wheel:
        shutil.unpack_archive(index.store.fetch(file), folder, "zip")
    else:
        shutil.unpack_archive(index.store.fetch(file), folder, "gztar", filter="data")
        (folder,) = folder.iterdir()
    installed = {path.parent.name for path in folder.glob("*/__init__.py")}
    uses = {}
    for use in read_code([folder]).uses:
        row = python_names.row_of(use.name)
        if row and use.where.partition("/")[0] in installed:
            uses.setdefault(row.name, use.where)
    return Dependency(str(version), uses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

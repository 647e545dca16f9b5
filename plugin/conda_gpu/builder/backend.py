"""Have a project's build backend make a wheel. This is the only place where a source's code runs."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..catalogue.frameworks import framework_of
from ..model import Source
from . import wheel_files
from .metadata import text_of
from .running import Runner

#: Later releases lack pkg_resources.
_SETUPTOOLS_WITH_PKG_RESOURCES = "setuptools<81"


@dataclass(frozen=True)
class BuildEnvironment:
    """A temporary environment, with the Python and the framework that the wheel is for."""

    python: Path
    #: The command that starts its pip.
    pip: Sequence[str]
    variables: Mapping[str, str]
    #: The versions that a build's own requirements must leave in place, as PEP 508 requirements.
    held: Sequence[str]
    #: Its Python may have a setuptools from before 2022, which looks for settings only in the home folder.
    has_old_setuptools: bool


def build_wheel(folder: Path, source: Source, environment: BuildEnvironment, scratch: Path, runner: Runner) -> Path:
    """Build the project in `folder`, and return its wheel, which lies in `scratch`."""
    # These are imported late, because most commands build nothing.
    from build import BuildBackendException, BuildException, ProjectBuilder
    from pyproject_hooks import HookMissing

    scratch.mkdir()
    # setuptools would otherwise reuse the objects in the project's own build folder, which may be for another card.
    config = scratch / ".pydistutils.cfg"
    lines = ["[build]", f"build_base = {str(scratch / 'build').replace('%', '%%')}"]
    if not (folder / "pyproject.toml").exists():
        # Such a project was written for `setup.py develop`, which made its whole folder importable.
        lines += ["[editable_wheel]", "mode = compat"]
    config.write_text("\n".join(lines), encoding="utf-8")
    variables = {**environment.variables, "DIST_EXTRA_CONFIG": str(config)}
    if environment.has_old_setuptools:
        variables["HOME"] = str(scratch)

    def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        runner.run(cmd, cwd, {**variables, **(extra_environ or {})})

    def install(requirements: Iterable[str]) -> None:
        needed = [text for text in requirements if not _is_held(text, environment.held)]
        if needed:
            (scratch / "held.txt").write_text("\n".join(environment.held), encoding="utf-8")
            command = [*environment.pip, "install", "-c", "held.txt", "--", *sorted(needed)]
            runner.run(command, scratch, environment.variables)

    settings = _settings(source)
    try:
        builder = ProjectBuilder(folder, str(environment.python), run)
        uses_pkg_resources = "pkg_resources" in text_of(folder / "setup.py")
        install([*builder.build_system_requires, *([_SETUPTOOLS_WITH_PKG_RESOURCES] if uses_pkg_resources else [])])
        install(builder.get_requires_for_build("editable" if source.editable else "wheel", settings))
        try:
            return Path(builder.build("editable" if source.editable else "wheel", scratch, settings))
        except BuildBackendException as error:
            if not isinstance(error.exception, HookMissing):
                raise
        # The setuptools of Python 3.6 and older makes no editable wheels.
        install(builder.get_requires_for_build("wheel", settings))
        return wheel_files.as_editable(Path(builder.build("wheel", scratch, settings)), folder)
    except (BuildException, BuildBackendException, subprocess.CalledProcessError) as error:
        ended = isinstance(error, subprocess.CalledProcessError)
        raise runner.refusal("pip could not install what its build requires." if ended else str(error)) from None


def _settings(source: Source) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for setting in source.settings:
        key, _, value = setting.partition("=")
        values.setdefault(key, []).append(value)
    return {key: found[0] if len(found) == 1 else found for key, found in values.items()}


def _is_held(text: str, held: Sequence[str]) -> bool:
    """Say whether a build asks for the framework. It gets the environment's, whichever version it names."""
    try:
        framework = framework_of(canonicalize_name(Requirement(text).name))
    except InvalidRequirement:
        return False
    return framework is not None and any(framework_of(Requirement(each).name) is framework for each in held)

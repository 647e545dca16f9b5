"""Read what setuptools would install for a setup.py or a setup.cfg."""

from __future__ import annotations

import configparser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from ...errors import Alternative, Refusal
from ...inputs.requirements import logical_lines
from ...inputs.text import read_text
from .entries import find_path, pip_entry, with_markers
from .groups import without_self_references
from .project import SIZE_LIMIT, Entry, Place, Project
from .requirements import Include
from .setup_values import Computed, FromFile, Text, Value, setup_arguments
from .tables import python_entry


def read_setup(project: Project, path: Path, text: str, include: Include) -> None:
    """Read either file. As in setuptools, a setup.cfg supplies what the setup.py beside it leaves out."""
    config = path.with_name("setup.cfg")
    if path.suffix.lower() == ".cfg":
        arguments = _config_arguments(path, text)
    else:
        arguments = setup_arguments(path, text)
        if "install_requires" not in arguments and config.is_file():
            from_config = _config_arguments(config, read_text(config, limit=SIZE_LIMIT))
            if "install_requires" in from_config:
                path, arguments = config, arguments | from_config
    if not (arguments.get("install_requires") or arguments.get("extras_require")):
        raise Place(path, 1).wrong("it lists no dependencies under install_requires.")
    _Setup(project, path, arguments, include).read()


class _Setup:
    def __init__(self, project: Project, path: Path, arguments: dict[str, Value], include: Include) -> None:
        self._project = project
        self._path = path
        self._arguments = arguments
        self._include = include
        extras = arguments.get("extras_require")
        #: A key is an extra's name, a marker after a colon, or both.
        self._extras = extras if isinstance(extras, dict) else {}

    def read(self) -> None:
        project = self._project
        python = self._arguments.get("python_requires")
        if isinstance(python, Text) and python.value.strip():
            project.add(python_entry([python.value.strip()], Place(self._path, python.line)))
        defined = [name for key in self._extras if (name := key.partition(":")[0])]
        chosen = project.extras.choose(defined)
        entries = self._entries(self._arguments.get("install_requires", [])) + self._of_extras(["", *chosen])
        title = self._arguments.get("name")
        for entry in without_self_references(entries, title.value if isinstance(title, Text) else "", self._of_extras):
            project.add(entry)
        left_out = [name for name in dict.fromkeys(defined) if name not in chosen]
        if left_out:
            project.notes.append(f"The extras of {self._path} are not installed: {', '.join(left_out)}.")

    def _of_extras(self, names: list[str]) -> list[Entry]:
        entries = []
        for key, value in self._extras.items():
            name, _, marker = key.partition(":")
            if canonicalize_name(name) in map(canonicalize_name, names):
                entries += [with_markers(entry, marker) for entry in self._entries(value)]
        return entries

    def _entries(self, value: Value) -> list[Entry]:
        """Return a value's requirements. Refuse one that is all computed, and note the computed parts of another."""
        items = value if isinstance(value, list) else [value]
        computed = [Place(self._path, item.line) for item in items if isinstance(item, Computed)]
        if computed and len(computed) == len(items):
            refusal = computed[0].wrong("the requirements are computed, and a setup.py is never run here.")
            advice = Alternative("List them in a requirements.txt, and give that to -f.")
            raise Refusal(refusal.cause, refusal.message, [advice])
        for place in dict.fromkeys(computed):
            self._project.notes.append(
                f"{place}: a requirement is left out, since only running the file would tell it."
            )
        return [entry for item in items for entry in self._of_item(item)]

    def _of_item(self, item: Value) -> Iterator[Entry]:
        if isinstance(item, Text):
            for number, line in logical_lines(item.value):
                yield pip_entry(line, Place(self._path, item.line + number - 1))
        elif isinstance(item, FromFile):
            start = len(self._project.entries)
            self._include(item.path, Place(self._path, item.line), False)
            included = self._project.entries[start:]
            del self._project.entries[start:]
            yield from included


def _config_arguments(path: Path, text: str) -> dict[str, Value]:
    """Return a setup.cfg's settings as the arguments of `setup()` that they stand for."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise Place(path, line).wrong("this is not a line of a setup.cfg.") from None
    lines = text.splitlines()

    def located(written: str) -> Text:
        return Text(written, next((number for number, line in enumerate(lines, 1) if written in line), 1))

    def requirements(written: str) -> Value:
        if written.startswith("file:"):
            names = [located(name.strip()) for name in written.removeprefix("file:").split(",")]
            return [FromFile(find_path(name.value, Place(path, name.line)), name.line) for name in names]
        # On a single line, a semicolon separates requirements and does not start a marker.
        parts = written.splitlines() if "\n" in written else written.split(";")
        return [replace(located(part.strip()), value=part) for part in parts if part.strip()]

    def section(name: str) -> dict[str, str]:
        return dict(parser[name]) if name in parser else {}

    options = {key.replace("-", "_"): value for key, value in section("options").items()}
    arguments: dict[str, Value] = {}
    if name := section("metadata").get("name"):
        arguments["name"] = located(name)
    if python := options.get("python_requires"):
        arguments["python_requires"] = located(python)
    if required := options.get("install_requires"):
        arguments["install_requires"] = requirements(required)
    if extras := section("options.extras_require"):
        arguments["extras_require"] = {name: requirements(value) for name, value in extras.items()}
    return arguments

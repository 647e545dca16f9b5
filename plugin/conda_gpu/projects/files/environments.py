"""Read an environment.yml. It is parsed to YAML nodes, so each value keeps its line and its text as written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from difflib import get_close_matches
from pathlib import Path

from ruamel.yaml import YAML, YAMLError, events, nodes

from . import markers
from .entries import dependency_entry, with_markers
from .exported import mark_exported
from .indexes import add_index
from .project import NOWHERE, Index, Place, Project
from .requirements import Include, read_line

#: The most values in a file. An alias counts as all the values that it stands for.
MAX_VALUES = 10_000
MAX_DEPTH = 20
#: A # between quotes starts no comment.
_COMMENT = re.compile(r"""(?:[^"'#]|"[^"]*"|'[^']*'|(?<=\S)#)*(#.*)""")


def read_environment(project: Project, path: Path, text: str, include: Include) -> None:
    file = _YamlFile(path, text)
    root = file.compose()
    start = len(project.entries)
    keys = set()
    for written, key_node, node in file.pairs(root, "an environment file"):
        key = written.lower()
        keys.add(key)
        with _under_selector(project, file.selector(key_node), file.place(key_node)):
            _read_section(project, file, key, node, include)
    if not keys & {"dependencies", "pip", "channels", "variables"}:
        raise Place(path, 1).wrong("an environment file needs a section 'dependencies'.")
    mark_exported(project, start, path)


def _read_section(project: Project, file: _YamlFile, key: str, node: nodes.Node, include: Include) -> None:
    if key == "name":
        name = file.scalar(node, "name")
        if not project.name:
            project.name = None if name in ("null", "~") else name
    elif key == "channels":
        _read_channels(project, file, node)
    elif key == "dependencies":
        for item in file.items(node, key):
            _read_dependency(project, file, item, include)
    elif key == "variables":
        _read_variables(project, file, node)
    elif key == "pip":
        _read_pip(project, file, node, include)
    elif key == "pip-repositories":
        _read_pip_repositories(project, file, node)
    elif key == "allow-pypi-requests":
        if file.scalar(node, key).lower() in ("false", "no", "off"):
            add_index(project, Index("--no-index", "", file.place(node)))
    elif key != "prefix":
        _report_unknown_section(project, key, file.place(node))


def _report_unknown_section(project: Project, key: str, place: Place) -> None:
    """Refuse a misspelling of a section that matters, and add a note for any other."""
    meant = get_close_matches(key, ["dependencies", "channels", "variables"], cutoff=0.8)
    if meant:
        raise place.wrong(f"'{key[:40]}' is misspelt: it needs a section '{meant[0]}'.")
    project.notes.append(f"{place}: the section '{key[:40]}' is not read.")


def _read_channels(project: Project, file: _YamlFile, section: nodes.Node) -> None:
    for item in file.items(section, "channels"):
        with _under_selector(project, file.selector(item), file.place(item)):
            channel = file.scalar(item, "a channel")
            if channel:
                project.channels.append(channel)


def _read_pip_repositories(project: Project, file: _YamlFile, section: nodes.Node) -> None:
    for item in file.items(section, "pip-repositories"):
        with _under_selector(project, file.selector(item), file.place(item)):
            add_index(project, Index("first-choice index", file.scalar(item, "an index"), file.place(item)))


@contextmanager
def _under_selector(project: Project, marker: str, place: Place) -> Iterator[None]:
    """Apply a selector's marker to the entries that are read inside the block.

    Only packages can differ between platforms. A setting under a selector is refused, or dropped if the selector holds
    on none of our platforms.
    """
    if not marker:
        yield
        return
    start = len(project.entries)
    settings = ("channels", "indexes", "variables", "overrides", "ties", "wheels_only")
    before = {name: copy(getattr(project, name)) for name in settings}
    yield
    project.entries[start:] = [with_markers(entry, marker) for entry in project.entries[start:]]
    for name, value in before.items():
        if marker == NOWHERE:
            setattr(project, name, value)
        elif getattr(project, name) != value:
            raise place.wrong("a selector can choose packages, and not channels, indexes or variables. Remove it.")


def _read_dependency(project: Project, file: _YamlFile, node: nodes.Node, include: Include) -> None:
    if not isinstance(node, nodes.MappingNode):
        text = file.scalar(node, "a dependency")
        if text:
            project.add(with_markers(dependency_entry(text, file.place(node)), file.selector(node)))
        return
    for key, key_node, value in file.pairs(node, "a dependency"):
        place = file.place(key_node)
        mamba_selector = re.fullmatch(r"sel\((.*)\)", key)
        with _under_selector(project, file.selector(key_node), place):
            if key.lower() == "pip":
                _read_pip(project, file, value, include)
            elif mamba_selector:
                with _under_selector(project, markers.from_selector(mamba_selector[1], place), place):
                    _read_dependency(project, file, value, include)
            else:
                raise place.wrong(f"only 'pip:' may have a colon here, and not '{key[:40]}'.")


def _read_pip(project: Project, file: _YamlFile, section: nodes.Node, include: Include) -> None:
    for node in file.items(section, "pip"):
        with _under_selector(project, file.selector(node), file.place(node)):
            read_line(project, file.scalar(node, "a requirement"), file.place(node), include)


def _read_variables(project: Project, file: _YamlFile, section: nodes.Node) -> None:
    if not section.value:
        return
    for name, name_node, node in file.pairs(section, "variables"):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise file.place(node).wrong(f"'{name[:40]}' is not the name of a variable.")
        with _under_selector(project, file.selector(name_node), file.place(node)):
            project.variables[name] = file.scalar(node, f"the value of {name}")


class _YamlFile:
    """Gives the values of a YAML file's nodes. `what` names the value in the refusal of a node of the wrong kind."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._lines = self._text.split("\n")

    def compose(self) -> nodes.Node:
        try:
            self._check_size()
            documents = [each for each in YAML(typ="base", pure=True).compose_all(self._text) if each.value]
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = mark.line if mark else self._text.count("\n", 0, getattr(error, "position", 0))
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            message = f"this is not YAML: {problem}."
            if "\t" in self._line(line):
                message += " Indent with spaces, not tabs."
            raise Place(self._path, line + 1).wrong(message) from None
        if len(documents) != 1:
            raise Place(self._path, 1).wrong(f"it must hold one environment, and holds {len(documents)}.")
        return documents[0]

    def _line(self, index: int) -> str:
        return self._lines[index] if index < len(self._lines) else ""

    def _check_size(self) -> None:
        """Refuse a file that is too deep, or that its aliases would make too large."""
        total = 0
        sizes: dict[str | None, int] = {}
        unclosed: list[tuple[str | None, int]] = []
        for event in YAML(typ="base", pure=True).parse(self._text):
            if isinstance(event, events.CollectionStartEvent):
                unclosed.append((event.anchor, total))
            elif isinstance(event, events.CollectionEndEvent):
                anchor, before = unclosed.pop()
                sizes[anchor] = total - before
            total += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
            if total > MAX_VALUES or len(unclosed) > MAX_DEPTH:
                limit = f"the limit is {MAX_VALUES:,} values, with aliases written out, nested {MAX_DEPTH} deep."
                raise Place(self._path, event.start_mark.line + 1).wrong(limit)

    def place(self, node: nodes.Node) -> Place:
        return Place(self._path, node.start_mark.line + 1)

    def selector(self, node: nodes.Node) -> str:
        """Return the marker for the selector in the comment of a node's line, as in `# [linux]`."""
        comment = _COMMENT.match(self._line(node.start_mark.line))
        if not comment:
            return ""
        # Brackets that follow a word, or that start a link, are prose.
        for found in re.finditer(r"(#\s*|\s)\[([^\[\]]+)\](?!\()", comment[1]):
            if found[1].startswith("#") or markers.is_selector(found[2]):
                return markers.from_selector(found[2], self.place(node))
        return ""

    def scalar(self, node: nodes.Node, what: str) -> str:
        if not isinstance(node, nodes.ScalarNode):
            raise self.place(node).wrong(f"{what} must be one line of text.")
        # A line that is indented too far continues the one above.
        if not node.style and node.end_mark.line > node.start_mark.line and " - " in node.value:
            raise Place(self._path, node.start_mark.line + 2).wrong("it is indented further than the line above.")
        return str(node.value).strip()

    def items(self, node: nodes.Node, what: str) -> list[nodes.Node]:
        if isinstance(node, nodes.ScalarNode) and node.value in ("", "null", "~"):
            return []
        if not isinstance(node, nodes.SequenceNode):
            raise self.place(node).wrong(f"'{what}' must be a list, with '- ' before each line.")
        return list(node.value)

    def pairs(self, node: nodes.Node, what: str) -> Iterator[tuple[str, nodes.Node, nodes.Node]]:
        """Yield each key of a mapping as text and as a node, and its value."""
        if not isinstance(node, nodes.MappingNode):
            raise self.place(node).wrong(f"{what} must have lines of the form 'KEY: VALUE'.")
        return ((self.scalar(key, "a key"), key, value) for key, value in node.value)

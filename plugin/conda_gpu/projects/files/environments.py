"""environment.yml. It is read as nodes, so that each value has its line and stays the text that was written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from difflib import get_close_matches
from pathlib import Path

from ruamel.yaml import YAML, YAMLError, events, nodes

from . import markers
from .entries import dependency_entry, mark_exported, marked
from .indexes import add_index
from .project import NOWHERE, Index, Place, Project
from .requirements import Include, read_line

#: Values in a file, with each alias counted as all that it stands for.
MAX_VALUES = 10_000
MAX_DEPTH = 20
#: A # between quotes starts no comment.
_COMMENT = re.compile(r"""(?:[^"'#]|"[^"]*"|'[^']*'|(?<=\S)#)*(#.*)""")


def read_environment(project: Project, path: Path, text: str, include: Include) -> None:
    file = _File(path, text)
    root = file.compose()
    start, keys = len(project.entries), set()
    for key, key_node, node in file.pairs(root, "an environment file"):
        keys.add(key := key.lower())
        with _held_to(project, file.selector(key_node), file.place(key_node)):
            _section(project, file, key, node, include)
    if not keys & {"dependencies", "pip", "channels", "variables"}:
        raise Place(path, 1).wrong("an environment file needs a section 'dependencies'.")
    mark_exported(project, start, path)


def _section(project: Project, file: _File, key: str, node: nodes.Node, include: Include) -> None:
    if key == "name":
        name = file.scalar(node, "name")
        project.name = project.name or (None if name in ("null", "~") else name)
    elif key == "channels":
        for item in file.items(node, key):
            with _held_to(project, file.selector(item), file.place(item)):
                project.channels += filter(None, [file.scalar(item, "a channel")])
    elif key == "dependencies":
        for item in file.items(node, key):
            _dependency(project, file, item, include)
    elif key == "variables":
        _variables(project, file, node)
    elif key == "pip":
        _pip(project, file, node, include)
    elif key == "pip-repositories":
        for item in file.items(node, key):
            with _held_to(project, file.selector(item), file.place(item)):
                add_index(project, Index("first-choice index", file.scalar(item, "an index"), file.place(item)))
    elif key == "allow-pypi-requests":
        if file.scalar(node, key).lower() in ("false", "no", "off"):
            add_index(project, Index("--no-index", "", file.place(node)))
    elif meant := get_close_matches(key, ["dependencies", "channels", "variables"], cutoff=0.8):
        raise file.place(node).wrong(f"'{key[:40]}' is misspelt: it needs a section '{meant[0]}'.")
    elif key != "prefix":
        project.notes.append(f"{file.place(node)}: the section '{key[:40]}' is not read.")


@contextmanager
def _held_to(project: Project, marker: str, place: Place) -> Iterator[None]:
    """Hold what is read inside the block to a selector's marker. Only packages can differ between platforms."""
    if not marker:
        yield
        return
    start = len(project.entries)
    settings = ("channels", "indexes", "variables", "overrides", "ties", "wheels_only")
    before = {name: copy(getattr(project, name)) for name in settings}
    yield
    project.entries[start:] = [marked(entry, marker) for entry in project.entries[start:]]
    for name, value in before.items():
        if marker == NOWHERE:
            setattr(project, name, value)
        elif getattr(project, name) != value:
            raise place.wrong("a selector can choose packages, and not channels, indexes or variables. Remove it.")


def _dependency(project: Project, file: _File, node: nodes.Node, include: Include) -> None:
    if not isinstance(node, nodes.MappingNode):
        if text := file.scalar(node, "a dependency"):
            project.add(marked(dependency_entry(text, file.place(node)), file.selector(node)))
        return
    for key, key_node, value in file.pairs(node, "a dependency"):
        place = file.place(key_node)
        with _held_to(project, file.selector(key_node), place):
            if key.lower() == "pip":
                _pip(project, file, value, include)
            elif of_mamba := re.fullmatch(r"sel\((.*)\)", key):
                with _held_to(project, markers.from_selector(of_mamba[1], place), place):
                    _dependency(project, file, value, include)
            else:
                raise place.wrong(f"only 'pip:' may have a colon here, and not '{key[:40]}'.")


def _pip(project: Project, file: _File, section: nodes.Node, include: Include) -> None:
    for node in file.items(section, "pip"):
        with _held_to(project, file.selector(node), file.place(node)):
            read_line(project, file.scalar(node, "a requirement"), file.place(node), include)


def _variables(project: Project, file: _File, section: nodes.Node) -> None:
    if not section.value:
        return
    for name, name_node, node in file.pairs(section, "variables"):
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise file.place(node).wrong(f"'{name[:40]}' is not the name of a variable.")
        with _held_to(project, file.selector(name_node), file.place(node)):
            project.variables[name] = file.scalar(node, f"the value of {name}")


class _File:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._lines = self._text.split("\n")

    def compose(self) -> nodes.Node:
        try:
            self._check_size()
            documents = [each for each in YAML(typ="base", pure=True).compose_all(self._text) if each.value]
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = mark.line if mark else self._text.count("\n", 0, getattr(error, "position", 0))
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            tab = " Indent with spaces, not tabs." * ("\t" in "".join(self._lines[line : line + 1]))
            raise Place(self._path, line + 1).wrong(f"this is not YAML: {problem}.{tab}") from None
        if len(documents) != 1:
            raise Place(self._path, 1).wrong(f"it must hold one environment, and holds {len(documents)}.")
        return documents[0]

    def _check_size(self) -> None:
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
        line = "".join(self._lines[node.start_mark.line :][:1])
        comment = _COMMENT.match(line)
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
        """Give each key as text and as a node, and its value."""
        if not isinstance(node, nodes.MappingNode):
            raise self.place(node).wrong(f"{what} must have lines of the form 'KEY: VALUE'.")
        return ((self.scalar(key, "a key"), key, value) for key, value in node.value)

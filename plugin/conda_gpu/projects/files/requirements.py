"""One line of pip's requirements format."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from ...errors import Refusal
from .entries import conda_entry, local, pip_entry
from .project import Entry, Index, Place, Project

#: Reads another file into the project: its path, the line that names it, and whether it holds constraints.
Include = Callable[[Path, Place, bool], None]

_COMMAND = re.compile(r"[!%]?(python[\d.]* -m )?pip[\d.]* install\s+", re.IGNORECASE)
_OPTION = re.compile(r"(?:^|\s)--?[A-Za-z]")
# Backslashes stay, since they are in Windows' paths.
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_ONE_EQUALS = re.compile(r"([\w/.-]+::)?[\w.-]+\s*=\s*[\w.*!+]+(=\S+)?|[\w/.-]+::.+")
#: They say how or where pip installs, which is ours to settle.
_HARMLESS = (
    "--user -U --upgrade -q --quiet -v --verbose --no-cache-dir --force-reinstall -I --ignore-installed "
    "--prefer-binary --require-hashes --use-pep517 --no-use-pep517 --no-build-isolation --no-warn-script-location "
    "--break-system-packages --disable-pip-version-check"
)
_HARMLESS_WITH_VALUE = "--use-feature --use-deprecated --timeout --default-timeout --retries"
#: They would change what is installed, so the plan says that they are not followed.
_UNFOLLOWED = "--pre --no-deps --no-dependencies"
_UNFOLLOWED_WITH_VALUE = (
    "--no-binary --install-option --global-option -C --config-settings -t --target --upgrade-strategy --proxy"
)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@cache
def _parser() -> _Parser:
    parser = _Parser(add_help=False)
    for names in (
        "-r --requirement",
        "-c --constraint",
        "-e --editable",
        "-i --index-url",
        "--extra-index-url",
        "-f --find-links",
        "--trusted-host",
        "--hash",
        "--only-binary",
    ):
        parser.add_argument(*names.split(), action="append", default=[])
    parser.add_argument("--no-index", action="store_true")
    parser.add_argument(*_HARMLESS.split(), dest="harmless", action="store_true")
    parser.add_argument(*_HARMLESS_WITH_VALUE.split(), dest="harmless")
    for name in _UNFOLLOWED.split():
        parser.add_argument(name, dest="unfollowed", action="append_const", const=name, default=[])
    for name in _UNFOLLOWED_WITH_VALUE.split():
        parser.add_argument(name, dest="unfollowed", action="append", type=lambda _, name=name: name)  # type: ignore[misc]
    return parser


def read_line(project: Project, line: str, place: Place, include: Include, constraints: bool = False) -> None:
    command = _COMMAND.match(line)
    option = _OPTION.search(line)
    end = option.start() if option else len(line)
    head, rest = ("", line[command.end() :]) if command else (line[:end], line[end:])
    rest, _, marker = rest.partition(" ;")
    try:
        options, words = _parser().parse_known_args([_unquoted(word) for word in _WORD.findall(rest)])
    except ValueError as error:
        raise place.wrong(f"{error}.") from None
    if unknown := [word for word in words if word.startswith("-")]:
        raise place.wrong(f"{unknown[0].partition('=')[0]} is not an option of a requirements file.")
    project.notes += [f"{place}: {name} is not followed." for name in options.unfollowed]
    project.add_wheels_only(options.only_binary)
    _indexes(project, options, place)
    for names, as_constraints in ((options.requirement, constraints), (options.constraint, True)):
        for name in names:
            if re.match("https?://", name):
                raise place.wrong(f"only local files are included. Download {name}, and name the copy.")
            include(local(name, place), place, as_constraints)

    hashes = tuple(sorted(_sha256(each, place) for each in options.hash))
    texts = [(text, False) for text in (head.strip(), *words) if text] + [(text, True) for text in options.editable]
    for text, editable in texts:
        entry = _entry(f"{text} ; {marker}" if marker else text, place, editable)
        if not constraints:
            project.add(replace(entry, hashes=hashes or entry.hashes))
        elif entry.kind == "pip":
            project.add(replace(entry, kind="constraint", hashes=hashes or entry.hashes))
        elif entry.name:
            problem = f"a constraint is a name and a range of versions. Ask for {entry.name} in a requirements file."
            raise place.wrong(problem)
        else:
            project.notes.append(f"{place} is left out: a constraint is a name and a range of versions.")


def add_index(project: Project, index: Index) -> None:
    project.indexes.append(index if index.option in ("--trusted-host", "--no-index") else checked_index(index))


def checked_index(index: Index) -> Index:
    """Return an index with a folder as an absolute file: address. Refuse one that is neither that nor on the web."""
    is_folder = "://" not in index.address or index.value.startswith("file:")
    if is_folder and index.value and "@" not in index.value and "${" not in index.address:
        folder = Path(os.path.normpath(local(index.address, index.place).absolute()))
        return index._replace(value=folder.as_uri())
    if not _is_web_address(index.address):
        raise index.place.wrong("an index needs a folder, or an address that starts with https://.")
    return index


def _is_web_address(address: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(address)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _indexes(project: Project, options: Namespace, place: Place) -> None:
    for option in ("--index-url", "--extra-index-url", "--find-links", "--trusted-host"):
        for value in getattr(options, option[2:].replace("-", "_")):
            add_index(project, Index(option, value, place))
    if options.no_index:
        add_index(project, Index("--no-index", "", place))


def _entry(text: str, place: Place, editable: bool) -> Entry:
    try:
        return pip_entry(text, place, editable=editable)
    except Refusal:
        # conda's lists go by the name requirements.txt too.
        if _ONE_EQUALS.fullmatch(text):
            return conda_entry(text, place)
        raise


def _sha256(text: str, place: Place) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", text.lower()):
        raise place.wrong("--hash needs sha256: and 64 hexadecimal digits.")
    return text.lower().removeprefix("sha256:")


def _unquoted(word: str) -> str:
    word = re.sub(r"""^(--[\w-]+=)?(["'])(.*)\2$""", r"\1\3", word)
    return re.sub(r"^--[\w-]+", lambda name: name[0].lower(), word)

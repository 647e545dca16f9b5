"""Parse the syntax of pip's requirements and constraints files. What a line means is left to the caller."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NoReturn

#: What word processors, web pages and Chinese keyboards put in place of ASCII, and the invisible marks they add.
_TO_ASCII = str.maketrans("\u00a0\u3000＃＝＞＜，；‘’“”", "  #=><,;''\"\"", "\u200b\ufeff\x1a")
_COMMENT = re.compile(r"(?:^|\s)#")
_PIP_INSTALL = re.compile(r"[!%]?(python[\d.]* -m )?pip[\d.]* install\s+", re.IGNORECASE)
_OPTION = re.compile(r"(?:^|\s)--?[A-Za-z]")
# shlex would drop the backslashes of Windows paths.
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")

#: The options that take a value, by the field of ParsedLine that collects the values.
_LIST_OPTIONS = {
    "editables": "-e --editable",
    "requirement_files": "-r --requirement",
    "constraint_files": "-c --constraint",
    "index_urls": "-i --index-url",
    "extra_index_urls": "--extra-index-url",
    "find_links": "-f --find-links",
    "trusted_hosts": "--trusted-host",
    "hashes": "--hash",
    "only_binary": "--only-binary",
    "config_settings": "-C --config-settings",
}
#: These options say how or where pip installs. conda-gpu decides that itself, so they are dropped.
_HARMLESS = (
    "--user -U --upgrade -q --quiet -v --verbose --no-cache-dir --force-reinstall -I --ignore-installed "
    "--prefer-binary --require-hashes --use-pep517 --no-use-pep517 --no-build-isolation --no-warn-script-location "
    "--break-system-packages --disable-pip-version-check"
)
_HARMLESS_WITH_VALUE = "--use-feature --use-deprecated --timeout --default-timeout --retries"
#: These options would change what is installed, and conda-gpu does not follow them.
_UNSUPPORTED = "--pre --no-deps --no-dependencies"
_UNSUPPORTED_WITH_VALUE = "--no-binary --install-option --global-option -t --target --upgrade-strategy --proxy"


@dataclass
class ParsedLine:
    #: The requirements as written. Only a pasted `pip install` command is likely to have more than one.
    requirements: list[str] = field(default_factory=list)
    editables: list[str] = field(default_factory=list)
    requirement_files: list[str] = field(default_factory=list)
    constraint_files: list[str] = field(default_factory=list)
    index_urls: list[str] = field(default_factory=list)
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    hashes: list[str] = field(default_factory=list)
    only_binary: list[str] = field(default_factory=list)
    config_settings: list[str] = field(default_factory=list)
    #: The names of pip's options that would change what is installed and are not followed.
    unsupported_options: list[str] = field(default_factory=list)
    #: The names of the options that this parser does not know.
    unknown_options: list[str] = field(default_factory=list)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number. Comments are removed and continued lines are joined."""
    parts: list[str] = []
    # The extra blank line ends a continuation on the file's last line.
    for number, physical in enumerate([*text.translate(_TO_ASCII).split("\n"), ""], 1):
        line = _COMMENT.split(physical, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        joined = "".join(parts).strip()
        if joined:
            yield number - len(parts) + 1, joined
        parts.clear()


def parse_line(line: str) -> ParsedLine:
    """Parse one logical line, or a pasted `pip install` command. Raise ValueError if an option is malformed."""
    requirement, arguments = _split_off_arguments(line)
    parsed = ParsedLine()
    if requirement:
        parsed.requirements.append(requirement)
    if not arguments:
        return parsed

    arguments, _, marker = arguments.partition(" ;")
    _, others = _option_parser().parse_known_args([_normalize(word) for word in _WORD.findall(arguments)], parsed)
    parsed.unknown_options = [word.partition("=")[0] for word in others if word.startswith("-")]
    # After an unknown option, a word may be that option's value and not a requirement.
    if not parsed.unknown_options:
        parsed.requirements += filter(None, others)
    if marker:
        parsed.requirements = [f"{text} ; {marker}" for text in parsed.requirements]
        parsed.editables = [f"{text} ; {marker}" for text in parsed.editables]
    return parsed


def _split_off_arguments(line: str) -> tuple[str, str]:
    """Return the requirement that starts a line, and the rest, which is written like a command's arguments."""
    command = _PIP_INSTALL.match(line)
    if command:
        return "", line[command.end() :]
    option = _OPTION.search(line)
    end = option.start() if option else len(line)
    return line[:end].strip(), line[end:]


def _normalize(word: str) -> str:
    """Remove the quotes around a word or an option's value, and put a long option's name in lower case."""
    word = re.sub(r"""^(--[\w-]+=)?(["'])(.*)\2$""", r"\1\3", word)
    return re.sub(r"^--[\w-]+", lambda name: name[0].lower(), word)


class _OptionParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@cache
def _option_parser() -> _OptionParser:
    parser = _OptionParser(add_help=False)
    for destination, names in _LIST_OPTIONS.items():
        parser.add_argument(*names.split(), dest=destination, action="append")
    parser.add_argument("--no-index", action="store_true")
    parser.add_argument(*_HARMLESS.split(), dest="harmless", action="store_true")
    parser.add_argument(*_HARMLESS_WITH_VALUE.split(), dest="harmless")
    for name in _UNSUPPORTED.split():
        parser.add_argument(name, dest="unsupported_options", action="append_const", const=name)
    for name in _UNSUPPORTED_WITH_VALUE.split():
        # The option's name is recorded in place of its value.
        parser.add_argument(name, dest="unsupported_options", action="append", type=lambda _, name=name: name)  # type: ignore[misc]
    return parser

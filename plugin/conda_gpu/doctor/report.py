"""Write a diagnosis as text for a bug tracker, without the user's name or credentials."""

from __future__ import annotations

import getpass
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from conda import __version__ as conda_version

from .. import __version__
from ..scrubbing import redacted
from .checks.variables import relevant_variables
from .exam import Exam

#: Every report begins with this text.
HEADER = "### conda-gpu "
#: Matches a home folder on Linux, macOS, Windows or WSL. The group is the part before the user's name.
_HOME_FOLDER = re.compile(
    r"(?i)((?:^|(?<=[\s=:;'\"(`]))(?:/mnt/\w|[a-z]:)?[/\\]+(?:home|users)[/\\]+)(?:[^/\\\n:;]+(?=[/\\])|[^/\\\s:;]+)"
)


def compose(shown: Sequence[str], exam: Exam | None) -> str:
    """Return the report as Markdown. `shown` is the diagnosis as the user saw it."""
    sections = {f"conda-gpu {__version__}, conda {conda_version}, {platform.system()} {platform.release()}": shown}
    if exam:
        variables = relevant_variables(exam.subject.variables)
        sections["Variables"] = [f"{name}={value}" for name, value in sorted(variables.items())] or ["none"]
        packages = sorted(exam.inventory.packages, key=lambda package: package.name)
        sections["Packages"] = [f"{each.name} {each.version} {each.build or 'pip'}" for each in packages]
    return anonymize("\n".join(_section(title, lines) for title, lines in sections.items()))


def _section(title: str, lines: Sequence[str]) -> str:
    """Return a heading, with the lines below it as a code block."""
    block = "".join(f"    {line}".rstrip() + "\n" for line in "\n".join(lines).splitlines())
    return f"### {title}\n\n{block}"


def anonymize(text: str) -> str:
    """Remove credentials, home folders, and the names of the user and the computer."""
    text = redacted(text)
    names = {platform.node(), platform.node().partition(".")[0]}
    with suppress(OSError, KeyError, RuntimeError, ImportError):
        home = Path.home()
        if len(home.parts) > 1:
            text = re.sub(rf"{re.escape(str(home))}(?!\w)", "~", text, flags=re.IGNORECASE)
        names.add(getpass.getuser())
    text = _HOME_FOLDER.sub(r"\1<user>", text)
    # "root", "user" and very short names identify nobody, and also occur in ordinary text.
    for name in sorted(names - {"root", "user"}, key=len, reverse=True):
        if len(name) > 2:
            text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", "<user>", text)
    return text

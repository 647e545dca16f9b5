"""Turn what pip takes besides a name, such as a folder or an address, into an entry of a request."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue.frameworks import framework_of
from ..errors import Cause, Refusal
from ..inputs.requirements import parse_line
from ..model import Request, RequestEntry, Source
from ..scrubbing import scrubbed
from ..solver.request import MAX_SPEC_LENGTH, MAX_SPECS, entries_of
from ..wheels.addresses import is_local, local_path
from .context import item_of
from .fallbacks import Fallbacks
from .files.entries import pip_entry
from .files.project import Entry, Place

_SETTING = re.compile(r"""\s(?:-C\s*|--config-settings?[= ]\s*)((?:"[^"]*"|'[^']*'|\S)+)""")
_NO_BINARY = re.compile(r"\s--no-binary[= ]\s*\S+")
_PLAIN = re.compile(r"[A-Za-z0-9][^/\\@]*")
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.gz|tgz|tar\.bz2)\b")


class _CommandLine(Place):
    def __str__(self) -> str:
        return "--pip"


def typed_entry(text: str) -> RequestEntry:
    """Read the value of one --pip option. A relative path starts at the current folder."""
    if len(text) > MAX_SPEC_LENGTH or (_PLAIN.fullmatch(text) and " -" not in text and not _ARCHIVE.search(text)):
        return entries_of((), [text])[0]
    place = _CommandLine(Path.cwd() / "command line", 1)
    settings = tuple(re.sub(r"""["']""", "", setting) for setting in _SETTING.findall(text))
    if not text.isprintable() or not all("=" in setting for setting in settings):
        raise place.wrong(f"cannot read {text!r}. It is one line, and a setting in it is -C KEY=VALUE.")
    entry = _one_entry(_NO_BINARY.sub("", _SETTING.sub("", text)), place)
    if entry.kind == "source" and framework_of(entry.name):
        raise place.wrong(f"a framework that is built from source cannot be fitted to the card: {entry.text}")
    if entry.kind == "source":
        return _direct(entry, entry.text, settings)
    requirement = f"{entry.text}; {entry.marker}" if entry.marker else entry.text
    if entry.address:
        address = entry.address + "".join(f"#sha256={digest}" for digest in entry.hashes)
        location = str(local_path(entry.address)) if is_local(address) else address
        return RequestEntry(requirement, "pip", source=_source(location))
    must_build = settings or _NO_BINARY.search(text)
    return RequestEntry(requirement, "pip", source=Source(settings=settings) if must_build else None)


def as_typed(entry: RequestEntry) -> str:
    """Return a value for --pip that gives this entry from any folder."""
    source = entry.source
    if source is None:
        return entry.text
    options = "".join(f" -C {shlex.quote(setting)}" for setting in source.settings)
    if not source.location:
        return entry.text + (options or " --no-binary :all:")
    requirement = Requirement(entry.text)
    text = source.location + (f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else "")
    if source.editable:
        text = f'-e "{text}"' if " " in text else f"-e {text}"
    return text + (f" ; {requirement.marker}" if requirement.marker else "") + options


def typed_pip(request: Request) -> tuple[str, ...]:
    """Return the values for --pip that give a request's wheels and sources."""
    return tuple(as_typed(entry) for entry in request.entries if entry.manager == "pip")


def typed_entries(specs: Sequence[str], pip: Sequence[str]) -> tuple[RequestEntry, ...]:
    """Read a command line's specs and the values of its --pip options."""
    if len(specs) + len(pip) > MAX_SPECS:
        raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_SPECS} specs of {MAX_SPEC_LENGTH} characters each.")
    return (*entries_of(specs), *map(typed_entry, pip))


def project_entry(entry: Entry, text: str) -> RequestEntry | None:
    """Return the entry for a project's line that must be built. It is None for what only pip itself can install."""
    if entry.kind != "source":
        requirement = Requirement(text)
        if not requirement.url:
            source = Source(settings=entry.settings) if entry.settings else None
            return RequestEntry(f"{text}; {entry.marker}" if entry.marker else text, "pip", source=source)
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        return _direct(replace(entry, extras=extras), requirement.url, entry.settings)
    if framework_of(entry.name) or re.match(r"(hg|svn|bzr)\+", text):
        return None
    return _direct(entry, text, entry.settings)


def to_build(choices: Sequence[Fallbacks]) -> tuple[RequestEntry, ...]:
    """Return the entries of a project's lines that must be built."""
    built = (project_entry(each.entry, each.current.text) for each in choices if each.current.kind == "source")
    return tuple(dict.fromkeys(filter(None, built)))


def left_to_pip(choices: Sequence[Fallbacks]) -> list[Fallbacks]:
    """Return a project's sources that the environment's own pip installs, after everything else."""
    sources = [each for each in choices if each.current.kind == "source"]
    return [each for each in sources if project_entry(each.entry, each.current.text) is None]


def without_secrets(address: str) -> str:
    """Return an address as a lock may hold it. One whose only secrets are `${NAME}` variables stays whole."""
    without_variables = re.sub(r"(?<=://)([\w-]+:)?(\$\{\w+\}:?)+@|(?<==)\$\{\w+\}", "", address)
    return address if scrubbed(without_variables) == without_variables else scrubbed(address)


def _one_entry(text: str, place: Place) -> Entry:
    try:
        line = parse_line(text)
    except ValueError as error:
        raise place.wrong(f"{error}.") from None
    targets = [*line.requirements, *line.editables]
    has_other_options = any(
        value for key, value in vars(line).items() if key not in ("requirements", "editables", "harmless")
    )
    if len(targets) != 1 or has_other_options:
        raise place.wrong(
            f"'{text}' is not one requirement. Its options may be -e, -C and --no-binary. Give a file to -f."
        )
    entry = pip_entry(targets[0], place, editable=bool(line.editables))
    is_path = entry.kind == "source" and "://" not in entry.text
    if entry.exported or (is_path and not os.path.exists(entry.text)):  # noqa: PTH110 - Path's can raise.
        raise place.wrong(f"there is no {targets[0]}.")
    if re.match(r"(hg|svn|bzr)\+", entry.text):
        raise place.wrong("only git repositories are fetched. Check this one out and name its folder, or use -f.")
    return entry


def _direct(entry: Entry, location: str, settings: tuple[str, ...]) -> RequestEntry:
    if location.startswith("git://"):
        location = f"git+{location}"
    elif is_local(location):
        location = str(local_path(location))
    source = replace(_source(location), editable=entry.editable, settings=settings)
    if source.editable and not (source.is_repository or os.path.isdir(location)):  # noqa: PTH112
        raise Refusal(Cause.BAD_INPUT, f"{entry.place}: -e takes a folder or a git address, not {location}.")
    text = (entry.name or _guessed_name(location)) + entry.extras
    (checked,) = entries_of((), [f"{text}; {entry.marker}" if entry.marker else text])
    return replace(checked, source=source)


def _source(location: str) -> Source:
    return Source(without_secrets(location), written=location if "://" in location else "")


def _guessed_name(location: str) -> str:
    """Name a source after its folder, its repository or its archive."""
    path = location
    if "://" in location:
        parts = urlsplit(location)
        path = parse_qs(parts.fragment).get("subdirectory", [re.split(r"@|/archive/|/-/", parts.path)[0]])[0]
    last = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    stem = re.sub(r"(-\d.*)?(\.git|\.zip|\.tar\.gz|\.tgz|\.tar\.bz2)$", "", last)
    name = canonicalize_name(re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-") or "source")
    # A folder called `keras` need not hold Keras.
    return name if item_of(name).role == "other" else f"{name}-source"

"""Read the files that pip's `constraint` setting names."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from ..errors import Cause, Refusal
from ..inputs.requirements import logical_lines, parse_line
from ..inputs.text import read_text
from ..scrubbing import scrubbed
from .addresses import is_local, local_path

log = logging.getLogger(__name__)

#: A file with hashes for a whole company's packages can hold several megabytes.
MAX_FILE_BYTES = 32 * 2**20


def read_constraints(location: str, included_by: tuple[Path, ...] = ()) -> Iterator[Requirement]:
    """Yield the constraints in a local file and in the files that it includes. Other options are ignored."""
    if "://" in location and not is_local(location):
        log.warning("pip's constraint file %s is not applied, because it is not a local file.", scrubbed(location))
        return
    path = _resolve(location, included_by[-1].parent if included_by else Path())
    if path in included_by:
        return
    try:
        text = read_text(path, limit=MAX_FILE_BYTES)
    except Refusal as refusal:
        raise Refusal(Cause.BAD_INPUT, f"pip's constraint file cannot be used. {refusal.message}") from None
    for number, line in logical_lines(text):
        try:
            parsed = parse_line(line)
            constraints = [Requirement(requirement) for requirement in parsed.requirements]
        except ValueError:
            message = f"Line {number} of pip's constraint file {path} is not a requirement: {line!r}."
            raise Refusal(Cause.BAD_INPUT, message) from None
        yield from constraints
        for included in (*parsed.requirement_files, *parsed.constraint_files):
            yield from read_constraints(included, (*included_by, path))


def _resolve(location: str, folder: Path) -> Path:
    try:
        path = local_path(location) if is_local(location) else folder / Path(location).expanduser()
        return path.resolve()
    except (OSError, RuntimeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Refusal(Cause.BAD_INPUT, f"pip's constraint file {location} cannot be read: {reason}.") from None

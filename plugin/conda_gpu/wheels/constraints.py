"""pip's constraint files."""

from __future__ import annotations

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..errors import Cause, Refusal, without_credentials
from .addresses import is_local, local_path

log = logging.getLogger(__name__)

_INCLUDE = re.compile(r"(?:-[cr]\s*|--(?:constraint|requirement)[\s=]+)(.+)")
_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)#.*|\s--\w.*")


def read_constraints(location: str, included_by: tuple[Path, ...] = ()) -> Iterator[Requirement]:
    """The constraints in a local file and in the files that it includes."""
    if "://" in location and not is_local(location):
        log.warning("pip's constraint file %s is not applied: only local files are.", without_credentials(location))
        return
    folder = included_by[-1].parent if included_by else Path()
    try:
        path = (local_path(location) if is_local(location) else folder / Path(location).expanduser()).resolve()
        data = path.read_bytes()
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise Refusal(Cause.BAD_INPUT, f"pip's constraint file {location} cannot be read: {reason}.") from None
    if path in included_by:
        return
    # `pip freeze > file` writes UTF-16 in Windows PowerShell.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    for raw in re.sub(r"(?m)^([^#\n]*)\\\r?\n", r"\1 ", data.decode(encoding, "replace")).splitlines():
        line = _COMMENT_OR_OPTION.sub("", raw.strip()).strip()
        if include := _INCLUDE.fullmatch(line):
            yield from read_constraints(include[1], (*included_by, path))
        elif line and not line.startswith("-"):
            try:
                yield Requirement(line)
            except InvalidRequirement:
                raise Refusal(
                    Cause.BAD_INPUT,
                    f"pip's constraint file {path} has a line that is no requirement: {without_credentials(line)!r}.",
                ) from None

"""Print either text for people or exactly one JSON document. Secrets in addresses are removed from both."""

from __future__ import annotations

import errno
import io
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence

from conda.base.context import context

from ..model import Finding
from ..scrubbing import scrubbed


def escape_unencodable_characters() -> None:
    """Escape characters that the output's encoding lacks, instead of failing on them.

    On Windows, piped output uses a code page that may lack the characters in a path or a card's name.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def end_after_closed_pipe() -> int:
    """Return the exit status for a command whose reader has gone, as under `| head`. Nothing more is printed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 141  # A shell reports this for any program that SIGPIPE ends.


def say(*lines: str) -> None:
    """Print lines of text, unless --json was given."""
    if not context.json:
        _print(scrubbed("\n".join(lines)))


def warn(message: str) -> None:
    print(f"\nconda-gpu warning: {scrubbed(message)}", file=sys.stderr)


def progress(line: str) -> None:
    if not context.quiet:
        say(f"{line}...")


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the rows as indented lines with aligned columns."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]


def finding(found: Finding) -> dict[str, str]:
    """Return a finding as it appears in JSON."""
    return {"cause": found.cause.value, "severity": found.severity, "message": found.message, "fix": found.fix}


def result(content: Mapping[str, object]) -> int:
    """Print a command's JSON document, and return the exit status that its "success" implies."""
    document(content)
    return 0 if content["success"] else 1


def document(content: object) -> None:
    """Print JSON if --json was given. It is all ASCII, so it reads the same under every code page."""
    if context.json:
        _print(json.dumps(_scrubbed_values(content), indent=2))


def _scrubbed_values(content: object) -> object:
    if isinstance(content, Mapping):
        return {key: _scrubbed_values(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_scrubbed_values(value) for value in content]
    return scrubbed(content) if isinstance(content, str) else content


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows reports a closed pipe as EINVAL.
            raise BrokenPipeError from None
        raise

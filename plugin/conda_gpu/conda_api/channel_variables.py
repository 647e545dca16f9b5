"""Finds the environment variables that conda expands in channel addresses, since their values may be secrets."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from conda.base.context import context

from ..scrubbing import expand_conda_variables


def remember() -> None:
    """Register each channel address that contains a variable with the scrubber, so that it can hide the value.

    conda's settings hold only the expanded addresses, so this reads the command line, variables and files themselves.
    """
    texts = [*sys.argv, *(value for name, value in os.environ.items() if re.match(r"CONDA_.*CHANNEL", name))]
    for path in context.config_files:
        with suppress(OSError):
            texts.append(Path(path).read_text(encoding="utf-8", errors="replace"))
    for word in re.findall(r"""[^\s'",\[\]]+""", " ".join(texts)):
        if "$" in word and "://" in os.path.expandvars(word):
            expand_conda_variables(word)

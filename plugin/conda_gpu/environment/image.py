"""Make a new environment ready for a container's image.

The exported files run this module with the prefix, and then the image's copy of each editable project.

An image is handed to others, and has no conda. So this removes what the build's secrets may have left, and writes a
script that activates the environment.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .. import lockfile
from ..conda_api.configured_variables import configured_variables
from ..inputs.text import read_text
from ..lockfile.containers import ACTIVATE
from ..model import Lock
from ..scrubbing import scrubbed

_PRIVATE = re.compile(r"\.(git|hg|svn|env(rc|\..*)?|venv|netrc|pypirc|npmrc|condarc|git-credentials|ssh|aws)")


def finish(prefix: Path) -> None:
    path = prefix / lockfile.LOCK_PATH
    lock = lockfile.loads(read_text(path, limit=lockfile.SIZE_LIMIT), str(path))[0]
    _record_locked_addresses(prefix, lock)
    _unset_withheld(prefix, lock)
    (prefix / ACTIVATE).write_text(_activation(prefix), encoding="utf-8", newline="\n")


def _record_locked_addresses(prefix: Path, lock: Lock) -> None:
    """Give conda's records the lock's addresses. Those that the build used may have a token in their paths."""
    addresses = {package.name: scrubbed(package.url) for package in lock.managed_by("conda")}
    for path in (prefix / "conda-meta").glob("*.json"):
        record = json.loads(path.read_bytes())
        url = addresses[record["name"]]
        record |= {"url": url, "channel": url.rpartition("/")[0]}
        path.write_text(json.dumps(record, indent=2), encoding="utf-8")


def _unset_withheld(prefix: Path, lock: Lock) -> None:
    """Remove the values that the lock withholds. The install took them from the build's own variables."""
    path = prefix / "conda-meta" / "state"
    if path.exists():
        state = json.loads(path.read_bytes())
        for variable in lock.variables:
            if variable.value is None:
                state.get("env_vars", {}).pop(variable.name, None)
        path.write_text(json.dumps(state), encoding="utf-8")


def remove_private_files(folder: Path) -> None:
    """Delete the files that hold credentials or history from the image's copy of an editable project."""
    for parent, folders, files in os.walk(folder):
        for name in filter(_PRIVATE.fullmatch, [*folders, *files]):
            path = Path(parent, name)
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def _activation(prefix: Path) -> str:
    """Return a script that does what `conda activate` does. A variable that the container was started with is kept."""
    lines = [
        "# Written by conda-gpu. It activates this environment without conda.",
        f"export CONDA_PREFIX={shlex.quote(str(prefix))}",
        'case "$PATH" in "$CONDA_PREFIX/bin:"*) ;; *) export PATH="$CONDA_PREFIX/bin:$PATH" ;; esac',
    ]
    for name, value in configured_variables(prefix).items():
        if name.isidentifier():
            lines.append(f'if [ -z "${{{name}+set}}" ]; then export {name}={shlex.quote(value)}; fi')
    scripts = sorted((prefix / "etc" / "conda" / "activate.d").glob("*.sh"))
    lines += [f". {shlex.quote(str(script))}" for script in scripts]
    # A script may end with a test that is false, which is no failure.
    return "".join(f"{line}\n" for line in (*lines, "true"))


if __name__ == "__main__":
    finish(Path(sys.argv[1]))
    for editable in sys.argv[2:]:
        remove_private_files(Path(editable))

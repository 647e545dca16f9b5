"""Scans libraries in a child process, so that their scans are in the cache when they are asked for."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..storage import Cache
from .cached import is_cached, scan_cached


@contextmanager
def scanning_ahead(files: Mapping[Path, str], folder: Path) -> Iterator[None]:
    """Scan files into the cache in `folder`, for as long as the block lasts. Each maps to its name once installed.

    Nothing depends on the child. Whatever it has not scanned is scanned when it is needed.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            unread = {str(path): name for path, name in files.items() if not is_cached(path, name, Cache(folder))}
            if unread:
                folder.mkdir(parents=True, exist_ok=True)
                command = [sys.executable, "-m", __name__, json.dumps(unread)]
                silent = subprocess.DEVNULL
                child = subprocess.Popen(command, cwd=folder, stdin=silent, stdout=silent, stderr=silent)
                stack.callback(child.wait)
                stack.callback(child.kill)
        yield


if __name__ == "__main__":
    for file, installed_name in json.loads(sys.argv[1]).items():
        scan_cached(Path(file), Cache(Path.cwd()), installed_name)

"""Time the reading of a large project's code. `python benchmarks/folders.py` runs it alone."""

from __future__ import annotations

import shutil
import sysconfig
import tempfile
import time
from itertools import cycle
from pathlib import Path

from bench import print_row

from conda_gpu.projects.code import read_code
from conda_gpu.projects.code.reading import MAX_SCRIPT_BYTES
from conda_gpu.projects.code.walk import MAX_FILES


def reading_code() -> None:
    """Read real files of every size: those of this Python and its packages, as one project."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = [path for path in sorted(library.rglob("*.py")) if path.stat().st_size <= MAX_SCRIPT_BYTES]
    with tempfile.TemporaryDirectory() as name:
        size = 0
        for number, source in zip(range(MAX_FILES), cycle(sources)):
            copy = Path(name, f"part{number // 50}", f"module{number}.py")
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(source, copy)
            size += copy.stat().st_size
        start = time.process_time()
        code = read_code([Path(name)])
        seconds = time.process_time() - start
    print_row(
        "reading a project's code, in processor time",
        f"{code.file_count:,} files, {size / 1e6:.0f} MB",
        seconds,
        None,
        10,
    )


if __name__ == "__main__":
    reading_code()

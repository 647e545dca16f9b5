"""Run conda, and print last how many seconds it waited for the reading of binaries. Downloads do not count."""

from __future__ import annotations

import sys
import time
from functools import wraps

from conda.cli import main

from conda_gpu.environment import building
from conda_gpu.workflows import apply
from conda_gpu.workflows.package_files import PackageFiles
from conda_gpu.workflows.reading import ReadPackages

seconds = []


def timed(owner: object, name: str, sign: int = 1) -> None:
    function = getattr(owner, name)

    @wraps(function)
    def wrapper(*arguments: object, **options: object) -> object:
        start = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            seconds.append(sign * (time.perf_counter() - start))

    setattr(owner, name, wrapper)


if __name__ == "__main__":
    timed(ReadPackages, "read")
    timed(ReadPackages, "check_links")
    timed(PackageFiles, "_download", -1)
    timed(building, "reading_ahead")
    timed(apply, "installed_conflicts")
    status = main(*sys.argv[1:])
    print(sum(seconds))
    sys.exit(status)

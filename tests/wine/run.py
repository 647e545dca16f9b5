"""Runs conda-gpu in a real cmd.exe, on Windows conda under Wine, over a stand-in driver.

It installs Wine and mingw with apt where they are missing, and keeps its set-up in the work folder.
"""

import argparse
import signal
import sys
import time
import traceback
from pathlib import Path

from filelock import FileLock, Timeout

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.wheel_index import serve
from wine import (
    awkward_text,
    debian,
    detection,
    doctor,
    environments,
    gpu_packages,
    real_tensorflow,
    situations,
    small_packages,
)
from wine.computer import Computer
from wine.preparation import CHECKOUT, prepare


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also build the real TensorFlow 2.10: 2.5 GB to download")
    parser.add_argument("--work", type=Path, default=CHECKOUT / ".dev/wine", metavar="FOLDER")
    parser.add_argument("-k", action="append", metavar="TEXT", help="only the checks with this in their names")
    args = parser.parse_args()
    checks = [*detection.CHECKS, *environments.CHECKS, *doctor.CHECKS, *gpu_packages.CHECKS, *awkward_text.CHECKS]
    checks += real_tensorflow.CHECKS if args.full else []
    checks = [check for check in checks if any(text in check.__name__ for text in args.k or [""])]
    if not checks:
        parser.error("-k matches no check")

    # So that Wine is stopped on these too.
    for each in signal.SIGTERM, signal.SIGHUP:
        signal.signal(each, signal.default_int_handler)
    debian.install_missing()
    args.work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(args.work / "lock", timeout=0), Computer(args.work.resolve()).running() as computer:
            prepare(computer)
            situations.clear(computer)
            with serve(small_packages.wheels(computer)) as index:
                computer.variables |= {"PIP_INDEX_URL": index.url, "STANDIN_DRIVER": "536.23"}
                failed = sum(not passes(check, computer) for check in checks)
    except Timeout:
        parser.error(f"another run is using {args.work}")
    print(f"{len(checks) - failed} passed, {failed} failed")
    return int(failed > 0)


def passes(check, computer):
    start, passed = time.monotonic(), True
    try:
        check(computer)
    except Exception:
        traceback.print_exc(file=sys.stdout)
        passed = False
    title = check.__name__.replace("_", " ")
    print(f"{'ok    ' if passed else 'FAILED'} {title} ({time.monotonic() - start:.0f} s)", flush=True)
    return passed


if __name__ == "__main__":
    sys.exit(main())

"""Measures the GPU code in releases, and writes their rows in the catalogue.

measure torch==2.8.0
measure --platform win-64 tensorflow==2.10.1
measure --conda "libtorch=2.10.0=cuda129*"
measure downloads/cupy_cuda12x-13.6.0-cp311-cp311-manylinux2014_x86_64.whl
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import releases
import rows
from conda import CondaError
from conda.base.context import context

from conda_gpu.catalogue import measured
from conda_gpu.conda_api import settings
from conda_gpu.errors import Cause, Refusal
from conda_gpu.model import PLATFORMS, Package
from conda_gpu.scanner import scan
from conda_gpu.wheels import WheelIndex, pip_settings, sha256_of


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    context.__init__()
    try:
        for release in options.releases:
            _measure(release, options)
    except CondaError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("measure", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("releases", nargs="+", metavar="RELEASE", help="a wheel requirement, a conda spec or a file")
    parser.add_argument("--platform", choices=PLATFORMS, help="default: linux-64, or what a wheel file's name says")
    parser.add_argument("--python", help="take the wheel for this Python, such as 3.12")
    parser.add_argument("-i", "--index-url", help="in place of pip's index")
    parser.add_argument("--conda", action="store_true", help="the releases are conda specs")
    parser.add_argument("-c", "--channel", default="conda-forge", help="the only channel read (default: conda-forge)")
    parser.add_argument("--output", type=Path, default=measured.FOLDER, help="default: the catalogue's own folder")
    return parser


def _measure(release: str, options: argparse.Namespace) -> None:
    if release.endswith((".whl", ".conda", ".tar.bz2")):
        path = Path(release)
        package = releases.local_file(path)
        platform = releases.wheel_platform(path.name) or options.platform
        if not platform:
            raise Refusal(Cause.BAD_INPUT, f"The name of {path.name} does not tell its platform: give --platform.")
        _record(package, platform, path, options.output)
        return
    platform = options.platform or "linux-64"
    # Use a temporary cache, so that each download is deleted before the next begins.
    with (
        tempfile.TemporaryDirectory(prefix="conda-gpu-measure-") as cache,
        WheelIndex(pip_settings(options.index_url), settings.session_for, Path(cache)) as index,
    ):
        if options.conda:
            package = releases.conda_package(release, platform, options.channel)
        else:
            package = releases.wheel(index, release, platform, options.python)
        _record(package, platform, index.store.fetch(package), options.output)


def _record(package: Package, platform: str, path: Path, folder: Path) -> None:
    """Scan the file at `path`, write its row in `folder`, and print what was found."""
    libraries = rows.libraries_to_record(scan(path))
    row = measured.Measurement(
        filename=path.name,
        sha256=sha256_of(path),
        size=path.stat().st_size,
        manager=package.manager,
        version=package.version,
        platform=platform,
        date=date.today().isoformat(),
        method="scanner",
        libraries=libraries,
    )
    print(f"{path.name} -> {rows.write(package.name, row, folder)}")
    for library in libraries:
        print(f"  {library.name}: " + "  ".join(f"{count} x {targets}" for targets, count in library.fatbins))
    if not libraries:
        print("  no GPU code")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

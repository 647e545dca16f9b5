"""Installs a lock: download everything, then link, wire and check."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from conda.models.match_spec import MatchSpec

from .. import lockfile
from ..catalogue.ranges import series
from ..conda_api import installer, progress
from ..model import Lock
from ..wheels import WheelIndex, download, is_cached, sha256_of
from .checking import Verdict, check
from .layout import Layout
from .pip import install_wheels
from .site import Site
from .wiring import wire


@dataclass(frozen=True)
class Fetched:
    """A lock whose files are all in the caches, and which has a hash for each."""

    lock: Lock
    wheels: Mapping[str, Path]


def download_size(lock: Lock, index: WheelIndex) -> int:
    """In bytes, of what is not in the caches, as far as the channels and the index state sizes."""
    missing = (p for p in lock.packages if not (installer.cached(p) if p.manager == "conda" else is_cached(index, p)))
    return sum(package.size or 0 for package in missing)


def fetch(lock: Lock, index: WheelIndex) -> Fetched:
    conda = installer.fetch(lock.managed_by("conda"))
    wheels = lock.managed_by("pip")
    with progress.download_bar("wheels", [p for p in wheels if not is_cached(index, p)]) as advance:
        files = download(index, wheels, advance)
    hashed = [replace(package, sha256=package.sha256 or sha256_of(files[package.name])) for package in wheels]
    return Fetched(replace(lock, packages=(*conda, *hashed)), files)


def build(site: Site, fetched: Fetched, *, self_test: bool) -> Verdict:
    """A new environment that fails its self-test is kept to be looked into. A replacement that fails is not."""
    lock, replacing = fetched.lock, site.occupied
    layout = Layout(site.prefix, lock)
    with site.rebuilding():
        installer.link(site.prefix, lock.managed_by("conda"), _history(lock))
        with progress.working(f"Installing {len(fetched.wheels)} wheels"):
            install_wheels(layout, lock.managed_by("pip"), fetched.wheels)
        wire(layout)
        path = site.prefix / lockfile.LOCK_PATH
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lockfile.dumps(lock), encoding="utf-8", newline="\n")
        verdict = Verdict("skipped")
        if self_test:
            with progress.working("Running the self-test"):
                verdict = check(layout)
        if not (replacing and verdict.status == "failed"):
            site.keep()
    return verdict


def _history(lock: Lock) -> list[str]:
    """What conda should take as requested: the user's specs, Python, and whatever nothing else of conda's needs."""
    packages = {package.name: package for package in lock.managed_by("conda")}
    needed = {name for package in packages.values() for name in package.dependencies}
    specs = {name: name for name in packages if name not in needed} | {"python": f"python={series(lock.python)}"}
    return list((specs | {MatchSpec(s).name: s for s in lock.specs if MatchSpec(s).name in packages}).values())

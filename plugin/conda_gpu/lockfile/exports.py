"""A lock in the forms that plain conda and pip read."""

from __future__ import annotations

from ..model import Lock
from .format import to_yaml, without_secrets
from .record import stored_variables
from .sources import left_to_pip


def exports(lock: Lock) -> dict[str, str]:
    """Return each file's name and text."""
    lock = without_secrets(left_to_pip(lock))
    conda, wheels = (sorted(lock.managed_by(manager), key=lambda p: p.name) for manager in ("conda", "pip"))
    explicit, requirements = f"explicit-{lock.platform}.txt", f"requirements-{lock.platform}.txt"
    lines = [
        f"# conda create -n NAME --file {explicit}",
        f"# and then, in it: python -m pip install --no-deps -r {requirements}",
        *(f"# and last, with pip: {each}" for each in lock.deferred),
        f"# platform: {lock.platform}",
        "@EXPLICIT",
        *(f"{p.url}#{p.sha256 or p.md5}" if p.sha256 or p.md5 else p.url for p in conda),
    ]
    pinned: list[object] = [f"{package.name}=={package.version}={package.build}" for package in conda]
    by_pip = [*(f"{package.name}=={package.version}" for package in wheels), *map(str, lock.deferred)]
    if by_pip:
        pinned.append({"pip": by_pip})
    # The channels have no `nodefaults`: conda 26.7 takes that for a channel to download.
    environment: dict[str, object] = {"channels": list(lock.channels), "dependencies": pinned}
    if variables := stored_variables(lock):
        environment["variables"] = variables
    return {
        explicit: "".join(f"{line}\n" for line in lines),
        requirements: "".join(f"{p.name}=={p.version} --hash=sha256:{p.sha256}\n" for p in wheels),
        f"environment-{lock.platform}.yml": to_yaml(environment),
    }

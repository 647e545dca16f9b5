"""Wheels whose version bears a CUDA label, such as `2.9.0+cu129`, whether or not the catalogue has a row for them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from .cuda import toolkit_code
from .frameworks import Build, Framework, Release

_PLATFORMS = ("linux-64", "win-64", "linux-aarch64")


def cuda_of_label(label: str) -> str | None:
    """Return `12.9` for `cu129`, and None for a label that names no CUDA."""
    found = re.fullmatch(r"cu(\d{1,2})(\d)", label)
    return f"{found[1]}.{found[2]}" if found else None


def inferred_wheel(framework: Framework, release: Release, version: str, platform: str, label: str) -> Build | None:
    """Describe a labelled wheel that has no row. Return None if the framework has no such GPU wheels.

    It is taken to hold the same GPU code as the nearest release with that label on that platform.
    Failing that, it is taken to hold all that its CUDA supports. Either way it is unverified.
    """
    cuda = cuda_of_label(label)
    if cuda is None or not any(row.local for row in framework.wheel_rows):
        return None
    on_platform = _nearest_first(framework, release, (platform,))
    code = next((build.code for build in on_platform if build.local == label), toolkit_code(cuda))
    plain = framework.cpu_build(release, version, "pip")
    cudnn = _likely_cudnn(framework, release, cuda)
    return replace(plain, code=code, cuda=f"{cuda}.*", cudnn=cudnn, verified=False, local=label)


def _likely_cudnn(framework: Framework, release: Release, cuda: str) -> str | None:
    """Return the cuDNN of the nearest release on the same major version of CUDA, or on that very CUDA."""
    major = cuda.partition(".")[0]
    found = None
    for build in _nearest_first(framework, release, _PLATFORMS):
        if found and build.release != found.release:
            break
        if build.cuda == f"{cuda}.*":
            return build.cudnn
        if not found and build.cuda.startswith(f"{major}."):
            found = build
    return found.cudnn if found else None


def _nearest_first(framework: Framework, release: Release, platforms: tuple[str, ...]) -> Iterator[Build]:
    """Yield the catalogue's wheels, starting with those of this release."""
    releases = framework.releases
    start = releases.index(release) if release in releases else 0
    for position in sorted(range(len(releases)), key=lambda position: abs(position - start)):
        for platform in platforms:
            yield from framework.release_wheels(releases[position], platform)

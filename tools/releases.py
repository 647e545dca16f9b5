"""Finds the one file that a maintainer means: on the wheel index, in a conda channel, or on disk."""

from __future__ import annotations

from pathlib import Path

from conda.models.match_spec import MatchSpec
from conda.models.version import VersionOrder
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from conda_gpu.conda_api import settings
from conda_gpu.conda_api.index import ChannelIndex
from conda_gpu.errors import Cause, Refusal
from conda_gpu.model import Package
from conda_gpu.scrubbing import without_credentials
from conda_gpu.wheels import Target, WheelIndex

# A release holds the same GPU code for every Python, so any wheel will do. The most common Pythons come first.
_PYTHONS = ("3.11", "3.12", "3.13", "3.10", "3.9", "3.8", "3.7", "3.6", "3.14", "3.15", "3.5")
# This glibc version is high enough to admit every manylinux tag.
_GLIBC = "2.99"
_WHEEL_PLATFORMS = {"win_amd64": "win-64", "aarch64": "linux-aarch64", "x86_64": "linux-64"}


def wheel(index: WheelIndex, text: str, platform: str, python: str | None = None) -> Package:
    """Return the newest wheel that the requirement and pip's constraints allow."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise Refusal(Cause.BAD_INPUT, f"{text!r} is neither a file nor a wheel requirement.") from None
    name = canonicalize_name(requirement.name)
    constraints = [each for each in index.settings.constraints if canonicalize_name(each.name) == name]
    pythons = [python] if python else _PYTHONS
    targets = [Target(platform, each, _GLIBC) for each in pythons]
    # `==2.13.0` also matches 2.13.0+cpu, which counts as newer. Such a variant is taken only if nothing else fits.
    for version in sorted(requirement.specifier.filter(index.versions(name)), key=lambda each: bool(each.local)):
        if all(constraint.specifier.contains(version, prereleases=True) for constraint in constraints):
            for target in targets:
                for file in index.wheels(name, version, target):
                    return Package(name, str(version), "pip", file.url, file.sha256, file.md5, size=file.size)
    limits = "".join(f" pip is constrained to {constraint}." for constraint in constraints)
    raise Refusal(Cause.NOT_IN_CHANNELS, f"The index has no wheel of {text} for {platform}.{limits}")


def conda_package(text: str, platform: str, channel: str) -> Package:
    """Return the newest build that matches the spec."""
    with settings.targeting(platform, None, None):
        records = ChannelIndex([channel]).matching(MatchSpec(text))
    if not records:
        raise Refusal(Cause.NOT_IN_CHANNELS, f"{settings.channel_name(channel)} has no {text} for {platform}.")
    record = max(records, key=lambda each: (VersionOrder(each.version), each.build_number, each.fn.endswith(".conda")))
    url = without_credentials(record.url)
    return Package(record.name, record.version, "conda", url, record.sha256, record.md5, record.build, record.size)


def local_file(path: Path) -> Package:
    """Describe a wheel or conda package on disk, from its file name alone."""
    url = path.resolve().as_uri()
    try:
        if path.suffix == ".whl":
            name, version, *_ = parse_wheel_filename(path.name)
            return Package(name, str(version), "pip", url)
        if path.name.endswith((".conda", ".tar.bz2")):
            project, release, build = path.name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
            return Package(project, release, "conda", url, build=build)
    except ValueError:
        pass
    raise Refusal(Cause.BAD_INPUT, f"{path.name} is not named like a wheel or a conda package.")


def wheel_platform(filename: str) -> str | None:
    return next((platform for tag, platform in _WHEEL_PLATFORMS.items() if filename.endswith(f"{tag}.whl")), None)

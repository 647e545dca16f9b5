"""Finds the CPU twins that a lock's GPU wheels replace, such as onnxruntime for onnxruntime-gpu."""

from __future__ import annotations

from collections.abc import Iterable

from ..catalogue.gpu_packages import gpu_package
from ..model import Lock, Package
from .names import by_pip_name


def replaced_twins(lock: Lock) -> dict[str, Package]:
    """Return the name of each twin that the lock leaves out, with the wheel that stands in for it."""
    twins = {twin: wheel for wheel in lock.managed_by("pip") for twin in twins_of(wheel.name)}
    if not twins:
        return {}
    present = {*by_pip_name(lock), *(each.name for each in lock.deferred)}
    return {twin: wheel for twin, wheel in twins.items() if twin not in present}


def twins_of(name: str) -> tuple[str, ...]:
    rows = gpu_package(name)
    return rows.replaces if rows else ()


def sharing_files(wheels: Iterable[str], names: set[str]) -> set[str]:
    """Return those of `wheels` that own the same files as one of the packages in `names`."""
    twins = {twin for name in names for twin in twins_of(name)}
    return {wheel for wheel in wheels if wheel in twins or names.intersection(twins_of(wheel))}

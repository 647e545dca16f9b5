"""Compares the cards that a framework lists with those that CUDA shows. Runs on Python 3.5 and up."""

import ctypes
import sys

from outcomes import Fault, Unproven

if False:  # For the type checker only.
    from typing import Any

CUDA_ERROR_NO_DEVICE = 100
ATTRIBUTE_MULTIPROCESSOR_COUNT = 16


def load_driver() -> "ctypes.CDLL | None":
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def explain_missing_cards(listed: int, expected: int, training: "Any") -> None:
    """Raise the error that says why the framework lists fewer cards than the machine has.

    It is no fault that CUDA hides a card, as it does under MIG, or that the framework passes over a small one.
    """
    shortfall = "The framework sees {} of the {} cards".format(listed, expected)
    driver = load_driver()
    if driver is None:
        raise RuntimeError(shortfall)
    sizes = multiprocessor_counts(driver)
    if listed and listed >= len(sizes):
        raise Unproven("CUDA shows only {} of the {}".format(listed, expected))
    if listed and hasattr(training, "fewest_multiprocessors"):
        fewest = training.fewest_multiprocessors(sizes)
        if listed >= len([size for size in sizes if size >= fewest]):
            raise Unproven("the framework passes over a card with under {} multiprocessors".format(fewest))
    raise RuntimeError(shortfall)


def multiprocessor_counts(driver: ctypes.CDLL) -> "list[int]":
    """Ask for the size of each card that CUDA shows to this process."""

    def call(function: str, *arguments: object) -> None:
        status = getattr(driver, function)(*arguments)
        if status == CUDA_ERROR_NO_DEVICE:
            fix = "Look at CUDA_VISIBLE_DEVICES, also in `conda env config vars list`. Under MIG, create an instance."
            raise Fault("hidden-gpu", "CUDA shows no card to the environment's Python.", fix)
        if status:
            name = ctypes.c_char_p(b"an unknown error")
            driver.cuGetErrorName(status, ctypes.byref(name))
            raise RuntimeError("failed call to {}: {} ({})".format(function, (name.value or b"").decode(), status))

    call("cuInit", 0)
    count, device, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    call("cuDeviceGetCount", ctypes.byref(count))
    sizes = []
    for index in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetAttribute", ctypes.byref(size), ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
        sizes.append(size.value)
    return sizes

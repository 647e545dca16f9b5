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
    size = ctypes.c_int()
    sizes = []
    for device in devices(driver):
        call(driver, "cuDeviceGetAttribute", ctypes.byref(size), ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
        sizes.append(size.value)
    return sizes


def card_names() -> "list[str]":
    """Ask for the name of each card that CUDA shows to this process."""
    driver = load_driver()
    if driver is None:
        raise RuntimeError("The environment's Python cannot load NVIDIA's driver")
    name = ctypes.create_string_buffer(256)
    names = []
    for device in devices(driver):
        call(driver, "cuDeviceGetName", name, len(name), device)
        names.append(name.value.decode(errors="replace"))
    return names


def devices(driver: ctypes.CDLL) -> "list[int]":
    call(driver, "cuInit", 0)
    count, device = ctypes.c_int(), ctypes.c_int()
    call(driver, "cuDeviceGetCount", ctypes.byref(count))
    handles = []
    for index in range(count.value):
        call(driver, "cuDeviceGet", ctypes.byref(device), index)
        handles.append(device.value)
    return handles


def call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    status = getattr(driver, function)(*arguments)
    if status == CUDA_ERROR_NO_DEVICE:
        fix = "Look at CUDA_VISIBLE_DEVICES, also in `conda env config vars list`. Under MIG, create an instance."
        raise Fault("hidden-gpu", "CUDA shows no card to the environment's Python.", fix)
    if status:
        name = ctypes.c_char_p(b"an unknown error")
        driver.cuGetErrorName(status, ctypes.byref(name))
        raise RuntimeError("failed call to {}: {} ({})".format(function, (name.value or b"").decode(), status))

"""What the checks share: files that are there for a while, and the command lines that they all need."""

import shutil
from contextlib import contextmanager

from . import small_packages

DL = r"C:\conda\envs\dl"
#: conda without the activation of base, which costs seconds.
CONDA = r"C:\conda\Scripts\conda.exe"
#: Prints what the small TensorFlow has loaded. A Python goes before it.
REPORT = '-c "import tensorflow; tensorflow.report()"'
CHANNELS = f"--override-channels -c {small_packages.FORGE} -c {small_packages.BARE}"
SYSTEM32 = r"C:\windows\system32"
NVSMI = r"C:\Program Files\NVIDIA Corporation\NVSMI"


@contextmanager
def copies(computer, folder, files):
    """Puts `files` in a folder of drive C."""
    folder = computer.path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    placed = [shutil.copyfile(file, folder / file.name) for file in files]
    try:
        yield
    finally:
        for file in placed:
            file.unlink()


@contextmanager
def hidden(files):
    """Takes away those of `files` that are there."""
    moved = {file: file.rename(file.with_suffix(".hidden")) for file in files if file.exists()}
    try:
        yield
    finally:
        for file, place in moved.items():
            place.rename(file)


def driver(computer, folder=SYSTEM32, names=("nvml.dll", "nvcuda.dll")):
    return copies(computer, folder, [computer.work / "driver" / name for name in names])


def clear(computer):
    """Removes the environments and DLLs that an earlier run left, even one that was killed."""
    for folder in r"C:\conda\envs", r"C:\places", NVSMI:
        shutil.rmtree(computer.path(folder), ignore_errors=True)
    # Without this, later runs would download and unpack nothing of ours.
    for name in "cud*", "tensorflow*", "cache", "conda-gpu":
        for path in computer.path(r"C:\conda\pkgs").glob(name):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for file in [*small_packages.dlls(computer).iterdir(), *(computer.work / "driver").iterdir()]:
        (computer.system32 / file.name).unlink(missing_ok=True)


def assert_own_dlls(result, prefix, names=(*small_packages.OPENED, "zlibwapi.dll")):
    """That the result of REPORT shows every DLL loaded from the environment, and the CUDA cache made large."""
    report = result.json()
    origins = {name: report["dlls"][name] for name in names}
    strays = {
        name: path for name, path in origins.items() if not (path or "").lower().startswith(f"{prefix.lower()}\\")
    }
    assert not strays, f"`{result.command}` did not load these from {prefix}: {strays}"
    assert int(report["cache"] or 0) >= 2**31, report
    return report

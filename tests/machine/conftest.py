import os
import sys

import pytest

from conda_gpu.machine import choose_machines, pci
from support import standin


@pytest.fixture(autouse=True)
def plain_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CUDA_", "CONDA_OVERRIDE_", "STANDIN_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def standin_folder(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the stand-in driver is loaded through LD_LIBRARY_PATH")
    return standin.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def use_driver(standin_folder, monkeypatch, tmp_path):
    """Puts child processes over the stand-in driver, and out of reach of a real nvidia-smi."""

    def use(folder=standin_folder, **settings):
        for name, value in standin.variables(folder, **settings).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.setattr(pci, "SYSFS", tmp_path / "sysfs")

    return use


@pytest.fixture
def choose():
    """The one machine that these options, and perhaps one file's text, describe."""

    def one(text=None, *, gpus=(), driver=None, platform=None, glibc=None, need_gpu=True):
        files = [] if text is None else [("saved.txt", text)]
        (machine,) = choose_machines(
            files=files, gpus=gpus, driver=driver, platform=platform, glibc=glibc, need_gpu=need_gpu
        )
        return machine

    return one

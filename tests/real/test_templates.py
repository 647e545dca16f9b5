"""The templates on conda-forge and the wheel index, with a real Jupyter and a real R over the stand-in driver."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conda_gpu.projects import templates
from support import standin

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="uses the Linux stand-in driver")]

FORGE = ("--override-channels", "-c", "conda-forge")
GTX_1080_TI = ("NVIDIA GeForce GTX 1080 Ti", "6.1", 11264)
CELL = """
import json, sys, tensorflow as tf
print(json.dumps([sys.prefix, [card.name for card in tf.config.experimental.list_physical_devices("GPU")]]))
"""


def create(*arguments, **variables):
    command = [sys.executable, "-m", "conda", "gpu-create", *map(str, arguments), "--json", "--no-check", *FORGE]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return json.loads(done.stdout)


@pytest.fixture
def desktop(driver, tmp_path):
    """The variables of a program that was started from a menu: no conda on PATH, and nothing activated."""
    (tmp_path / "home").mkdir()
    card = standin.variables(driver, gpus=[GTX_1080_TI], driver="580.95.05", cuda="13.0")
    # Were R not wired, reticulate would download a Python.
    return card | {"HOME": str(tmp_path / "home"), "PATH": os.defpath, "RETICULATE_USE_MANAGED_VENV": "no"}


def run(*command, variables):
    done = subprocess.run(list(map(str, command)), cwd="/", env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("card", ["RTX 3060", "GTX 1080 Ti"])
@pytest.mark.parametrize("template", templates.names())
def test_plans(template, card, prefix):
    options = ("--template", template, "--gpu", card, "-p", prefix, "--dry-run")
    plan = create(*options)
    if (template, card) == ("tf1-keras", "RTX 3060"):
        assert plan["cause"] == "card-too-new", plan
        plan = create(*next(each["specs"] for each in plan["alternatives"] if each["specs"]), *options)
    assert plan["success"], plan
    assert [stack["kernels"] for stack in plan["frameworks"]] == ["native"]


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("jupyter") / "env"
    run(sys.executable, "-m", "conda", "create", "-qy", "-p", prefix, *FORGE, "nbclient", variables=os.environ)
    yield prefix / "bin/jupyter"
    shutil.rmtree(prefix)


@pytest.mark.parametrize(
    "request_",
    [["--template", "tensorflow-jupyter"], ["--template", "tf1-keras"], ["tensorflow=1.15", "python=3.6"]],
    ids=["tensorflow-jupyter", "tf1-keras", "python-3.6"],
)
def test_a_notebook_in_another_jupyter_lists_the_card(request_, jupyter, desktop, prefix, tmp_path):
    card = {name: value for name, value in desktop.items() if name not in ("HOME", "PATH")}
    plan = create(
        *request_, "-p", prefix, "--kernel", **card, JUPYTER_DATA_DIR=f"{desktop['HOME']}/.local/share/jupyter"
    )
    assert plan["success"], plan

    cell = {"cell_type": "code", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}
    metadata = {"kernelspec": {key: plan["kernel"][key] for key in ("name", "display_name")}}
    notebook = tmp_path / "cards.ipynb"
    notebook.write_text(json.dumps({"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}))
    run(jupyter, "execute", "--inplace", notebook, variables=desktop)
    outputs = json.loads(notebook.read_text())["cells"][0]["outputs"]
    printed = "".join(line for each in outputs if each.get("name") == "stdout" for line in each["text"])
    assert json.loads(printed) == [str(prefix), ["/physical_device:GPU:0"]]


def test_r_trains_a_keras_model_and_lists_the_card(desktop, prefix):
    plan = create("--template", "r-keras", "-p", prefix, "--gpu", GTX_1080_TI[0], "--driver", "580.95.05")
    assert plan["success"], plan
    script, home = Path(__file__).with_name("train.R"), prefix / "lib/R"
    Path(desktop["HOME"], ".Renviron").write_text("RETICULATE_PYTHON=/usr/bin/python3\n")
    for command, variables in (
        ([prefix / "bin/Rscript", script], {}),
        ([Path(sys.prefix, "bin/conda"), "run", "-p", prefix, "Rscript", script], {}),
        # RStudio loads R's library into a program of its own, past the `R` script.
        ([home / "bin/exec/R", "--no-echo", "--no-save", "-f", script], {"R_HOME": str(home)}),
    ):
        report = json.loads(run(*command, variables=desktop | variables).strip().splitlines()[-1])
        assert (report["prefix"], report["cards"], report["same"]) == (str(prefix), 1, True)
        assert report["loaded"]
        assert all(path.startswith(str(prefix)) for path in report["loaded"])
        assert report["loss"][-1] < report["loss"][0] / 10

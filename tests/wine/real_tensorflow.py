"""The full form's checks: the real TensorFlow 2.10, from conda-forge and the wheel index."""

import shutil

from .computer import ANACONDA_PROMPT
from .preparation import registries
from .situations import driver

PREFIX = r"C:\conda\envs\real"
LIST = (
    '-c "import tensorflow as tf; c = tf.config; '
    "print(tf.__version__, [c.experimental.get_device_details(d) for d in c.list_physical_devices('GPU')])\""
)


def the_real_tensorflow_installs_and_trains_on_the_cpu(computer):
    command = 'call conda gpu-create -y -q -n real --gpu "RTX 3060" --override-channels -c conda-forge'
    _, created = computer.cmd(ANACONDA_PROMPT, command, variables=registries(computer), time_limit=3600)
    print(created.ok().text)
    assert "passed training and reloading a model on the CPU" in created.text


def it_lists_the_card_with_and_without_activation(computer):
    try:
        with driver(computer):
            bare, _, _, active, _, _, unwired = computer.cmd(
                rf"{PREFIX}\python.exe {LIST}",
                ANACONDA_PROMPT,
                "call conda activate real",
                f"python {LIST}",
                "call conda deactivate",
                "set CONDA_GPU_NO_STARTUP=1",
                rf"{PREFIX}\python.exe {LIST}",
                time_limit=1800,
            )
    finally:
        shutil.rmtree(computer.path(PREFIX), ignore_errors=True)
    for title, result in ("not activated", bare), ("activated", active), ("neither activated nor wired", unwired):
        listed = result.ok().raw.decode().strip()
        print(f"{title}: {listed}")
        assert listed.startswith("2.10.") and ("RTX 3060" in listed) == (result is not unwired), result.text


CHECKS = [the_real_tensorflow_installs_and_trains_on_the_cpu, it_lists_the_card_with_and_without_activation]

import os
from dataclasses import replace
from unittest.mock import patch

import pytest
from conda.base.context import context, reset_context

from conda_gpu.conda_api import settings
from conda_gpu.errors import Refusal
from conda_gpu.machine import choose_machines
from conda_gpu.sources import CondaChannels
from conda_gpu.wheels import WheelIndex, pip_settings
from conda_gpu.workflows import planning
from support.real_conda import Conda
from support.workflows import inputs


class Planner:
    """The planner in this process, on real conda."""

    def __init__(self):
        #: The specs of each run of conda's solver in the last plan.
        self.solves = []

    def __call__(self, specs="", gpu="RTX 3060", driver=None, platform="linux-64", glibc=None, **options):
        gpus = [gpu] if isinstance(gpu, str) else gpu
        machines = options.pop("machines", None) or choose_machines(
            files=[], gpus=gpus, driver=driver, platform=platform, glibc=glibc
        )
        specs = specs.split() if isinstance(specs, str) else specs
        request = inputs(specs, options.pop("pip", ()), cpu=options.pop("cpu", False))
        self.solves.clear()
        chosen = replace(pip_settings(options.pop("index", None)), **options.pop("settings", {}))
        solve = CondaChannels.solve

        def counted(channels, specs, *arguments, **keywords):
            self.solves.append(" ".join(map(str, specs)))
            return solve(channels, specs, *arguments, **keywords)

        with (
            WheelIndex(chosen, settings.session_for, settings.cache_dir()) as index,
            patch.object(CondaChannels, "solve", counted),
        ):
            return planning.Planner(index, **options).plan(request, machines)

    def refusal(self, *arguments, **options):
        with pytest.raises(Refusal) as caught:
            self(*arguments, **options)
        return caught.value


@pytest.fixture(scope="module")
def planners_channel(channel_url):
    return channel_url


@pytest.fixture(scope="module")
def planner(planners_channel, index, tmp_path_factory):
    saved = dict(os.environ)
    variables = Conda(tmp_path_factory.mktemp("home"), planners_channel, index.url).variables
    os.environ.clear()
    os.environ.update(variables)
    reset_context()
    assert context.channels == (planners_channel,)
    yield Planner()
    os.environ.clear()
    os.environ.update(saved)
    reset_context()

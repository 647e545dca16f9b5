"""What a test needs in order to call a workflow directly."""

from conda_gpu.model import Request
from conda_gpu.projects.inputs import Inputs
from conda_gpu.solver.request import entries_of
from conda_gpu.workflows.machines import MachineOptions
from conda_gpu.workflows.options import Options


class Silent:
    """A console for planning, which shows nothing."""

    def progress(self, line):
        pass

    def notice(self, line):
        pass


def options(**changes):
    return Options(Silent(), MachineOptions(), **changes)


def inputs(specs=(), pip=(), **changes):
    return Inputs(Request(entries_of(specs, pip), **changes))

"""A small world in memory, for tests of the solver."""

from conda_gpu.catalogue import cuda
from conda_gpu.catalogue.code import Code
from conda_gpu.catalogue.drivers import cuda_for_driver
from conda_gpu.facts.packages import row_facts
from conda_gpu.model import Capability, Driver, Gpu, GpuFacts, Libraries, Machine
from conda_gpu.solver.problem import Problem
from conda_gpu.solver.protocols import Sources
from conda_gpu.solver.request import parse
from conda_gpu.solver.search import solve
from support import memory
from support.workflows import inputs


class World:
    """TensorFlow 2.14 on CUDA 11 and 2.20 on CUDA 12, and whatever wheels a test adds."""

    def __init__(self):
        self.channels, self.wheels, self.facts = memory.Channels(), memory.Wheels(), {}
        for name, version in (("python", "3.11.9"), ("pip", "25.0"), ("cudatoolkit", "11.8.0")):
            self.channels.add(name, version)
        self.channels.add("h5py", "3.10", ["python"])
        family = cuda.family("12.6")
        for version in ("12.6", "12.9"):
            self.channels.add("cuda-version", version)
        for name in (*family.packages, family.ptxas, family.nccl):
            self.channels.add(name, "12.0")
        self.channels.add("cudnn", "8.9.7.29", ["cudatoolkit 11.*"])
        self.channels.add("cudnn", "9.10.2.21", ["cuda-version 12.*"])
        for name, version in (("keras", "2.14.0"), ("keras", "3.12.0"), ("nvidia-cuda-nvcc-cu11", "11.8.89")):
            self.wheels.add(name, version)
        for version in ("2.14.0", "2.20.0"):
            self.wheels.add("tensorflow", version)

    def add(self, name, version, sass="", needs_cuda=None):
        """Add a wheel that no catalogue knows, with the facts that reading it would give."""
        self.wheels.add(name, version)
        code = (Code.parse(sass),) if sass else ()
        self.facts[name, version] = GpuFacts(f"{name} {version}", "binary", code, needs=Libraries(needs_cuda))

    def solve(self, specs=(), pip=(), card="8.6", driver="580.95.05", **options):
        driver = Driver(driver, cuda_for_driver(driver, windows=False))
        machine = Machine("linux-64", driver, (Gpu("Card", Capability.parse(card)),), "2.28")
        sources = Sources(
            self.channels,
            self.wheels,
            lambda package: self.facts.get((package.name, package.version)) or row_facts(package),
        )
        return solve(Problem(parse(inputs(specs, pip).request), (machine,), sources, **options))


def versions(outcome):
    return {package.name: package.version for package in outcome.solution.packages}

"""The input that every check receives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from conda.base.context import context

from ..catalogue.ranges import series
from ..environment.layout import Layout
from ..errors import Cause, Refusal, as_typed
from ..model import Finding, Lock, Machine, RequestEntry, Severity
from .installed_frameworks import InstalledFramework
from .installed_packages import Examined, examine_packages
from .subject import Subject
from .visible_packages import VisiblePackages

#: A check yields the facts for its line of the checklist as text, and its findings.
Results = Iterator[str | Finding]


@dataclass(frozen=True)
class PackageFinding(Finding):
    """A finding that may name the packages at fault."""

    #: `--fix` installs these again, at any version.
    culprits: tuple[str, ...] = ()


@dataclass(frozen=True)
class FixableFinding(PackageFinding):
    """A finding that `--fix` can repair by changing the environment."""

    #: What `--fix` must ask for, such as the GPU build of a package.
    wanted: RequestEntry | None = None


@dataclass(frozen=True)
class Exam:
    """An environment, what it has installed, and the machine that it is checked against."""

    subject: Subject
    inventory: VisiblePackages
    frameworks: Sequence[InstalledFramework]
    machine: Machine
    #: The reason why the driver could not be read, if it could not.
    driver_failure: Refusal | None
    #: The lock that the last gpu-create or gpu-install wrote.
    lock: Lock | None
    #: Its lock lists what is installed now.
    layout: Layout

    @cached_property
    def packages(self) -> list[Examined]:
        """Return the packages, other than the frameworks, that use the GPU or have a build that does."""
        return examine_packages(self.inventory, self.layout, self.machine)

    @property
    def whole_packages(self) -> list[Examined]:
        """Return those of `packages` whose files are their own and can be read."""
        return [each for each in self.packages if each.facts and not (each.is_overwritten or each.damage)]

    @property
    def for_cpu(self) -> bool:
        """Tell whether the environment was made with --cpu and still has no GPU build."""
        if not self.lock or self.gpu_frameworks:
            return False
        return not any(machine.gpus for machine in self.lock.machines)

    @property
    def gpu_frameworks(self) -> list[InstalledFramework]:
        return [installed for installed in self.frameworks if installed.is_gpu_build]

    @property
    def changeable(self) -> bool:
        """Tell whether conda-gpu may change the environment. It changes neither a venv nor base."""
        return self.subject.is_conda and self.subject.prefix.resolve() != Path(context.root_prefix).resolve()

    @property
    def fix_advice(self) -> str:
        return f"Run `conda gpu-doctor {self.subject.option} --fix`."

    def pip_command(self, *arguments: str) -> str:
        return as_typed([str(self.subject.python), "-m", "pip", *arguments])

    def fixable(
        self, cause: Cause, severity: Severity, message: str, pip: Sequence[str] = (), culprit: str | None = None
    ) -> Finding:
        """Return a finding that a change of packages repairs, with the command that suits this environment.

        The command is `--fix` where conda-gpu may change the environment. Elsewhere it is pip with the arguments
        in `pip`, or without those, a command that makes a new environment.
        """
        if self.changeable:
            return FixableFinding(cause, severity, message, self.fix_advice, (culprit,) if culprit else ())
        if pip:
            return Finding(cause, severity, message, f"Run `{self.pip_command(*pip)}`.")
        if cause in (Cause.MISSING_LIBRARY, Cause.WRONG_LIBRARY):
            # Only the libraries are at fault, so the frameworks can keep their releases.
            specs = [f"{each.framework.name}={series(each.build.version)}" for each in self.frameworks]
        else:
            specs = [each.framework.name for each in self.frameworks]
        command = as_typed(["conda", "gpu-create", "-n", "dl", *specs])
        return Finding(cause, severity, message, f"Make an environment that fits: `{command}`.")

"""The input that every check receives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from conda.base.context import context

from ..catalogue.ranges import series
from ..errors import Cause, Refusal, as_typed
from ..model import Finding, Lock, Machine, Severity
from .installed_frameworks import InstalledFramework
from .subject import Subject
from .visible_packages import VisiblePackages

#: A check yields the facts for its line of the checklist as text, and its findings.
Results = Iterator[str | Finding]


@dataclass(frozen=True)
class FixableFinding(Finding):
    """A finding that `--fix` can repair by changing the environment."""

    #: The package whose version must be free to change.
    culprit: str | None = None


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

    def fixable(
        self, cause: Cause, severity: Severity, message: str, pip: Sequence[str] = (), culprit: str | None = None
    ) -> Finding:
        """Return a finding that a change of packages repairs, with the command that suits this environment.

        The command is `--fix` where conda-gpu may change the environment. Elsewhere it is pip with the arguments
        in `pip`, or without those, a command that makes a new environment.
        """
        if self.changeable:
            fix = f"Run `conda gpu-doctor {self.subject.option} --fix`."
            return FixableFinding(cause, severity, message, fix, culprit)
        if pip:
            command = as_typed([str(self.subject.python), "-m", "pip", *pip])
            return Finding(cause, severity, message, f"Run `{command}`.")
        if cause in (Cause.MISSING_LIBRARY, Cause.WRONG_LIBRARY):
            # Only the libraries are at fault, so the frameworks can keep their releases.
            specs = [f"{each.framework.name}={series(each.build.version)}" for each in self.frameworks]
        else:
            specs = [each.framework.name for each in self.frameworks]
        command = as_typed(["conda", "gpu-create", "-n", "dl", *specs])
        return Finding(cause, severity, message, f"Make an environment that fits: `{command}`.")

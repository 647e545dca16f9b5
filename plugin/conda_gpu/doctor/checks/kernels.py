"""Check the Jupyter kernels that belong to this environment, or seem to."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from ...environment.kernels import PACKAGE, data_folders, read_kernelspec
from ...errors import Cause, as_typed
from ...model import Finding
from ..exam import Exam, Results


def check_kernels(exam: Exam) -> Results:
    for folder in data_folders(exam.subject.prefix):
        for file in sorted(folder.glob("kernels/*/kernel.json")):
            spec = read_kernelspec(file.parent)
            # Jupyter skips a kernel that it cannot read.
            with suppress(LookupError, TypeError):
                program = Path(spec["argv"][0])
                if program.name.lower().startswith("python"):
                    yield from _check_kernel(exam, file, program, str(spec.get("display_name", "")))


def _check_kernel(exam: Exam, file: Path, program: Path, title: str) -> Results:
    """Check the kernel whose kernel.json is `file`. It starts `program`, and Jupyter shows it as `title`."""
    subject = exam.subject
    name = file.parent.name
    # A program with no path means the Python of the Jupyter that starts the kernel.
    if subject.contains(program if program.is_absolute() else file):
        yield f"{name} starts this Python"
        if not exam.inventory.version(PACKAGE):
            message = f"The kernel in {file.parent} cannot start, because the environment has no {PACKAGE}."
            install = f"conda gpu-install {subject.option} --kernel" if exam.changeable else f"pip install {PACKAGE}"
            yield Finding(Cause.WRONG_KERNEL, "warning", message, f"Run `{install}`.")
    elif _is_named_after(subject.prefix.name, name, title) or (program.is_absolute() and _is_default(exam, file)):
        yield f"{name} starts another Python"
        started = program if program.is_absolute() else "the Python of whichever Jupyter runs it"
        message = f"The kernel in {file.parent} starts {started} instead of this environment's Python."
        register = as_typed([str(subject.python), "-m", "ipykernel", "install", "--user", "--name", name])
        yield Finding(Cause.WRONG_KERNEL, "warning", message, f"Run `{register}`.")


def _is_named_after(environment: str, name: str, title: str) -> bool:
    """Tell whether a kernel has the environment's name, or a title like "Python (dl)" or "Python [conda env:dl]"."""
    return name == environment.lower() or bool(re.search(rf"(^|[(\[:] ?){re.escape(environment)}($|[)\]])", title))


def _is_default(exam: Exam, file: Path) -> bool:
    """Tell whether this is the default kernel of the environment's own Jupyter.

    The default is named python3. A kernel of that name in the user's home folder replaces the environment's.
    """
    replaces_own = file.is_relative_to(Path.home()) and bool(exam.inventory.version("jupyter-core"))
    return file.parent.name == "python3" and (exam.subject.contains(file) or replaces_own)

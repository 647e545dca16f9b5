"""Check that XLA, the compiler in TensorFlow and JAX, finds the two parts of CUDA that it needs."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from ...catalogue.frameworks import applies
from ...errors import Cause
from ...model import Finding, Severity
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..subject import PythonView
from ..wording import join_names

SYSTEM_TOOLKIT = "/usr/local/cuda"


def check_xla_tools(exam: Exam, installed: InstalledFramework) -> Results:
    """Report a missing libdevice or ptxas."""
    build = installed.build
    needs_ptxas = build.facts.needs_ptxas
    if not needs_ptxas and not applies(build.framework.needs_libdevice, build.version):
        return
    view = exam.subject.view
    roots = _toolkit_roots(view, installed)
    search_path = os.pathsep.join([view.variables.get("PATH", ""), *(str(root / "bin") for root in roots)])
    missing = []
    if not any((root / "nvvm/libdevice/libdevice.10.bc").is_file() for root in roots):
        missing.append("libdevice")
    if needs_ptxas and not shutil.which("ptxas", path=search_path):
        missing.append("ptxas")
    if not missing:
        return
    severity: Severity = "error" if needs_ptxas else "warning"
    outcome = "fails to train" if needs_ptxas else "fails in operations such as tf.math.mod"
    message = f"The XLA compiler finds no {join_names(missing)}. {build} lists the card, but {outcome}."
    if "libdevice" in missing and view.toolkit and _root_in_xla_flags(view):
        yield Finding(Cause.MISSING_LIBRARY, severity, message, "Take --xla_gpu_cuda_data_dir out of XLA_FLAGS.")
    else:
        yield exam.fixable(Cause.MISSING_LIBRARY, severity, message)


def _toolkit_roots(view: PythonView, installed: InstalledFramework) -> list[Path]:
    """Return the folders in which XLA looks for a CUDA toolkit."""
    roots = []
    configured = _root_in_xla_flags(view) or view.toolkit
    if configured:
        roots.append(configured)
    if applies(installed.framework.has_extra, installed.build.version) or installed.framework.finds_runtime:
        roots += installed.layout.site_packages.glob("nvidia/*")
        roots += [Path(view.variables[name]) for name in ("CUDA_HOME", "CUDA_ROOT") if name in view.variables]
    if installed.build.manager == "conda":
        roots.append(installed.layout.prefix)
    return [*roots, Path(f"{SYSTEM_TOOLKIT}-{installed.built_with}"), Path(SYSTEM_TOOLKIT)]


def _root_in_xla_flags(view: PythonView) -> Path | None:
    flag = re.search(r"""xla_gpu_cuda_data_dir=("[^"]*"|'[^']*'|\S+)""", view.variables.get("XLA_FLAGS", ""))
    return Path(flag[1].strip("\"'")) if flag else None

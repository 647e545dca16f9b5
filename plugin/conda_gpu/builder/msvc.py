"""Find Microsoft's C++ compiler, which conda cannot install."""

from __future__ import annotations

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from ..catalogue.ranges import contains
from ..errors import Alternative, Cause, Refusal

HOW_TO_GET = (
    "Install them with `winget install Microsoft.VisualStudio.2022.BuildTools --override "
    '"--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended"`.'
)
_TIME_LIMIT = 120


def find(needed_by: str, cuda: str | None) -> Path:
    """Return the script that sets up the newest Build Tools that this CUDA's nvcc accepts, or refuse."""
    # Visual Studio 2019 is version 16, and 2022 is 17. nvcc accepts 18 from CUDA 13.2 on.
    versions = "[16,18)" if cuda and contains("<13.2", cuda) else "[16,)"
    vswhere = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer/vswhere.exe")
    arguments = ["-products", "*", "-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"]
    arguments += ["-version", versions, "-latest", "-format", "json", "-utf8"]
    with suppress(OSError, ValueError, LookupError, subprocess.TimeoutExpired):
        done = subprocess.run([vswhere, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT)
        script = Path(json.loads(done.stdout)[0]["installationPath"], "VC/Auxiliary/Build/vcvars64.bat")
        if script.is_file():
            return script
    message = f"{needed_by} must be compiled, and this computer lacks Microsoft's C++ Build Tools 2019 or 2022."
    raise Refusal(Cause.MISSING_COMPILER, message, [Alternative(HOW_TO_GET)])

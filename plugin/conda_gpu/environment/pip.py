"""Installs downloaded wheels with the environment's own pip, since ours may not support its Python."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import Cause, Refusal
from ..model import Package
from .layout import Layout

_OPTIONS = (
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--require-hashes",
    "--no-cache-dir",
    "--ignore-installed",
)


def install_wheels(layout: Layout, packages: Sequence[Package], files: Mapping[str, Path]) -> None:
    # A source package is built with a setuptools that may itself be among the wheels.
    for is_wheel in (True, False):
        if batch := [package for package in packages if (files[package.name].suffix == ".whl") is is_wheel]:
            # By name and not by path, or `pip freeze` would list each package as a file in our cache.
            lines = [f"--find-links {files[package.name].parent.as_uri()}" for package in batch]
            lines += [f"{package.name}=={package.version} --hash=sha256:{package.sha256}" for package in batch]
            _install(layout, lines)


def _install(layout: Layout, lines: list[str]) -> None:
    # The user's settings were applied in the plan. Here `user`, `target` or a constraint could only do harm.
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("PIP_")}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if layout.windows:
        variables["PATH"] = os.pathsep.join([str(layout.conda_libraries), variables.get("PATH", "")])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wheels.txt").write_text("\n".join(lines), encoding="ascii")
        command = [str(layout.python), "-I", "-m", "pip", "install", "--quiet", *_OPTIONS, "-r", "wheels.txt"]
        done = subprocess.run(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = "\n".join((done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-12:])
        raise Refusal(Cause.INSTALL_FAILED, f"pip could not install the wheels.\n{said}")

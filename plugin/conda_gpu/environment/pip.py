"""Installs and removes wheels. Any pip that is needed is the environment's, as ours may not run on its Python."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import Cause, Refusal
from ..model import Package
from ..wheels import Unpacked
from .changing.journal import Journal
from .layout import Layout
from .linking import staging_wheels, unlink_wheels

_OPTIONS = (
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--require-hashes",
    "--no-cache-dir",
    "--ignore-installed",
)
# A pip that outlived a killed conda would go on writing into the prefix after the change was undone.
# On Windows, a process cannot tell this way that its parent has ended.
_PIP_UNTIL_ORPHANED = """
import os, runpy, threading, time
def watch():
    while os.getppid() == {parent}:
        time.sleep(0.05)
    os._exit(1)
threading.Thread(target=watch, daemon=True).start()
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


@contextmanager
def preparing_wheels(
    journal: Journal, layout: Layout, packages: Sequence[Package], files: Mapping[str, Unpacked | Path]
) -> Iterator[Callable[[], None]]:
    """Start to copy the unpacked wheels. Yield a function that installs them, and has pip build the source packages."""
    wheels = []
    lines = []
    for package in packages:
        file = files[package.name]
        if isinstance(file, Unpacked):
            wheels.append((package, file))
        else:
            # By name and not by path, or `pip freeze` would list the package as a file in our cache.
            lines += [f"--find-links {file.parent.as_uri()}"]
            lines += [f"{package.name}=={package.version} --hash=sha256:{package.sha256}"]
    with staging_wheels(journal, layout, wheels) as install_staged:

        def install() -> None:
            install_staged()
            # A source package is built last, with a setuptools that may itself be among the wheels.
            if lines:
                with journal.watching():
                    _pip(layout, "install", _OPTIONS, lines)

        yield install


def uninstall_wheels(journal: Journal, layout: Layout, names: Sequence[str]) -> None:
    eggs = unlink_wheels(journal, names)
    if eggs:
        with journal.watching():
            _pip(layout, "uninstall", ["--yes"], eggs)


def pip_command(layout: Layout) -> list[str]:
    pip = ["-m", "pip"] if layout.windows else ["-c", _PIP_UNTIL_ORPHANED.format(parent=os.getpid())]
    return [str(layout.python), "-I", *pip]


def pip_variables(layout: Layout, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    # The user's settings were applied in the plan. Here `user`, `target` or a constraint could only do harm.
    variables = {name: value for name, value in inherited.items() if not name.upper().startswith("PIP_")}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "CONDA_GPU_UNGUARDED": "1"}
    if layout.windows:
        variables["PATH"] = os.pathsep.join([str(layout.conda_libraries), variables.get("PATH", "")])
    return variables


def _pip(layout: Layout, verb: str, options: Sequence[str], lines: Sequence[str]) -> None:
    variables = pip_variables(layout)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wheels.txt").write_text("\n".join(lines), encoding="ascii")
        command = [*pip_command(layout), verb, "--quiet", *options, "-r", "wheels.txt"]
        done = subprocess.run(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = "\n".join((done.stderr or done.stdout).decode(errors="replace").strip().splitlines()[-12:])
        raise Refusal(Cause.INSTALL_FAILED, f"pip could not {verb} the wheels.\n{said}")

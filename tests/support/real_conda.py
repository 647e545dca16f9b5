"""Real conda, with a configuration, caches and environments of its own."""

from __future__ import annotations

import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import in_process, isolated_conda
from .wheel_index import isolated_environ

#: Variables with these prefixes would lead to this machine's environments, kernels and settings.
FOREIGN = ("CONDA", "_CE_", "MAMBA", "UV_", "JUPYTER", "IPYTHON", "XDG_", "VIRTUAL_ENV", "CUDA_", "STANDIN_", "XLA_")
FOREIGN += ("PYTHONPATH", "PYTHONUSERBASE", "PYTHONDONTWRITEBYTECODE")
CONDA_EXE = str(Path(sys.prefix, "Scripts/conda.exe" if os.name == "nt" else "bin/conda"))
#: conda starts itself twice to activate an environment for a link script, which takes longer than a whole install.
#: The miniature Python's script needs no activation, so this wrapper makes `conda activate` do nothing for it.
CONDA_WRAPPER = f"""#!/bin/sh
if [ "$PKG_NAME" = python ]; then echo 'conda() {{ :; }}'; else exec {shlex.quote(CONDA_EXE)} "$@"; fi
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.startswith(("{", "[")), self
        return json.loads(self.out)

    def __str__(self):
        return f"exit status {self.status}\n{self.out}\n{self.err}"


class Conda:
    """Calling an instance runs a conda command in a new process.

    Keyword arguments in capitals are variables for that command alone. A value of None unsets the variable.
    """

    def __init__(self, home: Path, channel: str, index: str, cache: Path | None = None):
        self.cache = cache or home / "pkgs"
        self.home = home
        self.envs = home / "envs"
        self.channel = channel
        self.envs.mkdir(parents=True, exist_ok=True)
        (home / "base/conda-meta").mkdir(parents=True, exist_ok=True)
        (home / "base/conda-meta/history").touch()
        self.variables = {k: v for k, v in isolated_environ(os.environ).items() if not k.startswith(FOREIGN)} | {
            **dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"], str(home)),
            "CONDA_ROOT_PREFIX": str(home / "base"),
            # For link scripts and `conda run`, which would look for it in that base.
            "CONDA_EXE": _write_wrapper(home / "base/bin/conda") if sys.platform == "linux" else CONDA_EXE,
            "CONDARC": str(home / "condarc"),
            "PIP_INDEX_URL": index,
            # Stops conda from searching for a driver at each plain solve.
            "CONDA_OVERRIDE_CUDA": "",
            "PYTHONWARNINGS": ",".join(f"error::{kind}DeprecationWarning:conda_gpu" for kind in ("", "Pending")),
        }
        self.configure()

    def configure(self, **settings):
        """Write the condarc afresh, with these settings in place of any earlier ones."""
        lists = {"channels": [self.channel], "envs_dirs": [str(self.envs)], "pkgs_dirs": [str(self.cache)]}
        quiet = {"notify_outdated_conda": False, "number_channel_notices": 0, "report_errors": False}
        # Nothing listens there, so a channel that is named by mistake reaches no outside host.
        network = {"remote_max_retries": 0, "channel_alias": "http://127.0.0.1:9"}
        (self.home / "condarc").write_text(json.dumps(lists | quiet | network | settings))

    def command(self, *arguments):
        return [sys.executable, isolated_conda.__file__, *map(str, arguments)]

    def __call__(self, *arguments, stdin="", **variables) -> Result:
        return self.spawn(*arguments, stdin=stdin, **variables)

    def spawn(self, *arguments, stdin="", **variables) -> Result:
        """Run a conda command in a new process."""
        return self.run(self.command(*arguments), stdin=stdin, **variables)

    def _merged(self, variables) -> dict[str, str]:
        return {name: value for name, value in (self.variables | variables).items() if value is not None}

    def run(self, command, stdin="", **variables) -> Result:
        """Run any program with this conda's variables."""
        merged = self._merged(variables)
        done = subprocess.run(
            command, env=merged, cwd=self.home, input=stdin, capture_output=True, encoding="utf-8", errors="replace"
        )
        assert "Traceback" not in done.stderr or command[:2] != self.command(), done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def python(self, name, code, **variables) -> Result:
        """Run an environment's Python as an IDE does: with no activation."""
        return self.run([str(self.envs / name / "bin" / "python"), "-c", code], **variables)

    def create(self, *arguments, name="dl", gpu="RTX 3060", spawn=False, **variables) -> Result:
        """Create an environment that can be run, without the self-test. `spawn` asks for a new process."""
        python = "python={}.{}".format(*sys.version_info)
        run = self.spawn if spawn else self
        return run(
            "gpu-create", python, *arguments, "-n", name, "--gpu", gpu, "--no-check", "-y", "--json", **variables
        )

    def folders(self) -> list[str]:
        return sorted(path.name for path in self.envs.iterdir() if path.is_dir())

    def contents(self, name="dl") -> dict[str, bytes]:
        """Return the first 64 KiB of every file of an environment, by path. Bytecode is left out."""
        found = {}
        for folder, _, names in os.walk(self.envs / name):
            for path in (Path(folder, each) for each in names if not each.endswith(".pyc")):
                with io.BytesIO() if path.is_symlink() else path.open("rb") as file:
                    found[str(path)] = file.read(1 << 16)
        return found

    def versions(self, name="dl") -> dict[str, str]:
        records = (json.loads(path.read_text()) for path in (self.envs / name / "conda-meta").glob("*.json"))
        return {record["name"]: record["version"] for record in records}


class InProcessConda(Conda):
    """Calling an instance runs a conda command in the tests' own process. `spawn` still starts a new one."""

    def __call__(self, *arguments, stdin="", **variables) -> Result:
        assert not any(name.startswith("PYTHON") for name in variables), "only a new Python reads these: use spawn"
        return self._in_process(arguments, stdin, variables)

    def _in_process(self, arguments, stdin, variables) -> Result:
        done = Result(*in_process.run(list(map(str, arguments)), self._merged(variables), self.home, stdin))
        assert "Traceback" not in done.err, done.err
        return done


def _write_wrapper(path: Path) -> str:
    path.parent.mkdir(exist_ok=True)
    path.write_text(CONDA_WRAPPER)
    path.chmod(0o755)
    return str(path)

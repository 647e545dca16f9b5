"""A Windows computer under Wine: its disk, and command lines run in its cmd.exe."""

import json
import os
import pty
import select
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# Off: the prompts to download Mono and Gecko, the debugger's dialog, and WMI, whose query from Python crashes Wine 8.
# Native first: the real C runtime, which libmamba needs, and the newer cmd.exe.
OVERRIDES = "mscoree,mshtml,wbemprox,winedbg.exe,winemenubuilder.exe=;ucrtbase,cmd.exe=n,b"
#: What Anaconda Prompt's shortcut runs.
ANACONDA_PROMPT = r"call C:\conda\Scripts\activate.bat C:\conda"


@dataclass(frozen=True)
class Result:
    command: str
    #: None if cmd.exe never came to the end of this line.
    status: int | None
    raw: bytes
    errors: bytes

    @property
    def text(self):
        return (self.raw + self.errors).decode(errors="replace")

    def ok(self, status=0):
        assert self.status == status, f"`{self.command}` ended with status {self.status}:\n{self.text[-4000:]}"
        return self

    def json(self, status=0):
        return json.loads(self.ok(status).raw)


class Computer:
    def __init__(self, work):
        self.work = work
        self.prefix = work / "prefix"
        self.disk = self.prefix / "drive_c"
        self.system32 = self.disk / "windows/system32"
        #: What every command sees. Nothing else of this machine's leaks in, least of all its own conda's variables.
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(work),
            "USER": "student",
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": OVERRIDES,
        }

    @contextmanager
    def running(self):
        self.prefix.mkdir(parents=True, exist_ok=True)
        self._stop()
        try:
            self.program("wineserver", "-p")
            self.program("wine", "wineboot")
            yield self
        finally:
            self._stop()

    def path(self, windows_path):
        """The file that a path on drive C names."""
        return self.disk / windows_path.removeprefix("C:\\").replace("\\", "/")

    def spell(self, path):
        """A file of this machine, as Windows programs name it."""
        path = Path(path).absolute()
        drive, root = ("C", self.disk) if path.is_relative_to(self.disk) else ("Z", "/")
        return f"{drive}:\\" + str(path.relative_to(root)).replace("/", "\\")

    def program(self, *command):
        """Runs one of Wine's own tools. Its services outlive it, and would hold a pipe open."""
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(_on_one_core(command), env=self.variables, cwd=self.work, check=True, timeout=600, **quiet)

    def cmd(self, *commands, variables=None, time_limit=600):
        """Runs the lines in one cmd.exe, each with its output sent to files, and gives a result for each.

        Lines are ASCII: other text goes in `variables`. One that starts a batch file, as `conda` is, needs `call`.
        """
        folder = self.disk / "session"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        lines = ["@echo off"]
        for number, command in enumerate(commands):
            files = rf"C:\session\{number}"
            lines += [f">{files}.out 2>{files}.err {command}", f">{files}.status echo %ERRORLEVEL%"]
        (folder / "lines.bat").write_text("\n".join(lines) + "\n", encoding="ascii", newline="\r\n")
        self._in_console(["wine", "cmd", "/c", r"C:\session\lines.bat"], folder, variables or {}, time_limit)

        def read(number, kind):
            path = folder / f"{number}.{kind}"
            return path.read_bytes() if path.exists() else b""

        return [
            Result(command, int(status) if (status := read(n, "status")) else None, read(n, "out"), read(n, "err"))
            for n, command in enumerate(commands)
        ]

    def _in_console(self, command, folder, variables, time_limit):
        """Wine makes a console of a terminal. Without one `chcp` fails, and `conda run` with it."""
        ours, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        deadline = time.monotonic() + time_limit
        child = subprocess.Popen(
            _on_one_core(command), cwd=folder, env=self.variables | variables, start_new_session=True, **streams
        )
        try:
            while child.poll() is None:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"cmd.exe took over {time_limit} seconds: see {folder}")
                if select.select([ours], [], [], 0.05)[0]:
                    os.read(ours, 1 << 16)
        finally:
            child.kill()
            child.wait()
            os.close(ours)
            os.close(theirs)

    def _stop(self):
        """Ends the programs of this prefix, and of no other."""
        for option in "-k", "-w":
            with suppress(subprocess.CalledProcessError):
                self.program("wineserver", option)


def _on_one_core(command):
    """Each file operation is a round trip to Wine's server, and three times as fast where the two share a core."""
    return ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command]

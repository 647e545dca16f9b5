"""What the Wine run takes from Debian: Wine, a Windows C compiler, and a newer cmd.exe."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

#: A file or program that shows each package to be installed.
PACKAGES = {
    "wine": "wine",
    "wine64": "wineserver",
    "gcc-mingw-w64-x86-64-win32": "x86_64-w64-mingw32-gcc",
    "locales": "/usr/share/i18n/locales/zh_CN",
}
#: Debian 13, whose Wine is 10. Wine 8's cmd.exe cannot parse conda's activation script.
CMD_SUITE, CMD_WINE = "trixie", 10
# Wine prefers its own build of any program that carries its mark at this offset.
BUILTIN_MARK = 64


def install_missing():
    missing = [name for name, sign in PACKAGES.items() if not (shutil.which(sign) or Path(sign).is_file())]
    if not missing:
        return
    if os.geteuid() or not shutil.which("apt-get"):
        raise SystemExit(f"Install these Debian packages, or run this as root on Debian: {' '.join(missing)}")
    # An unreachable third-party source fails the update, and need not fail the install.
    subprocess.run(["apt-get", "-qq", "update"], capture_output=True)
    _run("apt-get", "-qq", "install", "-y", "--no-install-recommends", *missing)


def install_cmd(system32):
    """Puts a cmd.exe that can run conda's scripts in a Wine prefix. Nothing is installed on this machine."""
    if int(re.search(r"\d+", _run("wine", "--version"))[0]) >= CMD_WINE:
        return
    address = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not address:
        raise SystemExit(f"This needs Wine {CMD_WINE} or newer, or Debian, with `apt-get update` run.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "list").write_text(f"deb [arch=amd64 target=Packages] {address[0]} {CMD_SUITE} main\n")
        places = {"Etc::sourcelist": folder / "list", "Etc::sourceparts": "-", "State::lists": folder / "lists"}
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={value}" for key, value in (places | {"Cache": folder}).items())]
        _run(*apt, "update")
        _run(*apt, "download", f"libwine/{CMD_SUITE}", cwd=folder)
        (package,) = folder.glob("libwine_*.deb")
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as archive:
            extract = ["tar", "-xO", "--wildcards", "*/x86_64-windows/cmd.exe"]
            program = bytearray(subprocess.check_output(extract, stdin=archive.stdout))
    program[BUILTIN_MARK] = 0
    (system32 / "cmd.exe").write_bytes(program)


def build_chinese_locale(folder):
    """Wine takes its code page from the locale, and this one gives 936."""
    folder.mkdir(exist_ok=True)
    _run("localedef", "-i", "zh_CN", "-f", "UTF-8", folder / "zh_CN.UTF-8")


def _run(*command, cwd=None):
    variables = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout

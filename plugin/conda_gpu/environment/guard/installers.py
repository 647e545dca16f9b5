"""Makes pip and uv read the environment's constraints, beside any that the user gives them."""

from __future__ import annotations

import re
from pathlib import Path

from ...conda_api.site_packages import site_packages
from ...lockfile import LOCK_PATH
from ..layout import SCRIPTS
from . import texts

CONSTRAINTS_PATH = LOCK_PATH.with_name("constraints.txt")
PIP_SETTINGS = ("pip.conf", "pip.ini")

# uv has no settings for one environment, so activation adds to its variable. uv splits the value at spaces.
# CONDA_GPU_UV_BEFORE is the earlier value after an "x", since cmd.exe has no empty variables.
_SH = r"""# Written by conda-gpu: `uv pip install` keeps the GPU stack as it is.
_conda_gpu_file="$CONDA_PREFIX/etc/conda-gpu/constraints.txt"
if [ -f "$_conda_gpu_file" ]; then
  case $_conda_gpu_file in *" "*)
    _conda_gpu_file="file://$(printf %s "$_conda_gpu_file" | sed 's/%/%25/g; s/ /%20/g; s/#/%23/g; s/?/%3F/g')" ;;
  esac
  export CONDA_GPU_UV_BEFORE="x${UV_CONSTRAINT:-}"
  export UV_CONSTRAINT="${UV_CONSTRAINT:+$UV_CONSTRAINT }$_conda_gpu_file"
fi
unset _conda_gpu_file
"""
_SH_END = """if [ -n "${CONDA_GPU_UV_BEFORE:-}" ]; then
  export UV_CONSTRAINT="${CONDA_GPU_UV_BEFORE#x}"
  [ -n "$UV_CONSTRAINT" ] || unset UV_CONSTRAINT
  unset CONDA_GPU_UV_BEFORE
fi
"""
_FISH = """# Written by conda-gpu: `uv pip install` keeps the GPU stack as it is.
set -gx CONDA_GPU_UV_BEFORE "x$UV_CONSTRAINT"
set -gx UV_CONSTRAINT (string trim -- "$UV_CONSTRAINT ADDRESS")
"""
_FISH_END = """if set -q CONDA_GPU_UV_BEFORE
  set -gx UV_CONSTRAINT (string sub -s 2 -- "$CONDA_GPU_UV_BEFORE")
  test -n "$UV_CONSTRAINT"; or set -e UV_CONSTRAINT
  set -e CONDA_GPU_UV_BEFORE
end
true
"""
_BAT = """@rem Written by conda-gpu: `uv pip install` keeps the GPU stack as it is.
@set "CONDA_GPU_UV_BEFORE=x%UV_CONSTRAINT%"
@if defined UV_CONSTRAINT set "UV_CONSTRAINT=%UV_CONSTRAINT% ADDRESS"
@if not defined UV_CONSTRAINT set "UV_CONSTRAINT=ADDRESS"
"""
_BAT_END = """@if not defined CONDA_GPU_UV_BEFORE goto :eof
@set "UV_CONSTRAINT="
@if not "%CONDA_GPU_UV_BEFORE%"=="x" set "UV_CONSTRAINT=%CONDA_GPU_UV_BEFORE:~1%"
@set "CONDA_GPU_UV_BEFORE="
"""
_PS1 = """# Written by conda-gpu: `uv pip install` keeps the GPU stack as it is.
$Env:CONDA_GPU_UV_BEFORE = "x$Env:UV_CONSTRAINT"
$Env:UV_CONSTRAINT = "$Env:UV_CONSTRAINT ADDRESS".Trim()
"""
_PS1_END = """if ($Env:CONDA_GPU_UV_BEFORE) {
  $Env:UV_CONSTRAINT = $Env:CONDA_GPU_UV_BEFORE.Substring(1)
  $Env:CONDA_GPU_UV_BEFORE = $null
  if (-not $Env:UV_CONSTRAINT) { $Env:UV_CONSTRAINT = $null }
}
"""


def files(prefix: Path, *, windows: bool) -> dict[Path, str]:
    """Return the text of each file that makes pip and uv read the constraints."""
    # A file: URL needs no quoting in any shell, except for the percent sign in cmd.exe.
    address = (prefix.absolute() / CONSTRAINTS_PATH).as_uri()
    if windows:
        start, end = (text.replace("\n", "\r\n") for text in (_BAT, _BAT_END))
        shells = {
            "bat": (start.replace("ADDRESS", address.replace("%", "%%")), end),
            "ps1": (_PS1.replace("ADDRESS", address), _PS1_END),
        }
    else:
        shells = {"sh": (_SH, _SH_END), "fish": (_FISH.replace("ADDRESS", address), _FISH_END)}
    found = {}
    for suffix, (start, end) in shells.items():
        found[prefix / f"etc/conda/activate.d/conda-gpu-uv.{suffix}"] = start
        found[prefix / f"etc/conda/deactivate.d/conda-gpu-uv.{suffix}"] = end
    site = site_packages(prefix, "0.0", windows=windows)
    if site.is_dir():
        found[site / "_conda_gpu_pip.py"] = (SCRIPTS / "pip_guard.py").read_text(encoding="ascii")
        found[site / "conda-gpu-pip.pth"] = "import _conda_gpu_pip\n"
    return found


def install(prefix: Path, *, windows: bool) -> None:
    for path, text in files(prefix, windows=windows).items():
        texts.write(path, text)
    drop_pip_setting(prefix)


def uninstall(prefix: Path) -> None:
    # The deactivation scripts stay, because a shell in which the environment is active still needs them.
    for windows in (False, True):
        for path in reversed(files(prefix, windows=windows)):
            if path.parent.name != "deactivate.d":
                path.unlink(missing_ok=True)
    drop_pip_setting(prefix)


def drop_pip_setting(prefix: Path) -> None:
    """Take out the entry that conda-gpu 0.1 put in the environment's pip settings, where it hides the user's own."""
    entry = r"[ \t]*\S*etc[/\\]conda-gpu[/\\]constraints\.txt(?=\s|\Z)"
    for name in PIP_SETTINGS:
        text = texts.read(prefix / name)
        rest = re.sub(rf"(?m)^(constraint[ \t]*=.*?){entry}", r"\1", text)
        if rest != text:
            rest = re.sub(r"(?m)^constraint[ \t]*=[ \t]*\r?\n(?![ \t]+\S)", "", rest)
            texts.write(prefix / name, "" if rest.strip() == "[install]" else rest)

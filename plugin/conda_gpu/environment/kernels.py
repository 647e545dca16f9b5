"""Registers, moves and removes the Jupyter kernel that starts an environment's Python."""

from __future__ import annotations

import hashlib
import json
import os
import re
import site
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import Alternative, Cause, Refusal
from ..storage import atomic_write

PACKAGE = "ipykernel"
_ARGUMENTS = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
#: Every Jupyter uses these names for its own Python, so a kernel of that name would capture every notebook.
_RESERVED = ("python", "python2", "python3")


@dataclass(frozen=True)
class Kernel:
    folder: Path
    python: Path
    display_name: str
    #: The name that this kernel would have had, if another kernel has taken it.
    taken: str | None = None


def data_folders(prefix: Path) -> list[Path]:
    """Return the folders in which a Jupyter in `prefix`, in base or elsewhere looks for `kernels/`, about in order."""
    folders = [Path(entry) for entry in os.environ.get("JUPYTER_PATH", "").split(os.pathsep) if entry]
    folders += [_user_folder(), *(Path(root, "share/jupyter") for root in (site.getuserbase(), prefix, sys.prefix))]
    if sys.platform == "win32":
        if os.environ.get("PROGRAMDATA"):
            folders.append(Path(os.environ["PROGRAMDATA"], "jupyter"))
    else:
        folders += [Path("/usr/local/share/jupyter"), Path("/usr/share/jupyter")]
    folders.append(Path(os.environ.get("IPYTHONDIR") or Path.home() / ".ipython"))
    return list(dict.fromkeys(folders))


def _user_folder() -> Path:
    """Return the user's Jupyter data folder. This copies the rules of jupyter_core, which conda's base may lack."""
    variable = os.environ.get
    chosen = variable("JUPYTER_DATA_DIR")
    if chosen:
        return Path(chosen).absolute()
    if sys.platform != "win32":
        return Path(variable("XDG_DATA_HOME") or Path.home() / ".local/share", "jupyter")
    local = variable("JUPYTER_PLATFORM_DIRS", "no").lower() not in ("no", "n", "false", "off", "0", "0.0")
    root = variable("LOCALAPPDATA" if local else "APPDATA")
    if root:
        return Path(root, "jupyter")
    return Path(variable("JUPYTER_CONFIG_DIR") or Path.home() / ".jupyter", "data")


def choose(prefix: Path, python: Path) -> Kernel:
    """Choose the kernel's name and folder, without writing anything.

    It is named after the environment, with a suffix if that name would replace or hide another kernel.
    """
    home = _user_folder() / "kernels"
    _check_writable(home)
    others = _other_kernels(prefix, python, home)
    # Jupyter allows only these characters, and ignores case.
    plain = re.sub(r"[^a-z0-9._-]+", "-", prefix.name.lower()).strip(".-_")[:64]
    names = (f"{plain or 'env'}-{hashlib.sha256(os.fsencode(f'{n}{prefix}')).hexdigest()[:6]}" for n in count())
    suffixed = next(name for name in names if name not in others)
    taken = plain in (*others, *_RESERVED)
    # Notebooks record the name, so a suffix stays after the plain name comes free.
    if plain and not taken and not _starts(home / suffixed, python):
        return Kernel(home / plain, python, f"Python ({prefix.name})")
    return Kernel(home / suffixed, python, f"Python ({prefix if taken else prefix.name})", plain if taken else None)


def _check_writable(home: Path) -> None:
    """Refuse if the nearest existing folder at or above `home` cannot be written in."""
    present = next(folder for folder in (home, *home.parents) if os.path.lexists(folder) or folder == folder.parent)
    if not (os.access(present, os.W_OK | os.X_OK) and present.is_dir()):
        other = Alternative("Set JUPYTER_DATA_DIR to a folder of your own, for Jupyter too.")
        raise Refusal(Cause.BAD_INPUT, f"--kernel cannot write in {present}.", [other])


def _other_kernels(prefix: Path, python: Path, home: Path) -> set[str]:
    """Return the names of the kernels that do not start `python`. In `home`, any folder counts as a kernel."""
    names = set()
    for data in data_folders(prefix):
        for folder in _listing(data / "kernels"):
            if (folder.parent == home or read_kernelspec(folder)) and not _starts(folder, python):
                names.add(folder.name.lower())
    return names


def register(kernel: Kernel, variables: Mapping[str, str]) -> None:
    """Write the kernelspec, keeping the user's edits to an earlier one. `variables` are those that activation sets."""
    earlier = read_kernelspec(kernel.folder)
    spec = {
        "argv": [str(kernel.python), *_ARGUMENTS],
        "display_name": kernel.display_name,
        "language": "python",
        **earlier,
    }
    metadata = _table_in(earlier, "metadata")
    own = _table_in(earlier, "env")
    for name in metadata.get("conda_gpu_variables") or ():
        own.pop(name, None)
    # Jupyter expands $NAME in the values.
    spec["env"] = own | {name: value.replace("$", "$$") for name, value in variables.items()}
    spec["metadata"] = {"debugger": True} | metadata | {"conda_gpu_variables": sorted(variables)}
    try:
        _write(kernel.folder, spec)
    except OSError as error:
        with suppress(OSError):
            kernel.folder.rmdir()
        message = f"The environment is ready, but its kernel cannot be written in {kernel.folder}: {error.strerror}."
        raise Refusal(Cause.BAD_INPUT, message) from None


def _table_in(spec: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return a copy of a part of a kernelspec, or an empty dict if the part is missing or is no JSON object."""
    part = spec.get(key)
    return dict(part) if isinstance(part, dict) else {}


def repoint(old: Path, new: Path) -> list[Path]:
    """Point our kernels at an environment's new place, and return their folders. Their names stay, for notebooks."""
    folders = _registered_for(old)
    for folder in folders:
        spec = read_kernelspec(folder)
        program = Path(spec["argv"][0])
        spec["argv"][0] = str(new / ("bin" if program.parent.name == "bin" else "") / program.name)
        if spec.get("display_name") in (f"Python ({old.name})", f"Python ({old})"):
            spec["display_name"] = f"Python ({new.name})"
        _write(folder, spec)
    return folders


def unregister(prefix: Path) -> list[Path]:
    """Remove our kernels whose Python has gone from `prefix`, and return their folders."""
    folders = [folder for folder in _registered_for(prefix) if not Path(read_kernelspec(folder)["argv"][0]).exists()]
    for folder in folders:
        file = folder / "kernel.json"
        if _is_edited(read_kernelspec(folder), prefix):  # Under another name, Jupyter no longer lists it.
            names = (file.with_name(f"kernel.removed-{number}.json") for number in count(1))
            file.rename(next(name for name in names if not name.exists()))
        else:
            file.unlink()
        with suppress(OSError):
            folder.rmdir()
    return folders


def _registered_for(prefix: Path) -> list[Path]:
    found = []
    for folder in _listing(_user_folder() / "kernels"):
        ours = "conda_gpu_variables" in _table_in(read_kernelspec(folder), "metadata")
        if ours and (_starts(folder, prefix / "bin/python") or _starts(folder, prefix / "python.exe")):
            found.append(folder)
    return found


def _is_edited(spec: Mapping[str, Any], prefix: Path) -> bool:
    as_written = (
        set(spec) == {"argv", "display_name", "language", "env", "metadata"}
        and spec["argv"][1:] == _ARGUMENTS
        and spec["display_name"] in (f"Python ({prefix.name})", f"Python ({prefix})")
        and set(spec["metadata"]) == {"debugger", "conda_gpu_variables"}
        and sorted(spec["env"]) == spec["metadata"]["conda_gpu_variables"]
    )
    return not as_written


def _write(folder: Path, spec: Mapping[str, Any]) -> None:
    file = folder / "kernel.json"
    if spec.get("env") and file.exists():  # Variables may hold secrets.
        file.chmod(0o600)
    with atomic_write(file) as draft:
        draft.touch(0o600 if spec.get("env") else 0o666)
        draft.write_text(json.dumps(spec, indent=1) + "\n", encoding="ascii")


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []


def read_kernelspec(folder: Path) -> dict[str, Any]:
    """Return the kernelspec in a folder, or an empty dict if it has no readable one."""
    with suppress(OSError, ValueError):
        spec = json.loads((folder / "kernel.json").read_bytes())
        if isinstance(spec, dict):
            return spec
    return {}


def _starts(folder: Path, python: Path) -> bool:
    """Tell whether a kernel starts `python`. Folders are compared, because two Pythons may be links to one file."""
    argv = read_kernelspec(folder).get("argv")
    if not (isinstance(argv, list) and argv):
        return False
    program = Path(str(argv[0]))
    if not program.is_absolute():
        return False
    with suppress(OSError, ValueError):
        return program.name.lower().startswith("python") and program.parent.resolve() == python.parent.resolve()
    return False

"""Find and describe the environment files that ship with the plugin.

A template describes itself in its opening comment, so a user's copy keeps the description. The first line is the
summary. A line `# Not for PLATFORM: REASON` says why the template cannot be used on a platform.
"""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import Alternative, Cause, Refusal

_PACKAGE = Path(__file__).parent.parent
_PACKAGED = _PACKAGE / "environment-templates"
#: A wheel has the folder inside the package. A checkout has it at the top.
FOLDER = _PACKAGED if _PACKAGED.is_dir() else _PACKAGE.parent.parent / _PACKAGED.name


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.yml"))


def path(name: str) -> Path:
    if name.lower() not in names():
        raise Refusal(Cause.BAD_INPUT, f"There is no template named '{name}'. Choose from: {', '.join(names())}.")
    return FOLDER / f"{name.lower()}.yml"


def text(name: str) -> str:
    return path(name).read_text(encoding="utf-8")


def summary(name: str) -> str:
    return text(name).splitlines()[0].removeprefix("# ")


def unserved(name: str) -> dict[str, str]:
    """Return the platforms on which the template cannot be used, each with the reason."""
    return dict(re.findall(r"^# Not for ([\w-]+): (.+)$", text(name), re.MULTILINE))


def refusal(name: str, platform: str) -> Refusal | None:
    """Return the refusal to use a template on a platform, or None if it works there."""
    reason = unserved(name).get(platform)
    if not reason:
        return None
    others = ", ".join(other for other in names() if platform not in unserved(other))
    message = f"The template {path(name).stem} cannot use the GPU on {platform}: {reason}"
    return Refusal(Cause.NO_GPU_BUILD, message, [Alternative(f"These templates work on {platform}: {others}.")])

"""A lock as a conda-lock v1 file (CEP 37)."""

from __future__ import annotations

import hashlib
import io
import json
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

from ruamel.yaml import YAML, YAMLError

from . import __version__
from .documents import from_document, to_document
from .errors import Cause, Refusal
from .model import Lock, Package, Stack

#: Where every environment keeps its lock. `conda create --clone` copies `etc`, and not all of `conda-meta`.
LOCK_PATH = PurePosixPath("etc/conda-gpu/conda-lock.yml")
#: The version of our own record inside the lock.
FORMAT = 1
#: Bytes. A lock of 500 packages has about 300 kB.
SIZE_LIMIT = 8 << 20

_HEADER = """\
# Written by conda-gpu. `conda env create` leaves out the wheels in this file without a word;
# conda-lock and micromamba install them.
"""


class NewerFormat(Refusal):
    """Unlike a damaged lock, this one must not be written over."""


def dumps(lock: Lock) -> str:
    record = json.dumps(
        {
            "format": FORMAT,
            "specs": lock.specs,
            "pip": lock.pip,
            "frameworks": [asdict(stack) for stack in lock.stacks],
            "machines": [to_document(machine) for machine in lock.machines],
        }
    )
    document = {
        "version": 1,
        "metadata": {
            "content_hash": {lock.platform: hashlib.sha256(record.encode()).hexdigest()},
            "channels": [{"url": channel, "used_env_vars": []} for channel in lock.channels],
            "platforms": [lock.platform],
            # micromamba rejects an empty list, and conda-lock anything but strings in custom_metadata.
            "sources": ["conda-gpu"],
            "custom_metadata": {"created_by": f"conda-gpu {__version__}", "conda_gpu": record},
        },
        "package": [_entry(p, lock.platform) for p in sorted(lock.packages, key=lambda p: (p.manager, p.name))],
    }
    text = io.StringIO()
    _yaml().dump(document, text)
    return _HEADER + text.getvalue()


def loads(text: str, source: str) -> Lock:
    """Read a lock that conda-gpu wrote. `source` names its file in refusals."""
    try:
        document = _yaml().load(text)
        metadata = document["metadata"]
        record = json.loads(metadata["custom_metadata"]["conda_gpu"])
        if document["version"] != 1 or record["format"] > FORMAT:
            raise NewerFormat(Cause.BAD_INPUT, f"{source} was written in a newer format. Update conda-gpu.")
        (platform,) = metadata["platforms"]
        return Lock(
            platform=platform,
            channels=tuple(channel["url"] for channel in metadata["channels"]),
            packages=tuple(map(_package, document["package"])),
            stacks=tuple(Stack(**stack) for stack in record["frameworks"]),
            machines=tuple(from_document(machine, source) for machine in record["machines"]),
            specs=tuple(record["specs"]),
            pip=tuple(record["pip"]),
        )
    except (YAMLError, KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise Refusal(Cause.BAD_INPUT, f"{source} is damaged, or is not a lock of conda-gpu's: {problem}.") from None


def _entry(package: Package, platform: str) -> dict[str, Any]:
    return {
        "name": package.name,
        "version": package.version,
        **({"build": package.build} if package.build else {}),
        "manager": package.manager,
        "platform": platform,
        "dependencies": dict(sorted(package.dependencies.items())),
        "url": package.url,
        "hash": {kind: value for kind, value in (("md5", package.md5), ("sha256", package.sha256)) if value},
        "category": "main",
        "optional": False,
    }


def _package(entry: dict[str, Any]) -> Package:
    return Package(
        name=entry["name"],
        version=entry["version"],
        manager=entry["manager"],
        url=entry["url"],
        sha256=entry["hash"].get("sha256"),
        md5=entry["hash"].get("md5"),
        build=entry.get("build"),
        dependencies=entry["dependencies"],
    )


def _yaml() -> YAML:
    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False
    yaml.width = 1 << 20
    return yaml

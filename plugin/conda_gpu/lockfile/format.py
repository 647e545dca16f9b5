"""Write locks as conda-lock v1."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import to_builtins
from ruamel.yaml import YAML

from .. import __version__
from ..model import Lock, Package
from ..scrubbing import scrubbed, variables_in
from .record import to_record

#: Where every environment keeps its lock. `conda create --clone` copies `etc`, and not all of `conda-meta`.
LOCK_PATH = PurePosixPath("etc/conda-gpu/conda-lock.yml")
#: The limit in bytes. A lock of 500 packages has about 300 kB.
SIZE_LIMIT = 4 << 20

_HEADER = """\
# Written by conda-gpu. Install it with `conda gpu-create -n NAME --lockfile FILE`, conda-lock or micromamba.
# `conda env create` cannot install it.
"""


def dumps(locks: Sequence[Lock], folder: Path | None = None) -> str:
    """Return one file's text for the locks of one request, each of another platform. Equal locks give equal bytes.

    With the `folder` that the file goes to, local paths are written relative to it.
    """
    locks = sorted(map(without_secrets, locks), key=lambda lock: lock.platform)
    record = to_builtins(to_record(locks, folder))
    request = {key: record[key] for key in ("specs", "pip", "project") if key in record}
    platforms = record["platforms"]
    document = {
        "version": 1,
        "metadata": {
            "content_hash": {
                name: hashlib.sha256(json.dumps([request, part["machines"]]).encode()).hexdigest()
                for name, part in platforms.items()
            },
            "channels": [{"url": channel, "used_env_vars": variables_in(channel)} for channel in locks[0].channels],
            "platforms": list(platforms),
            # micromamba rejects an empty list, and conda-lock anything but strings in custom_metadata.
            "sources": ["conda-gpu"],
            "custom_metadata": {"created_by": f"conda-gpu {__version__}", "conda_gpu": json.dumps(record)},
        },
        "package": [
            _entry(package, lock.platform)
            for lock in locks
            for package in sorted(lock.packages, key=lambda package: (package.manager, package.name))
            if not package.is_direct_source
        ],
    }
    return _HEADER + to_yaml(document)


def without_secrets(lock: Lock) -> Lock:
    """Return the lock with its addresses as they may be written down."""
    entries = tuple(
        replace(each, text=scrubbed(each.text)) if each.manager == "conda" else each for each in lock.request.entries
    )
    return replace(
        lock,
        channels=tuple(map(scrubbed, lock.channels)),
        request=replace(lock.request, entries=entries),
        packages=tuple(replace(package, url=scrubbed(package.url)) for package in lock.packages),
    )


def to_yaml(document: object) -> str:
    yaml, text = YAML(typ="safe"), io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False
    yaml.width = 1 << 20
    yaml.dump(document, text)
    return text.getvalue()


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

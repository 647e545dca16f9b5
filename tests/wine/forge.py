"""Windows packages from conda-forge, fetched by this machine's conda, which is far quicker than one under Wine."""

import json
import os
import shutil
import subprocess
import sys

# Most of the files in a Python environment, which Wine links slowly and no check uses.
LEFT_EMPTY = ("tk", "tzdata", "setuptools")


def create(work, prefix, *specs):
    """Makes a Windows environment. It is whole only for Python 3.13 and up, which says where noarch packages go."""
    _conda_create(work, "-p", prefix, *specs)


def copy_into(work, channel, *specs):
    """Adds the packages that `specs` need to a local channel."""
    dry = _conda_create(work, "-p", work / "unused", "--dry-run", *specs)
    _conda_create(work, "-p", work / "unused", "--download-only", *specs)
    for package in json.loads(dry)["actions"]["LINK"]:
        if package["name"] in LEFT_EMPTY:
            channel.add(package["name"], package["version"], package["build_string"])
            continue
        record = json.loads((work / "packages" / package["dist_name"] / "info/repodata_record.json").read_text())
        shutil.copy(work / "packages" / record["fn"], channel.folder / record["subdir"])
        channel.records[record["subdir"]][record["fn"]] = {
            key: value for key, value in record.items() if key not in ("url", "channel", "fn")
        }


def _conda_create(work, *arguments):
    variables = os.environ | {
        "CONDA_SUBDIR": "win-64",
        "CONDA_OVERRIDE_WIN": "10",
        "CONDA_OVERRIDE_CUDA": "",
        "CONDA_PKGS_DIRS": str(work / "packages"),
        "CONDA_LOCAL_REPODATA_TTL": "3600",
        "CONDA_REGISTER_ENVS": "false",
        # Wine writes into these files, which must not reach the cache through a hard link.
        "CONDA_ALWAYS_COPY": "true",
    }
    command = [sys.executable, "-m", "conda", "create", "-qy", "--json", "--override-channels", "-c", "conda-forge"]
    done = subprocess.run([*command, *map(str, arguments)], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"conda could not get Windows packages:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout

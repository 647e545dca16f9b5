"""conda gpu-create"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..errors import as_typed
from ..workflows import imports
from ..workflows.create import Downloaded, create, download, read_lockfiles
from . import arguments, installs, output, plans


def run(args: Namespace) -> int:
    inputs = arguments.inputs(args)
    files = read_lockfiles(args.lockfile, inputs)
    options = arguments.options(args)
    if args.download_folder:
        return _report_download(download(Path(args.download_folder), inputs, files, options))
    prefix = arguments.prefix(args, inputs)
    applied = create(prefix, inputs, files, options, default_packages=not args.no_default_packages)
    return installs.report(imports.after_install(applied, inputs, options))


def _report_download(downloaded: Downloaded) -> int:
    path = str(downloaded.lockfile) if downloaded.lockfile else None
    if path:
        command = as_typed(["conda", "gpu-create", "-n", "NAME", "--offline", "--lockfile", path])
        output.say(f"Downloaded. With no network, install it with: {command}")
    else:
        output.say("Dry run: nothing was downloaded.")
    return output.result(
        plans.plan_document(downloaded.plan, downloaded.changes) | {"lockfile": path, "dry_run": not path}
    )

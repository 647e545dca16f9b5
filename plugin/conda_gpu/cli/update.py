"""conda gpu-update"""

from __future__ import annotations

from argparse import Namespace

from ..workflows.update import update
from . import arguments, installs, output


def run(args: Namespace) -> int:
    names = [*args.gpu_packages, *args.later_specs]
    updated = update(installs.named_prefix(args), names, arguments.options(args), cpu=args.cpu)
    installs.show(updated.applied)
    held_back = [
        {"name": each.name, "version": each.version, "newest": each.newest, "reason": each.reason}
        for each in updated.held_back
    ]
    return output.result(installs.document(updated.applied) | {"held_back": held_back})

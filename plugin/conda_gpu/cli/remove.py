"""conda gpu-remove"""

from __future__ import annotations

from argparse import Namespace

from ..errors import Cause, Refusal
from ..workflows.remove import remove
from . import arguments, installs


def run(args: Namespace) -> int:
    names = [*args.gpu_packages, *args.later_specs]
    if not names:
        raise Refusal(Cause.BAD_INPUT, "Name the packages to remove. `conda env remove` removes a whole environment.")
    return installs.report(remove(installs.named_prefix(args), names, arguments.options(args), cpu=args.cpu))

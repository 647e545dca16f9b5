"""Runs on a compute node, and prints that machine as one line of JSON.

Usage: python -m conda_gpu.machine.node SECONDS [--cpu]
"""

from __future__ import annotations

import json
import os
import sys
from dataclasses import replace

from ..documents import to_document
from ..errors import Refusal
from .local import detect, detect_host


def main(*, need_gpu: bool, time_limit: float) -> None:
    # People set these on a login node because it has no card, and srun brings them along.
    for name in ("CONDA_OVERRIDE_CUDA", "CONDA_OVERRIDE_CUDA_ARCH"):
        os.environ.pop(name, None)
    try:
        machine = detect(time_limit=time_limit) if need_gpu else detect_host()
    except Refusal as refusal:
        machine = replace(detect_host(), notes=(refusal.message,))
    print(json.dumps({"machine": to_document(machine), "notes": machine.notes}))


if __name__ == "__main__":
    main(need_gpu="--cpu" not in sys.argv, time_limit=float(sys.argv[1]))

"""Finds the machines to plan for, by detecting this computer's driver and cards or by reading a description."""

from .choose import MACHINE_FILE_LIMIT, choose_machines
from .local import detect, require_gpu
from .slurm import DEFAULT_WAIT, Cluster

__all__ = ["DEFAULT_WAIT", "MACHINE_FILE_LIMIT", "Cluster", "choose_machines", "detect", "require_gpu"]

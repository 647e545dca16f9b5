"""Reads the variables stored in an environment, for programs that start its Python without activation."""

from __future__ import annotations

from pathlib import Path

from conda.base.constants import CONDA_ENV_VARS_UNSET_VAR
from conda.core.prefix_data import PrefixData


def configured_variables(prefix: Path) -> dict[str, str]:
    """Return the variables set by `conda env config vars`, or by an environment file's `variables:`."""
    try:
        variables = PrefixData(prefix).get_environment_env_vars()
    except (OSError, ValueError):
        return {}
    return {name: str(value) for name, value in variables.items() if value != CONDA_ENV_VARS_UNSET_VAR}

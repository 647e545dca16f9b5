"""Finds and checks the environment that the command line names with -n or -p."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from conda import CondaError
from conda.base.context import context
from conda.core.prefix_data import PrefixData

from ..errors import Alternative, Cause, Refusal, as_typed


def target_prefix() -> Path:
    """Return the prefix that -n or -p names. Refuse one where no environment may be created."""
    try:
        prefix = Path(context.target_prefix)
        # Follow a link to its target, which may be on a larger disk.
        prefix = prefix.resolve() if prefix.is_symlink() else prefix
        for protected in (context.root_prefix, context.conda_prefix):
            if Path(protected).resolve().is_relative_to(prefix.resolve()):
                raise Refusal(
                    Cause.BAD_INPUT, f"{prefix} holds conda itself, and is never replaced. Choose another name."
                )
        PrefixData.from_context(validate=True)
    except Refusal:
        raise
    except (CondaError, OSError) as error:
        raise Refusal(Cause.BAD_INPUT, str(error).strip()) from None
    return prefix


def existing_prefix() -> Path:
    """Return the prefix of the named or active environment. Refuse one that does not exist."""
    prefix = Path(context.target_prefix)
    if not (prefix / "conda-meta").is_dir():
        raise Refusal(Cause.BAD_INPUT, f"There is no environment at {prefix}.")
    return prefix


def set_variables(prefix: Path, variables: Mapping[str, str]) -> None:
    """Store variables in an environment, as `conda env config vars set` does."""
    if variables:
        PrefixData(prefix).set_environment_env_vars(dict(variables))


def check_changeable(prefix: Path) -> None:
    """Refuse a folder that is not a conda environment, or that is marked as frozen."""
    other = Alternative("Choose another name or folder.")
    if not (prefix / "conda-meta").is_dir():
        raise Refusal(Cause.ENVIRONMENT_EXISTS, f"{prefix} exists and is not a conda environment.", [other])
    if (prefix / "conda-meta" / "frozen").exists():
        raise Refusal(Cause.ENVIRONMENT_EXISTS, f"{prefix} is frozen.", [other])


def activation_name(prefix: Path) -> str:
    """Return what to type after `conda activate`."""
    return as_typed([PrefixData(prefix).name or str(prefix)])


def as_option(prefix: Path) -> str:
    """Return `-n NAME` or `-p PATH`, for a command that names this environment."""
    option = "-n" if PrefixData(prefix).name else "-p"
    return f"{option} {activation_name(prefix)}"


def typed_option() -> list[str]:
    """Return the command line's -n or -p with its value, or a placeholder."""
    arguments = context._argparse_args
    if arguments.get("prefix"):
        return ["-p", arguments["prefix"]]
    return ["-n", arguments.get("name") or "NAME"]


def native_platform() -> str:
    """Return this computer's conda platform, whatever CONDA_SUBDIR says."""
    return str(context._native_subdir())

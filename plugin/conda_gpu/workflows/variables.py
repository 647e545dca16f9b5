"""Find the values that a lock withholds."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..conda_api import prefixes
from ..conda_api.configured_variables import configured_variables
from ..model import Variable
from .planning import Plan


def with_values(plan: Plan, prefix: Path, ask_value: Callable[[str], str]) -> Plan:
    """Fill in each withheld variable from the shell, from the environment that is replaced, or by asking."""
    withheld = [each.name for each in plan.lock.variables if each.value is None]
    if not withheld:
        return plan
    # Every shell has a PATH, and its own is never the one that the project meant.
    known = configured_variables(prefix) | {name: value for name, value in os.environ.items() if name != "PATH"}
    values = {name: known.get(name) or ask_value(name) for name in withheld}
    values = {name: value for name, value in values.items() if value and Variable.is_plain(value)}
    warnings = []
    taken = [name for name in values if name in known]
    if taken:
        warnings.append(f"The lock has no value for {', '.join(taken)}, so the present one is stored.")
    unset = [name for name in withheld if name not in values]
    if unset:
        command = f"conda env config vars set {prefixes.as_option(prefix)} {' '.join(f'{n}=VALUE' for n in unset)}"
        warnings.append(f"The lock has no value for {', '.join(unset)}. Set it with: {command}")
    variables = tuple(replace(each, value=values.get(each.name, each.value)) for each in plan.lock.variables)
    return replace(plan, lock=replace(plan.lock, variables=variables)).with_warnings(*warnings)

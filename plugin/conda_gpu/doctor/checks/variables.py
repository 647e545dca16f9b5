"""Environment variables that are misspelt, or do harm."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches

from ...catalogue.variables import CHOICES, EFFECTS, NAMES, intended_name
from ...errors import Cause
from ...machine.local import cuda_error
from ...model import Finding
from ..exam import Exam, Results


def of_interest(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name in NAMES or intended_name(name)}


def _stops_cuda(variables: Mapping[str, str], name: str) -> bool:
    return bool(cuda_error(variables)) and not cuda_error({k: v for k, v in variables.items() if k != name})


def variables(exam: Exam) -> Results:
    found = of_interest(exam.subject.variables)
    yield ", ".join(sorted(found)) or "none that matter"
    for name, value in found.items():
        right = intended_name(name) or name
        choices = CHOICES.get(right, [value]) if value else [value]
        better = get_close_matches(value, choices, 1, 0)[0]
        if right != name:
            message = f"{name} is read by nothing: the variable is {right}"
            message += "." if better == value else f", and the value {better}."
            yield Finding(Cause.MISSPELT_VARIABLE, "warning", message, f"Set {right}={better} in its place.")
        elif better != value:
            fatal = exam.machine.local and _stops_cuda(exam.subject.variables, name)
            message = f"{name} is {value!r}, and must be {' or '.join(choices)}"
            message += ": CUDA does not start otherwise." if fatal else "."
            yield Finding(Cause.MISSPELT_VARIABLE, "error" if fatal else "warning", message, f"Set {name}={better}.")
    held = {None, *(stack.framework.name for stack in exam.gpu_stacks)}
    for row in EFFECTS:
        if found.get(row.name, "").lower() == row.value and row.framework in held:
            cause = row.cause
            message = f"{row.name}={found[row.name]} {row.what}."
            yield Finding(cause, "warning" if cause is Cause.SLOW_PATH else "error", message, f"Unset {row.name}.")

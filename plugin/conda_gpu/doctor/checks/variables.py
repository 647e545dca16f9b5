"""Check for environment variables that are misspelt or harmful."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches

from ...catalogue.variables import CHOICES, EFFECTS, NAMES, intended_name
from ...errors import Cause
from ...machine.local import cuda_error
from ...model import Finding, Severity
from ..exam import Exam, Results


def relevant_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that affect the GPU, and those that look like a misspelling of one."""
    return {name: value for name, value in variables.items() if name in NAMES or intended_name(name)}


def check_variables(exam: Exam) -> Results:
    found = relevant_variables(exam.subject.variables)
    yield ", ".join(sorted(found)) or "none that matter"
    for name, value in found.items():
        yield from _check_spelling(exam, name, value)
    yield from _check_effects(exam, found)


def _check_spelling(exam: Exam, name: str, value: str) -> Results:
    right_name = intended_name(name) or name
    right_value = value
    if value and right_name in CHOICES:
        right_value = get_close_matches(value, CHOICES[right_name], n=1, cutoff=0)[0]
    if right_name != name:
        message = f"{name} has no effect. The variable is spelt {right_name}."
        if right_value != value:
            message += f" Its value is spelt {right_value}."
        yield Finding(Cause.MISSPELT_VARIABLE, "warning", message, f"Set {right_name}={right_value} instead.")
    elif right_value != value:
        message = f"{name} is {value!r}, but must be {' or '.join(CHOICES[name])}."
        fatal = exam.machine.local and _stops_cuda(exam.subject.variables, name)
        if fatal:
            message += " CUDA does not start with this value."
        yield Finding(Cause.MISSPELT_VARIABLE, "error" if fatal else "warning", message, f"Set {name}={right_value}.")


def _stops_cuda(variables: Mapping[str, str], name: str) -> bool:
    """Tell whether CUDA fails with these variables, and starts once `name` is unset."""
    others = {key: value for key, value in variables.items() if key != name}
    return bool(cuda_error(variables)) and not cuda_error(others)


def _check_effects(exam: Exam, variables: Mapping[str, str]) -> Results:
    """Report settings that slow a framework down or keep it on the CPU."""
    frameworks = {installed.framework.name for installed in exam.gpu_frameworks}
    for effect in EFFECTS:
        applies = effect.framework is None or effect.framework in frameworks
        if applies and variables.get(effect.name, "").lower() == effect.value:
            severity: Severity = "warning" if effect.cause is Cause.SLOW_PATH else "error"
            message = f"{effect.name}={variables[effect.name]} {effect.what}."
            yield Finding(effect.cause, severity, message, f"Unset {effect.name}.")

"""Turns the signatures that a log matched into a few findings: root causes first, and their consequences left out."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from typing import NamedTuple

from ..errors import Cause
from ..model import Finding, Severity
from .deductions import deduce, message_facts
from .schema import causes
from .search import Matches
from .signatures import Explanation, Signature
from .templates import fill

MAX_FINDINGS = 4
#: These facts describe the machine or the build, so they hold for the whole log.
SHARED_FACTS = {
    "card",
    "capability",
    "capabilities",
    "free",
    "driver",
    "cuda",
    "cudnn",
    "devices",
    "bad_order",
    "folder",
    "outsider",
    "building",
}

_HARMLESS = "Harmless: "
_MAX_HARMLESS_LENGTH = 900

#: For each signature that applies to the log, the facts to fill into its message.
_Applicable = Mapping[Signature, Mapping[str, str]]


class Result(NamedTuple):
    """A finding, and the ids of the signatures that led to it."""

    signatures: tuple[str, ...]
    finding: Finding


def rank(matches: Matches, ruled_out: Collection[str] = (), given: Mapping[str, str] | None = None) -> list[Result]:
    """Return the findings to report, with the likeliest root cause first.

    `ruled_out` names guesses to skip. The facts in `given` take priority over the log's shared facts.
    """
    shared = _shared_facts(matches, given or {})
    evidence = _evidence(matches, shared)
    applicable = {
        signature: message_facts(shared, found) for signature, found in matches.items() if signature.applies(evidence)
    }

    errors = _certain_results(applicable, "error")
    warnings = _certain_results(applicable, "warning")
    # A misspelt variable is only a warning, but it may have caused the error, so it ranks above the guesses.
    misspellings = [result for result in warnings if result.finding.cause is Cause.MISSPELT_VARIABLE]
    other_warnings = [result for result in warnings if result not in misspellings]
    guesses = []
    ambiguous = _first_unexplained(applicable, errors)
    if ambiguous:
        guesses = _guessed_results(ambiguous, applicable[ambiguous], evidence, ruled_out)
    problems = [*errors, *misspellings, *guesses, *other_warnings]

    harmless = _harmless_results(applicable)
    if problems and harmless:
        # Beside a real problem, one finding about the harmless messages is enough.
        harmless = [_merge_harmless(harmless)]
    return [*problems, *harmless][:MAX_FINDINGS]


def _shared_facts(matches: Matches, given: Mapping[str, str]) -> dict[str, str]:
    """Collect the facts that hold for the whole log. The first value found for a name is kept."""
    shared = dict(given)
    for found in matches.values():
        for facts in found:
            for name in SHARED_FACTS & facts.keys():
                shared.setdefault(name, facts[name])
    return shared


def _evidence(matches: Matches, shared: Mapping[str, str]) -> set[str]:
    """Return the names that conditions can test: the matched signatures, the deductions and the causes of errors."""
    evidence = {signature.id for signature in matches} | deduce(shared)
    errors = [signature for signature in matches if signature.severity == "error"]
    # Two passes, because a signature may depend on a cause that another one establishes.
    for _ in range(2):
        evidence |= {error.cause.value for error in errors if error.cause and error.applies(evidence)}
    return evidence


def _certain_results(applicable: _Applicable, severity: Severity) -> list[Result]:
    """Return one result for each cause and topic of this severity, with the causes in the order of causes.toml.

    The first topic of every cause comes before the second topic of any.
    """
    by_cause: dict[Cause, dict[str, Signature]] = {cause: {} for cause in causes().fix}
    for signature in applicable:
        if signature.cause in by_cause and signature.severity == severity:
            by_cause[signature.cause].setdefault(signature.topic, signature)
    first_topics = []
    later_topics = []
    for by_topic in by_cause.values():
        signatures = list(by_topic.values())
        first_topics += signatures[:1]
        later_topics += signatures[1:]
    ordered = _causes_first([*first_topics, *later_topics])
    return [_result(signature, signature, applicable[signature], severity) for signature in ordered]


def _causes_first(signatures: Sequence[Signature]) -> list[Signature]:
    """Move each signature in front of the first one that it explains."""
    ordered: list[Signature] = []
    for signature in signatures:
        explained = (index for index, earlier in enumerate(ordered) if earlier.id in signature.explains)
        ordered.insert(next(explained, len(ordered)), signature)
    return ordered


def _first_unexplained(applicable: _Applicable, errors: Sequence[Result]) -> Signature | None:
    """Return the first ambiguous signature that none of `errors` explains. Symptoms are considered last."""
    error_causes = {error.finding.cause for error in errors}
    unexplained = []
    for signature in applicable:
        if not signature.guesses or (signature.symptom and errors):
            continue
        if not any(guess.cause in error_causes for guess in signature.guesses):
            unexplained.append(signature)
    return min(unexplained, key=lambda signature: signature.symptom, default=None)


def _guessed_results(
    signature: Signature, facts: Mapping[str, str], evidence: Set[str], ruled_out: Collection[str]
) -> list[Result]:
    """Return the possible causes of an ambiguous signature. All but the likeliest are warnings."""
    possible = [guess for guess in signature.guesses if guess.applies(evidence) and guess.name not in ruled_out]
    if not possible:
        return []
    possible.sort(key=lambda guess: evidence.isdisjoint(guess.first_if))
    label = "The likeliest cause" if len(possible) > 1 else "The cause"
    results = [_result(signature, possible[0], facts, signature.severity, f"{signature.message} {label}: ")]
    for guess, prefix in zip(possible[1:], ("Otherwise: ", "Less likely: "), strict=False):
        results.append(_result(signature, guess, facts, "warning", prefix))
    return results


def _harmless_results(applicable: _Applicable) -> list[Result]:
    """Return the harmless messages, merged into one result for each cause that they resemble."""
    by_cause: dict[Cause | None, list[Result]] = {}
    for signature, facts in applicable.items():
        if signature.severity == "info":
            by_cause.setdefault(signature.cause, []).append(_result(signature, signature, facts, "info"))
    return [_merge_harmless(results) for results in by_cause.values()]


def _merge_harmless(results: Sequence[Result]) -> Result:
    notes = [result.finding.message.removeprefix(_HARMLESS) for result in results]
    message = _HARMLESS + notes[0]
    for note in notes[1:]:
        if len(message) + len(note) > _MAX_HARMLESS_LENGTH:
            message += " The log has more harmless messages."
            break
        message += f" {note}"
    ids = tuple(name for result in results for name in result.signatures)
    first = results[0].finding
    return Result(ids, Finding(first.cause, "info", message, first.fix))


def _result(
    signature: Signature, explanation: Explanation, facts: Mapping[str, str], severity: Severity, prefix: str = ""
) -> Result:
    assert explanation.cause
    message = fill(prefix + explanation.message, facts)
    return Result((signature.id,), Finding(explanation.cause, severity, message, fill(explanation.fix, facts)))

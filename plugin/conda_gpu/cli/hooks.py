"""Guards an environment during conda's own solves, and warns about a solve that cannot use the GPU."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from conda import CondaError
from conda.base.context import context
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from ruamel.yaml import YAML, YAMLError

from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.packages import wheel_name
from ..catalogue.ranges import NONE
from ..conda_api import prefixes
from ..conda_api.index import ChannelIndex
from ..environment.guard import record, veto
from ..errors import Alternative, Cause, Refusal, as_typed
from ..inputs.text import read_text
from . import output

#: The solve that is running: its environment, the guard's record and the specs to add.
_pending: list[tuple[Path, record.Record, Collection[MatchSpec]]] = []
#: The most bytes of an environment file that are read.
_FILE_LIMIT = 1 << 20
#: libmamba ends the message of a failed solve with every pin, including the markers around ours.
_LIST_OF_PINS = re.compile(r"\s*Pins seem to be involved in the conflict\..*(\n - .*)*")


def before_solve(prefix: Path, add: Collection[MatchSpec], remove: Collection[MatchSpec]) -> None:
    """Refuse a request that is certain to break a hold. The solver would explain it with a list of our pins."""
    guard = _read_guard(prefix)
    if not guard:
        return
    if not context.dry_run:
        with suppress(OSError):  # A read-only environment cannot be changed anyway.
            record.apply(prefix, guard)
    _pending[:] = [(prefix, guard, add)]
    reason = veto.check_request(guard.holds, add, remove)
    if reason:
        raise Refusal(Cause.GUARDED, reason, _alternatives(prefix, guard, add))
    refusal = None
    with suppress(CondaError, YAMLError):  # A channel or a file that we cannot read is left to conda.
        refusal = _check_dependencies(prefix, guard, add)
    if refusal:
        raise refusal


def after_solve(prefix: Path, unlink: Sequence[PackageRecord], link: Sequence[PackageRecord]) -> None:
    """Refuse a solution that breaks a hold."""
    add = _pending.pop()[2] if _pending else ()
    guard = _read_guard(prefix)
    if not guard:
        return
    reason = veto.check_solution(guard.holds, unlink, link)
    if reason:
        raise Refusal(Cause.GUARDED, reason, _alternatives(prefix, guard, add))


def explain_failed_solve(error: CondaError) -> Iterator[str]:
    """Yield a hint for a solve that failed on our pins, and take the list of all pins out of the error.

    This is for what `before_solve` cannot foresee, such as two requests that only conflict together.
    """
    if isinstance(error, Refusal) or not _pending:
        return
    prefix, guard, add = _pending[0]
    involved = re.findall(r"pin on ([\w.-]+)", str(error.message))
    error.message = _LIST_OF_PINS.sub("", str(error.message))
    reasons = [f"conda-gpu pins {hold.name}, because {hold.why}." for hold in guard.holds if hold.name in involved]
    if reasons:
        yield str(Refusal(Cause.GUARDED, " ".join(reasons), _alternatives(prefix, guard, add)))


def advise(prefix: Path, link: Sequence[PackageRecord]) -> None:
    """Warn once if a solve in an unguarded environment cannot use the GPU. No other hook asks the driver."""
    from ..machine import detect
    from ..workflows.plain_solves import problems

    if context.subdir != prefixes.native_platform() or context.plugins.gpu_warnings is False:
        return
    try:
        machine = detect()
    except Refusal as broken:
        problem = broken.message.rstrip(".")
        spec = ""
    else:
        # CONDA_OVERRIDE_CUDA on a machine with no card means that the environment is for another machine.
        if not machine.gpus and os.environ.get("CONDA_OVERRIDE_CUDA"):
            return
        problem, spec = next(problems(machine, link), ("", ""))
    if problem:
        command = "gpu-install" if (prefix / "conda-meta" / "history").exists() else "gpu-create"
        line = " ".join(filter(None, ["conda", command, prefixes.as_option(prefix), spec]))
        output.warn(
            f"{problem}. `{line}` picks what fits. `conda config --set plugins.gpu_warnings false` ends these warnings."
        )


@cache
def _read_guard(prefix: Path) -> record.Record | None:
    """Return the guard's record, or None under --no-pin. A damaged record or lock gives one warning."""
    if context.ignore_pinned:
        return None
    repair = f"`conda gpu-install {prefixes.as_option(prefix)}` writes it again."
    try:
        guard = record.read(prefix)
        if guard and not record.lock_is_intact(prefix, guard):
            output.warn(f"the lock of {prefix} is damaged or was edited. {repair}")
    except (Refusal, OSError) as error:
        output.warn(f"{error} Only the pins guard the GPU stack now. {repair}")
        return None
    return guard


def _check_dependencies(prefix: Path, guard: record.Record, add: Collection[MatchSpec]) -> Refusal | None:
    """Return the refusal of a request whose every build depends on something that a hold rules out."""
    if not add:
        return None
    installed = _installed_builds(prefix)
    search = veto.DependencySearch(guard.holds, ChannelIndex(_channels_of_solve(add)), installed)
    for spec in sorted(add, key=str):
        obstacle = search.obstacle(spec)
        if not obstacle:
            continue
        alternatives = _alternatives(prefix, guard, add)
        if _needs_condas_framework(spec, obstacle):
            command = _command("gpu-install", prefix, ["--pip", wheel_name(spec.name)])
            alternatives.insert(0, Alternative(f"To install its wheel instead, if it has one: {command}"))
        elif spec.name not in installed and not search.obstacle(MatchSpec(spec.name)):
            command = _command("install", prefix, [spec.name])
            alternatives.insert(0, Alternative(f"To let conda choose a version that fits: {command}"))
        return Refusal(Cause.GUARDED, obstacle.explain(spec), alternatives)
    return None


def _needs_condas_framework(spec: MatchSpec, obstacle: veto.Obstacle) -> bool:
    """Tell whether a package needs conda's build of a framework that is installed from a wheel.

    Companions such as torchvision do not count, because gpu-install takes their wheels by itself.
    """
    framework = framework_of(obstacle.hold.name)
    if not framework or obstacle.hold.versions != NONE:
        return False
    return not any(spec.name in companion.names for companion in framework.companions)


def _installed_builds(prefix: Path) -> dict[str, PackageRecord]:
    """Return the name, version and build of each conda package. The names of the files in conda-meta say enough."""
    found = {}
    for path in prefix.glob("conda-meta/*-*-*.json"):
        name, version, build = path.stem.rsplit("-", 2)
        found[name] = PackageRecord(name=name, version=version, build=build, build_number=0)
    return found


def _channels_of_solve(add: Collection[MatchSpec]) -> list[str]:
    """Return conda's channels, with those that an environment file or a `channel::package` spec adds to them."""
    named = context._argparse_args.get("file") or []
    files = [named] if isinstance(named, str) else named
    channels = []
    for name in files:
        if name.endswith(".txt"):
            continue
        document = YAML(typ="base").load(read_text(os.path.expandvars(name), limit=_FILE_LIMIT))
        if isinstance(document, dict):
            channels += [os.path.expandvars(str(each)) for each in document.get("channels", ()) if each != "nodefaults"]
    channels += context.channels
    for spec in add:
        channel = spec.get_exact_value("channel")
        if channel:
            channels.append(channel.canonical_name)
    return channels


def _alternatives(prefix: Path, guard: record.Record, add: Collection[MatchSpec]) -> list[Alternative]:
    """Return the ways to get past the guard. gpu-install cannot help a command that adds nothing."""
    lift = f"conda gpu-install {prefixes.as_option(prefix)} --lift-guard"
    alternatives = [Alternative(f"To turn this check off, at the risk of breaking GPU support: {lift}")]
    if add:
        # gpu-install may change the version of a framework only if the command names it.
        named = {framework_of(spec.name) for spec in add}
        unnamed = [name for name in guard.frameworks if frameworks().get(name) not in named - {None}]
        command = _command("gpu-install", prefix, [*unnamed, *map(veto.spec_as_typed, sorted(add, key=str))])
        alternatives.insert(0, Alternative(f"To let conda-gpu look for builds that work together: {command}"))
    return alternatives


def _command(name: str, prefix: Path, arguments: Sequence[str]) -> str:
    """Return a conda command for this environment, with the channels that the user typed."""
    channels = []
    for channel in context._argparse_args.get("channel") or ():
        channels += ["-c", channel]
    return f"conda {name} {prefixes.as_option(prefix)} {as_typed([*channels, *arguments])}"

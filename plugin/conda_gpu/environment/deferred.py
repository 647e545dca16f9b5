"""Hands what cannot be locked to the environment's pip, once the stack is in place."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from ..catalogue.frameworks import framework_of
from ..conda_api import prefixes
from ..conda_api.activated import activated
from ..conda_api.installed import read_installed
from ..errors import Alternative, Cause, Refusal
from ..model import Deferred, Finding, Lock
from ..scrubbing import expand_scrubbed_variables, scrubbed
from ..wheels import IndexSettings
from .guard.holds import pip_constraints
from .layout import Layout
from .pip import pip_command, pip_variables

#: Lines of pip's output in a refusal.
_TAIL = 25


def check_present(deferred: Sequence[Deferred]) -> None:
    for each in deferred:
        if each.is_local and not Path(each.source).exists():
            beside = Alternative("A lock names a local requirement by its path from the lock: keep the two together.")
            raise Refusal(Cause.BAD_INPUT, f"The lock installs {each.source}, which is not there.", [beside])


def install_deferred(layout: Layout, deferred: Sequence[Deferred], settings: IndexSettings, offline: bool) -> None:
    """Tries both kinds of build: an isolated one gets the tools that it declares, and the other sees the framework."""
    # Compilers' packages set their flags on activation.
    variables = pip_variables(layout, activated(layout.prefix)) | _sources(settings, offline)
    if layout.lock.request.nvcc:
        variables["CUDA_HOME"] = str(layout.conda_libraries.parent)
    variables["PATH"] = os.pathsep.join([str(layout.python.parent), variables.get("PATH", "")])
    modes = (False, True) if layout.lock.request.nvcc else (True, False)
    # Those that a lock holds come first, since the others may depend on them.
    for group in ([each for each in deferred if each.locked], [each for each in deferred if not each.locked]):
        if len(group) == 1 or (group and _failure(layout, group, variables, isolated=modes[0])):
            _install_singly(layout, group, variables, modes)


def _install_singly(
    layout: Layout, deferred: Sequence[Deferred], variables: Mapping[str, str], modes: tuple[bool, bool]
) -> None:
    for each in deferred:
        if (first := _failure(layout, [each], variables, isolated=modes[0])) and (
            second := _failure(layout, [each], variables, isolated=modes[1])
        ):
            # A build that got as far as the stack, or as pip's resolver, has more to say than one that lacked a module.
            said = second if "No module named" in first else first
            nvcc = [Alternative("If it compiles CUDA code, add --nvcc.")] * (not layout.lock.request.nvcc)
            raise Refusal(
                Cause.INSTALL_FAILED, f"pip could not install {each} inside the stack's limits.\n{said}", nvcc
            )


def unfitted(layout: Layout) -> Iterator[Finding]:
    """The frameworks that pip brought along."""
    known = {framework_of(package.name) for package in layout.lock.packages}
    for framework in dict.fromkeys(map(framework_of, read_installed(layout.prefix).wheels)):
        if framework and framework not in known:
            message = f"pip installed {framework.title} as a dependency. It was not fitted, and may not use the GPU."
            fix = f"conda gpu-install {prefixes.as_option(layout.prefix)} {framework.name}"
            yield Finding(Cause.INCOMPATIBLE_PACKAGE, "warning", message, fix)


def _failure(layout: Layout, deferred: Sequence[Deferred], variables: Mapping[str, str], *, isolated: bool) -> str:
    """What pip said, or nothing where it succeeded."""
    arguments = ["install", "--src", str(layout.prefix / "src"), "-r", "sources.txt", "-c", "limits.txt"]
    arguments += [] if isolated else ["--no-build-isolation"]
    if all(each.locked for each in deferred):
        arguments.append("--no-deps")
    # Addresses go in a file, where other users cannot see their credentials. Paths would be misread there.
    for each in (each for each in deferred if each.is_local):
        arguments += [*["-e"] * each.editable, each.source + each.extras]
    with tempfile.TemporaryDirectory() as folder:
        lines = [_line(each) for each in deferred if not each.is_local]
        for name, text in (("sources.txt", lines), ("limits.txt", _limits(layout.lock))):
            Path(folder, name).write_text("\n".join(text), encoding="utf-8-sig")
        done = subprocess.run(
            [*pip_command(layout), *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    said = "\n".join(done.stdout.decode(errors="replace").strip().splitlines()[-_TAIL:])
    return scrubbed(said or f"It ended with status {done.returncode}.") if done.returncode else ""


def _line(each: Deferred) -> str:
    address = expand_scrubbed_variables(each.written or each.source)
    if "://" not in address or " @ " in address:
        return address
    if not each.editable:
        return f"{each.name}{each.extras} @ {address}" if each.name else address
    if each.name and "egg=" not in address:
        address += f"{'&' if '#' in address else '#'}egg={each.name}"
    return f"-e {address}{each.extras}"


def _limits(lock: Lock) -> list[str]:
    """Return the guard's limits, the request's own ranges, and the version of each wheel that pip must not replace."""
    limits = [*pip_constraints(lock)]
    for requirement in map(Requirement, (*lock.request.pip, *lock.constraints)):
        if requirement.specifier and not framework_of(requirement.name):
            requirement.extras = set()
            limits.append(str(requirement))
    limits += [f"{each.name}=={each.version}" for each in lock.managed_by("pip") if each.name in lock.tied]
    return limits


def _sources(settings: IndexSettings, offline: bool) -> dict[str, str]:
    """The plan's own, as variables, which reach the pip that fills an isolated build too."""
    variables = {
        "PIP_INDEX_URL": settings.index_url,
        "PIP_EXTRA_INDEX_URL": " ".join(settings.extra_index_urls),
        "PIP_FIND_LINKS": " ".join(settings.find_links),
        "PIP_NO_INDEX": "1" * (settings.no_index or offline),
        "PIP_TRUSTED_HOST": " ".join(settings.trusted_hosts),
        "PIP_CERT": settings.cert,
        "PIP_CLIENT_CERT": settings.client_cert,
        "PIP_PROXY": settings.proxy,
        "PIP_TIMEOUT": str(settings.timeout),
        "PIP_RETRIES": str(settings.retries),
        "PIP_NO_INPUT": "1",
    }
    return {name: value for name, value in variables.items() if value}

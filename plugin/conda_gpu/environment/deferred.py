"""Installs the deferred requirements, such as repositories and folders, with pip once the GPU stack is in place."""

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

#: How many of the last lines of pip's output a refusal quotes.
_TAIL = 25


def check_present(deferred: Sequence[Deferred]) -> None:
    """Refuse a local requirement whose path does not exist."""
    for each in deferred:
        if each.is_local and not Path(each.source).exists():
            beside = Alternative("A lock names a local requirement by its path from the lock: keep the two together.")
            raise Refusal(Cause.BAD_INPUT, f"The lock installs {each.source}, which is not there.", [beside])


def install_deferred(layout: Layout, deferred: Sequence[Deferred], settings: IndexSettings, offline: bool) -> None:
    """Install requirements with the environment's pip, trying with and without build isolation.

    An isolated build gets the tools that it declares. A build without isolation sees the installed framework.
    """
    # Compilers' packages set their flags on activation.
    variables = pip_variables(layout, activated(layout.prefix)) | index_variables(settings, offline)
    if layout.lock.request.nvcc:
        variables["CUDA_HOME"] = str(layout.conda_libraries.parent)
    variables["PATH"] = os.pathsep.join([str(layout.python.parent), variables.get("PATH", "")])
    isolated = not layout.lock.request.nvcc
    locked = [each for each in deferred if each.locked]
    unlocked = [each for each in deferred if not each.locked]
    # The locked ones come first, because the others may depend on them.
    for group in (locked, unlocked):
        if len(group) > 1 and not _try_install(layout, group, variables, isolated=isolated):
            continue
        for each in group:
            _install_one(layout, each, variables, isolated_first=isolated)


def _install_one(layout: Layout, requirement: Deferred, variables: Mapping[str, str], *, isolated_first: bool) -> None:
    first = _try_install(layout, [requirement], variables, isolated=isolated_first)
    if not first:
        return
    second = _try_install(layout, [requirement], variables, isolated=not isolated_first)
    if not second:
        return
    # A build that only lacked a module says less than one that got as far as the framework or pip's resolver.
    output = second if "No module named" in first else first
    alternatives = [] if layout.lock.request.nvcc else [Alternative("If it compiles CUDA code, add --nvcc.")]
    message = f"pip could not install {requirement}. Its output follows.\n{output}"
    raise Refusal(Cause.INSTALL_FAILED, message, alternatives)


def unplanned_frameworks(layout: Layout) -> Iterator[Finding]:
    """Yield a warning for each framework that pip installed as a dependency, and that the lock does not have."""
    known = {framework_of(package.name) for package in layout.lock.packages}
    for framework in dict.fromkeys(map(framework_of, read_installed(layout.prefix).wheels)):
        if framework and framework not in known:
            message = f"pip installed {framework.title} as a dependency. It was not fitted, and may not use the GPU."
            fix = f"conda gpu-install {prefixes.as_option(layout.prefix)} {framework.name}"
            yield Finding(Cause.INCOMPATIBLE_PACKAGE, "warning", message, fix)


def _try_install(layout: Layout, deferred: Sequence[Deferred], variables: Mapping[str, str], *, isolated: bool) -> str:
    """Run `pip install`. Return the end of its output if it failed, or "" if it succeeded."""
    arguments = ["install", "--src", str(layout.prefix / "src"), "-r", "sources.txt", "-c", "limits.txt"]
    if not isolated:
        arguments.append("--no-build-isolation")
    if all(each.locked for each in deferred):
        arguments.append("--no-deps")
    # Addresses go in a file, where other users cannot see their credentials. Paths would be misread there.
    lines = []
    for each in deferred:
        if not each.is_local:
            lines.append(_requirement_line(each))
        elif each.editable:
            arguments += ["-e", each.source + each.extras]
        else:
            arguments.append(each.source + each.extras)
    with tempfile.TemporaryDirectory() as folder:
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


def _requirement_line(each: Deferred) -> str:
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


def index_variables(settings: IndexSettings, offline: bool) -> dict[str, str]:
    """Return the plan's index settings as variables. Unlike options, these also reach the pip of an isolated build."""
    variables = {
        "PIP_INDEX_URL": settings.index_url,
        "PIP_EXTRA_INDEX_URL": " ".join(settings.extra_index_urls),
        "PIP_FIND_LINKS": " ".join(settings.find_links),
        "PIP_NO_INDEX": "1" if settings.no_index or offline else "",
        "PIP_TRUSTED_HOST": " ".join(settings.trusted_hosts),
        "PIP_CERT": settings.cert,
        "PIP_CLIENT_CERT": settings.client_cert,
        "PIP_PROXY": settings.proxy,
        "PIP_TIMEOUT": str(settings.timeout),
        "PIP_RETRIES": str(settings.retries),
        "PIP_NO_INPUT": "1",
    }
    return {name: value for name, value in variables.items() if value}

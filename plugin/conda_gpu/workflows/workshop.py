"""Build sources in temporary environments, so that the user's is not touched until every wheel is there."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from urllib.parse import urldefrag

from conda.base.context import context

from ..builder import cache, editables, expected, metadata, msvc, toolchain, variables, wheel_files
from ..builder.backend import BuildEnvironment, build_wheel
from ..builder.cache import Built
from ..builder.reader import SourceReader, is_folder, subdirectory
from ..builder.repositories import Repository
from ..builder.running import Runner
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import project_name
from ..catalogue.ranges import order
from ..conda_api.activated import activated, after_script
from ..conda_api.compilers import Compilers, compilers_in
from ..environment import locating, temporary
from ..environment.deferred import index_variables
from ..environment.layout import Layout
from ..environment.pip import pip_command, pip_variables
from ..errors import Cause, Refusal
from ..model import Lock, Package
from ..scrubbing import scrubbed
from ..wheels import WheelIndex


class Workshop:
    """The temporary environments of one lock. Each is made when a build first needs it."""

    def __init__(
        self,
        folder: Path,
        lock: Lock,
        located: Sequence[Package],
        index: WheelIndex,
        reader: SourceReader,
        progress: Callable[[str], None],
    ) -> None:
        """`located` has the lock's packages other than its sources, with the addresses to fetch them from."""
        self._folder = folder
        self._lock = lock
        self._located = located
        self._index = index
        self._reader = reader
        self._progress = progress
        #: The wheels that have been built, and are not in the whole environment yet. A later build may import them.
        self.waiting: list[Package] = []

    def build(self, package: Package, place: Path | None, in_place: bool, key: str) -> Built:
        """Build a source. An editable one is built for `place`, and with `in_place` from the files that lie there."""
        failures = []
        for number, environment in enumerate(self._environments(package)):
            scratch = self._folder / f"{package.name}-{number}"
            (scratch / "result").mkdir(parents=True)
            log = cache.log_of(package, key, number)
            self._progress(f"Building {expected.title(package)}. The log is {log}")
            try:
                return self._attempt(
                    package, place, in_place, environment, scratch, Runner(expected.title(package), log, self._progress)
                )
            except Refusal as refusal:
                if refusal.cause is not Cause.BUILD_FAILED:
                    raise
                failures.append(refusal)
        # The attempt with conda's compilers, or else with every package at hand, had the best chance.
        raise failures[0 if toolchain.compiles(package) else -1]

    def _attempt(
        self,
        package: Package,
        place: Path | None,
        in_place: bool,
        environment: BuildEnvironment,
        scratch: Path,
        runner: Runner,
    ) -> Built:
        assert package.recipe
        source, built = package.recipe.source, Built(scratch / "result")
        tree = place if place and in_place else self._reader.tree(package, scratch / "source")
        with editables.collecting(tree, built.in_place) if place and in_place else nullcontext():
            wheel = build_wheel(tree, source, environment, scratch / "backend", runner)
        try:
            metadata.of_wheel(wheel)
        except (ValueError, OSError, zipfile.BadZipFile) as error:
            raise runner.refusal(f"Its wheel cannot be read: {error}.") from None
        shutil.move(wheel, built.folder)
        if source.location:
            origin = {"{info}/direct_url.json": json.dumps(_direct_url(package, place)).encode()}
            wheel_files.rewrite(built.wheel, origin, wheel_files.moving(tree, place or tree))
        if place and not in_place:
            (scratch / "source").rename(built.checkout)
        return built

    def _environments(self, package: Package) -> Iterator[BuildEnvironment]:
        """Yield the environments to try a build in. A later one is made only if the build fails."""
        assert package.recipe
        if not toolchain.compiles(package):
            if not (package.recipe.framework or self._lock.request.nvcc):
                yield self._environment(package, self._python_alone, Compilers())
                if not self.waiting and len(self._python_alone.lock.packages) == len(self._located):
                    return
            yield self._environment(
                package, self._with_wheels(), compilers_in(self._whole.prefix, windows=self._whole.windows)
            )
            return
        yield self._environment(package, self._with_wheels(), self._compilers(package))
        # conda's compilers do not see the system's libraries, such as MPI.
        uses_stack = package.recipe.framework or toolchain.uses_nvcc(package, self._lock)
        if not uses_stack and self._lock.toolchain and shutil.which("cc"):
            yield self._environment(package, self._whole, Compilers())

    def _environment(self, package: Package, layout: Layout, compilers: Compilers) -> BuildEnvironment:
        inherited = activated(layout.prefix)
        if sys.platform == "win32" and toolchain.compiles(package):
            script = msvc.find(package.name, runtime_of(self._lock)[0])
            inherited = after_script(script, inherited) | {"DISTUTILS_USE_SDK": "1"}
        inherited["PATH"] = os.pathsep.join([str(layout.python.parent), inherited.get("PATH", "")])
        inherited["CMAKE_PREFIX_PATH"] = os.pathsep.join(
            filter(None, [str(layout.prefix), inherited.get("CMAKE_PREFIX_PATH")])
        )
        chosen = pip_variables(layout, variables.for_build(package, self._lock, inherited, compilers))
        frameworks = {
            project_name(each.name, each.manager): each for each in layout.lock.packages if framework_of(each.name)
        }
        held = [f"{name}=={each.version}" for name, each in frameworks.items()]
        chosen |= index_variables(self._index.settings, context.offline)
        python = order(self._lock.python)
        if compilers.host and python < order("3.10"):
            # conda's older Pythons link with --sysroot=/, under which conda's compilers find no C library.
            for name, compiler in (("LDSHARED", chosen["CC"]), ("LDCXXSHARED", chosen.get("CXX", "g++"))):
                chosen.setdefault(name, f"{compiler} -pthread -shared -L{shlex.quote(str(layout.conda_libraries))}")
        return BuildEnvironment(layout.python, pip_command(layout), chosen, held, python < order("3.8"))

    def _compilers(self, package: Package) -> Compilers:
        if self._lock.request.nvcc and not toolchain.uses_nvcc(package, self._lock):
            return compilers_in(self._whole.prefix, windows=self._whole.windows)
        own = self._toolchain
        cuda = runtime_of(self._lock)[0]
        if not (cuda and toolchain.needs_system_nvcc(package, self._lock)):
            return own
        nvcc = toolchain.system_nvcc(cuda, toolchain.cards_of(self._lock.machines))
        assert nvcc, "`check_possible` has looked for it"
        paths = {"PATH": [*own.paths.get("PATH", ()), nvcc.parent]}
        return Compilers({"CUDA_HOME": nvcc.parents[1], "CUDACXX": nvcc}, own.host, paths)

    @cached_property
    def _toolchain(self) -> Compilers:
        prefix = self._folder / "compilers"
        if self._lock.toolchain:
            self._progress("Setting up the compilers")
            temporary.add_toolchain(prefix, locating.on_own_channels(self._lock.toolchain, self._lock.platform))
        return compilers_in(prefix, windows=self._lock.platform.startswith("win-"))

    @cached_property
    def _python_alone(self) -> Layout:
        return temporary.add_packages(
            self._folder / "python", self._lock, temporary.python_alone(self._located), self._index
        )

    @cached_property
    def _whole(self) -> Layout:
        self._progress("Setting up an environment to build in")
        return temporary.add_packages(self._folder / "whole", self._lock, self._located, self._index)

    def _with_wheels(self) -> Layout:
        layout = self._whole
        if self.waiting:
            temporary.add_wheels(layout, self.waiting, self._index)
            self.waiting = []
        return layout


def _direct_url(package: Package, place: Path | None) -> dict[str, object]:
    """Describe where a wheel came from, as PEP 610 has it. `pip freeze` shows that."""
    assert package.recipe
    source = package.recipe.source
    if place:
        return {"url": place.as_uri(), "dir_info": {"editable": True}}
    if is_folder(source):
        return {"url": package.url, "dir_info": {}}
    inner = {"subdirectory": subdirectory(source)} if subdirectory(source) else {}
    if source.is_repository:
        return {
            "url": scrubbed(Repository.of(source).url),
            "vcs_info": {"vcs": "git", "commit_id": package.recipe.commit},
            **inner,
        }
    url = Path(source.location).as_uri() if source.is_local else urldefrag(source.location).url
    return {"url": url, "archive_info": {"hashes": {"sha256": package.sha256}}, **inner}

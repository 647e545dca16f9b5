"""Find the Pythons that a request can be installed on, but on which some part of it would not work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from conda.models.match_spec import MatchSpec

from ..catalogue import packages
from ..catalogue.frameworks import Build, rows_for
from ..catalogue.ranges import contains, intersect, order
from ..conda_api.dependencies import needs
from .problem import Problem


class FeatureLost(NamedTuple):
    """A feature of a build, such as `torch.compile`, needs an older Python."""

    build: Build
    feature: str
    newest_python: str


class CannotEmbed(NamedTuple):
    """A package loads Python into its own process, and the channels have no shared library for this Python."""

    package: str
    python: str


Drawback = FeatureLost | CannotEmbed


class Pythons:
    """Judge Pythons, each given as `major.minor`, for one problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def suits(self, builds: Iterable[Build], python: str) -> bool:
        """Say whether a Python is a first choice. The installed one always is, since changing it changes everything."""
        return python == self._problem.preferred.python or not any(self.drawbacks(builds, python))

    def drawbacks(self, builds: Iterable[Build], python: str) -> Iterator[Drawback]:
        """Yield each thing that would not work on a Python."""
        for build in builds:
            for limit in rows_for(build.framework.python_limits, build.version):
                if order(python) > order(limit.newest):
                    yield FeatureLost(build, limit.feature, limit.newest)
        if self._library_is_apart(python) and self._embedder and not self.library_specs(python):
            yield CannotEmbed(self._embedder, python)

    def library_specs(self, python: str) -> list[MatchSpec]:
        """Return the specs of Python and of its shared library, where the channels have that as a package of its own.

        Every environment gets it, because an R or a Julia outside the environment may load this Python too.
        """
        if not self._library_is_apart(python):
            return []
        problem = self._problem
        # The library does not depend on Python, so nothing else makes their versions agree.
        build = f"*_cp{python.replace('.', '')}"
        versions = intersect(f"{python}.*", problem.request.versions("python"))
        libraries = problem.channels.matching(MatchSpec(name="libpython", version=versions, build=build))
        with_library = {record.version for record in libraries if "rc" not in record.version}
        interpreters = problem.installable(MatchSpec(name="python", version=versions, build=build))
        if interpreters and not self._embedder:
            # Nothing here needs the library, so it is no reason to take another patch release.
            interpreters = [problem.preferred.best_of(interpreters)]
        paired = [record for record in interpreters if record.version in with_library]
        if not paired:
            return []
        exact = f"=={problem.preferred.best_of(paired).version}"
        return [MatchSpec(name="python", version=exact), MatchSpec(name="libpython", version=exact, build=build)]

    def _library_is_apart(self, python: str) -> bool:
        # Windows' python.exe cannot run without its DLL, so there the two are one package.
        return contains(packages.PYTHONS_WITHOUT_LIBPYTHON, python) and not self._problem.windows

    @cached_property
    def _embedder(self) -> str | None:
        """A package of the request or the environment that loads Python into its own process."""
        problem = self._problem
        for name in packages.EMBED_PYTHON:
            if problem.preferred.find(name):
                return name
        for item in problem.request.of("other"):
            records = problem.channels.matching(item.spec) if item.spec else []
            for name in packages.EMBED_PYTHON:
                if item.name == name or (records and needs(problem.preferred.best_of(records), name) is not None):
                    return name
        return None

"""Pythons that a request can be installed on, and on which some part of it would not work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from conda.models.match_spec import MatchSpec

from ..catalogue import packages
from ..catalogue.frameworks import Build
from ..catalogue.ranges import contains, intersect, order
from ..conda_api.dependencies import needs
from .search import Search


class Pythons:
    """Judge Pythons, each given as `major.minor`, for one search."""

    def __init__(self, search: Search) -> None:
        self._search = search

    def suits(self, builds: Iterable[Build], python: str) -> bool:
        """Say whether a Python is a first choice. The installed one always is, since changing it changes everything."""
        return python == self._search.present_python or not any(self.drawbacks(builds, python))

    def drawbacks(self, builds: Iterable[Build], python: str) -> Iterator[str]:
        """Yield a clause for each thing that would not work on a Python."""
        for build in builds:
            for feature, newest in build.python_limits.items():
                if order(python) > order(newest):
                    yield f"{feature} of {build} needs Python {newest} or older"
        if self._library_is_apart(python) and self._embedder and not self.library_specs(python):
            yield f"{self._embedder} cannot start Python {python}, since the channels have no libpython for it"

    def library_specs(self, python: str) -> list[MatchSpec]:
        """Return the specs of Python and of its shared library, where the channels have that as a package of its own.

        Every environment gets it, because an R or a Julia outside the environment may load this Python too.
        """
        if not self._library_is_apart(python):
            return []
        search = self._search
        # The library does not depend on Python, so nothing else makes their versions agree.
        build = f"*_cp{python.replace('.', '')}"
        versions = intersect(f"{python}.*", search.request.versions("python"))
        libraries = search.channels.matching(MatchSpec(name="libpython", version=versions, build=build))
        with_library = {record.version for record in libraries if "rc" not in record.version}
        spec = MatchSpec(name="python", version=versions, build=build)
        interpreters = search.channels.installable(spec, search.system_limits)
        if interpreters and not self._embedder:
            # Nothing here needs the library, so it is no reason to take another patch release.
            interpreters = [search.best_of(interpreters)]
        paired = [record for record in interpreters if record.version in with_library]
        if not paired:
            return []
        exact = f"=={search.best_of(paired).version}"
        return [MatchSpec(name="python", version=exact), MatchSpec(name="libpython", version=exact, build=build)]

    def _library_is_apart(self, python: str) -> bool:
        # Windows' python.exe cannot run without its DLL, so there it always comes.
        return contains(packages.LIBPYTHON_APART, python) and not self._search.machines[0].windows

    @cached_property
    def _embedder(self) -> str | None:
        """Return a package of the request or the environment that loads Python into its own process."""
        search = self._search
        for name in packages.EMBED_PYTHON:
            if search.present(name):
                return name
        for item in search.request.of("other"):
            records = search.channels.matching(item.spec) if item.spec else []
            for name in packages.EMBED_PYTHON:
                if item.name == name or (records and needs(search.best_of(records), name) is not None):
                    return name
        return None

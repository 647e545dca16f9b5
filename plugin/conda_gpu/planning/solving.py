"""One way through the two solvers: conda first, inside the wheels' limits, and then the wheels on its result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import packages
from ..catalogue.ranges import intersect, order, series
from ..catalogue.rules import Misfit
from ..conda_api import solver
from ..conda_api.dependencies import needed, needs, ruled_out_by
from ..conda_api.records import to_package
from ..errors import Cause
from ..model import Package
from ..wheels import Unresolvable, resolve
from .recipe import Recipe
from .search import Blame, Rejected, Search

#: A solve takes seconds, and a request that cannot work could otherwise cost hundreds.
MAX_SOLVES = 16


class OutOfSolves(Exception):
    pass


class Solving:
    """Solves recipes, and remembers from each failure which later ones cannot work."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._left = MAX_SOLVES
        self._pythons: dict[tuple[object, ...], str | Misfit] = {}
        self._failed: dict[tuple[object, ...], Blame] = {}

    def solve(self, recipe: Recipe) -> tuple[Package, ...]:
        """Everything that the environment will hold. Raises Rejected."""
        # Patch releases mostly ask the same of the solvers.
        builds = [(build.framework, build.release, build.manager, build.local) for build in recipe.builds]
        key = (*builds, recipe.python, *recipe.limits.items(), *map(str, recipe.specs))
        if key in self._failed:
            raise Rejected(self._failed[key])
        if self._failed:
            self._rule_out(recipe)
        self._search.report(f"Solving for {recipe} on Python {recipe.python}")
        try:
            try:
                return self._both_halves(recipe, recipe.shared)
            except solver.Unsolvable:
                if not set(recipe.shared) - {spec.name for spec in recipe.specs}:
                    raise
                return self._both_halves(recipe, ())
        except solver.Unsolvable as error:
            self._failed[key] = _unsolved(f"conda finds no solution for {recipe} on Python {recipe.python}", error)
            if self._search.steering.soft & set(self._failed[key].names):
                raise Rejected(self._failed[key]) from None
            self._rule_out(recipe)  # Its explanation, where it has one, is free of our own pins.
        except Unresolvable as error:
            cause = Cause.NOT_IN_CHANNELS if error.missing else Cause.CONFLICT
            self._failed[key] = Blame(
                cause,
                f"with {recipe} on Python {recipe.python}, {str(error).rstrip('.')}",
                names=(error.name, *(who.split()[0] for _, who in error.demands if who)),
                by="wheels",
                missing=error.demands[0][0] if error.missing else None,
            )
        raise Rejected(self._failed[key])

    def _both_halves(self, recipe: Recipe, shared: Sequence[str]) -> tuple[Package, ...]:
        search = self._search
        recipe = replace(recipe, limits=dict(recipe.limits))
        while True:
            records = self._conda([*recipe.specs, *map(MatchSpec, shared)], recipe.limits, recipe.python)
            python = next(record.version for record in records if record.name == "python")
            try:
                wheels = resolve(
                    search.wheels,
                    search.target(python),
                    recipe.wanted,
                    constraints=recipe.constraints,
                    provided=dict.fromkeys(search.steering.deferred, "") | _provided(recipe, records),
                    source_only=packages.SOURCE_ONLY,
                    preferred={name: wheel.version for name, wheel in search.installed.wheels.items()},
                )
            except Unresolvable as error:
                # A wheel further down may have a limit that conda was not told of.
                before = dict(recipe.limits)
                for requirement, _ in error.demands:
                    if error.provided and not requirement.specifier.contains(error.provided, prereleases=True):
                        recipe.limit_like(requirement)
                        break
                if recipe.limits == before:
                    raise
            else:
                return (*map(to_package, records), *wheels)

    def _rule_out(self, recipe: Recipe) -> None:
        """Solves the user's own packages with Python left open, which settles many recipes at once."""
        request = self._search.request
        specs = request.conda_specs("python", "other")
        if not request.conda_specs("other"):
            return
        pythons = intersect(*("|".join(f"{python}.*" for python in build.release.pythons) for build in recipe.builds))
        limits = {name: versions for name, versions in recipe.limits.items() if not name.startswith("python")}
        for bounds in ({}, limits | {"python": intersect(pythons, request.versions("python"))}):
            key = tuple(bounds.items())
            if key not in self._pythons:
                try:
                    records = self._conda([MatchSpec("python"), *specs], bounds)
                    self._pythons[key] = next(series(r.version) for r in records if r.name == "python")
                except solver.Unsolvable as error:
                    beside = f" beside {recipe}" if bounds else ""
                    message = f"conda finds no solution for {request.wording('python', 'other')}{beside}"
                    self._pythons[key] = _unsolved(message, error)
            newest = self._pythons[key]
            if isinstance(newest, Misfit):
                raise Rejected(newest)
            if bounds and order(recipe.python) > order(newest):
                raise Rejected(Misfit(Cause.CONFLICT, f"the other packages need Python {newest} or older"))

    def _conda(
        self, specs: Sequence[MatchSpec], limits: Mapping[str, str], python: str | None = None
    ) -> tuple[PackageRecord, ...]:
        if not self._left:
            raise OutOfSolves
        self._left -= 1
        pins = [MatchSpec(name=name, version=versions) for name, versions in limits.items()]
        if python:  # Wheels are built for CPython with its lock: neither PyPy nor a free-threaded build.
            suffix = "m" if order(python) < order("3.8") else ""
            pins.append(MatchSpec(name="python_abi", build=f"*_cp{python.replace('.', '')}{suffix}"))
        search = self._search
        bounds = search.system_limits | dict(limits)
        keep = [record for record in search.installed.records.values() if python and not ruled_out_by(record, bounds)]
        records = solver.solve(search.channels, specs, [*pins, *search.pins], keep, explain=search.explained)
        return needed(records, (spec.name for spec in specs)) if search.installed.wishes else records


def _unsolved(message: str, error: solver.Unsolvable) -> Blame:
    # libmamba ends with a list of every pin, guilty or not.
    words = map(packages.wheel_name, re.findall(r"[a-z][\w.-]*", str(error).partition("Pins seem")[0]))
    return Blame(Cause.CONFLICT, f"{message}:\n{error}", names=tuple(dict.fromkeys(words)), by="conda")


def _provided(recipe: Recipe, records: Iterable[PackageRecord]) -> dict[str, str]:
    """What the wheel resolver should take as installed. conda has C libraries with Python packages' names."""
    provided = {packages.wheel_name(r.name): r.version for r in records if needs(r, "python") is not None}
    # A wheel may ask for the framework under another of its names, which must not bring a second copy.
    wanted = {each.requirement.name for each in recipe.wanted}
    provided |= packages.BACKPORTS
    return provided | {
        n: build.version for build in recipe.builds for n in build.framework.all_names if n not in wanted
    }

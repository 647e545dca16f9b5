"""Check a project's imports against the files of the planned releases, and find releases in which they hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice

from packaging.version import InvalidVersion, Version

from ..catalogue import python_names
from ..errors import Refusal
from ..wheels import DistFile, Target, WheelIndex
from .code import Code, Use
from .code.releases import holds, may_be_lost_module, range_that_holds
from .limits import Limit, title

_Test = Callable[[Version], bool]

_THREADS = 8
#: So many failing imports of one package are looked into. Each costs a search of its releases.
MAX_SEARCHES = 3


class ImportLimits:
    """Finds limits for one project. It asks the index only about packages that are in a plan."""

    def __init__(self, code: Code, index: WheelIndex, targets: Sequence[Target]) -> None:
        """`targets` has one for each Python. A release has the same modules on all of them."""
        self._index = index
        self._targets = targets
        self._imports = [use for use in code.imports() if "." in use.name]

    def broken_by(self, planned: Mapping[str, str]) -> list[Limit]:
        """Return a limit for each import that fails on the planned versions, and that works on another."""
        by_package = defaultdict(list)
        for use in self._imports:
            package = next((name for name in python_names.packages_of(use.top) if name in planned), None)
            if package and python_names.shows_in_files(use.name) and not _fails_by_row(use, planned[package]):
                by_package[package].append(use)
        with ThreadPoolExecutor(_THREADS) as pool:
            found = pool.map(lambda name: self._of_package(name, planned[name], by_package[name]), by_package)
            return [limit for limits in found for limit in limits]

    def _of_package(self, package: str, planned: str, uses: Sequence[Use]) -> list[Limit]:
        limits = []
        # The plan may have the package from conda while the index is out of reach.
        with suppress(Refusal, InvalidVersion):
            chosen = Version(planned)
            file = self._file(package, chosen)
            for use, works in islice(self._suspects(package, file, uses) if file else (), MAX_SEARCHES):
                specifier = range_that_holds(chosen, self._releases(package), works)
                if specifier:
                    limits.append(Limit(package, specifier, _why(package, use, specifier)))
        return limits

    def _suspects(self, package: str, file: DistFile, uses: Sequence[Use]) -> Iterator[tuple[Use, _Test]]:
        """Yield the imports that fail with a wheel, then those that may. Each comes with the test of other releases."""
        contents = self._index.contents
        for use in uses:
            if holds(contents, file, use) is False:
                yield use, partial(self._works, package, use)
        for use in uses:
            if holds(contents, file, use) is None and may_be_lost_module(contents, file, use):
                yield use, partial(self._has_module, package, use)

    def _has_module(self, package: str, use: Use, version: Version) -> bool:
        file = self._file(package, version)
        return file is not None and use.name in (self._index.contents.modules(file) or ())

    def _releases(self, package: str) -> list[Version]:
        listed = [each for each in self._index.versions(package) if not (each.is_prerelease or each.local)]
        return sorted(version for version in listed if self._file(package, version))

    def _works(self, package: str, use: Use, version: Version) -> bool:
        file = self._file(package, version)
        return bool(file and holds(self._index.contents, file, use))

    def _file(self, package: str, version: Version) -> DistFile | None:
        files = (file for target in self._targets for file in self._index.wheels(package, version, target))
        return next((file for file in files if not file.yanked), None)


def _fails_by_row(use: Use, version: str) -> bool:
    row = python_names.row_of(use.name)
    return row is not None and not Limit(row.package, row.versions, "").allows(version)


def _why(package: str, use: Use, specifier: str) -> str:
    release = f"{title(package)} {specifier.lstrip('<>=')}"
    change = f"came with {release}" if specifier.startswith(">") else f"{release} no longer has"
    return f"{use.where} imports {use.name}, which {change}"

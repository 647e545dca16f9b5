"""Present all configured indexes and find-links locations as one index."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import requests
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version

from ..errors import Cause, Refusal
from ..model import Package
from ..storage import Cache
from .addresses import file_name, is_local, local_path, without_user
from .background import Background
from .contents import WheelContents
from .files import DistFile, build_number, canonical, wheel_tag
from .lenient import parse_requirement
from .listing import Listing, Project
from .metadata import MetadataReader
from .pages import Link, Page
from .settings import IndexSettings
from .sources import ListingReader, Source, retired_index_warnings, sources_of
from .store import FileStore, Item
from .target import Target
from .transport import Transport

_THREADS = 8


class WheelIndex:
    """Lists files and reads their metadata. Answers are kept for the object's life. It is thread-safe."""

    def __init__(
        self,
        settings: IndexSettings,
        session_for: Callable[[str], requests.Session],
        cache_dir: Path,
        offline: bool = False,
    ) -> None:
        transport = Transport(settings, session_for, offline)
        self.settings = settings
        self.add_credentials = transport.add_credentials
        self.sources = sources_of(settings)
        self._addresses = [without_user(address) for address in settings.addresses]
        self._hashes = set(settings.hashes)
        self._remembered_links: list[Link] = []
        self.store = FileStore(transport, cache_dir)
        self.contents = WheelContents(transport, Cache(cache_dir / "contents-v1"))
        self.unpacked = self.store.unpacked
        self._prefetched: set[str] = set()
        self.background = Background(_THREADS)
        self._listings = ListingReader(transport, Cache(cache_dir / "listings-v1"), self.background)
        self._metadata = MetadataReader(transport, Cache(cache_dir / "metadata-v1"), self.store, self.background)

    def __enter__(self) -> WheelIndex:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop fetching ahead, without waiting for what is under way."""
        self.background.close()

    def warnings(self) -> list[str]:
        """Return a warning for each source that has been skipped so far."""
        return [*retired_index_warnings(self.settings), *self._listings.warnings()]

    def remember(self, packages: Sequence[Package]) -> None:
        """Offer these packages' files too, even if no source lists them. Call this before any lookup."""
        self._remembered_links += [Link(package.filename, package.url, package.sha256) for package in packages]
        self._hashes |= {package.sha256 for package in packages if package.sha256}

    def prefetch(self, names: Iterable[str]) -> None:
        """Start to fetch these listings and return at once. An error is raised only when a listing is used."""
        for name in sorted(set(names) - self._prefetched):
            self._prefetched.add(name)
            self.background.start(partial(self.project, name))

    def versions(self, name: str) -> Sequence[Version]:
        """Return all versions, newest first, or nothing if no source knows the project.

        Pre-releases, yanked versions and versions for other platforms are included.
        """
        return self.project(name).versions

    def best_file(self, name: str, version: Version | str, target: Target) -> DistFile | None:
        """Return the wheel that pip would choose on the target. Yanked wheels are skipped."""
        for file in self.wheels(name, Version(str(version)), target):
            # A wheel built for exactly this Python needs no check of Requires-Python, which might download it.
            if not file.yanked and (f"-{target.abi}-" in file.filename or self.runs_on(file, target)):
                return file
        return None

    def requirements(self, file: DistFile) -> Sequence[Requirement]:
        """Return a wheel's Requires-Dist, with the markers unevaluated."""
        if not file.is_wheel:
            raise Refusal(Cause.BAD_INPUT, f"What {file.filename} requires cannot be known without running its code.")
        return self.background.once(("requirements", file.url), lambda: self._parse_requirements(file))

    def project(self, name: str) -> Project:
        return self.background.once(("project", canonical(name)), lambda: self._read_project(name))

    def wheels(self, name: str, version: Version, target: Target, *, namesakes: bool = False) -> list[DistFile]:
        """Return the wheels that suit the target as far as the listing tells, best first and yanked ones last.

        If several files have the same name, only the first is returned, unless `namesakes` is set.
        """
        ranked = []
        for rank, file in self.project(name).suitable(version, target, namesakes=namesakes):
            requested = file.url in self._addresses or file.sha256 in self._hashes
            ranked.append(((file.yanked, not requested, rank, -build_number(file.filename)), file))
        return [file for _, file in sorted(ranked, key=lambda pair: pair[0])]

    def sdists(self, name: str, version: Version, target: Target) -> list[DistFile]:
        project = self.project(name)
        files = (
            project.file(version, base, link)
            for base, link in project.links(version)
            if not wheel_tag(link.filename) and target.admits(link.requires_python)
        )
        return sorted(filter(None, files), key=lambda file: file.yanked)

    def files(self, name: str, version: Version, target: Target) -> list[DistFile]:
        """Return a version's wheels, and then its sdists."""
        return [*self.wheels(name, version, target), *self.sdists(name, version, target)]

    def is_named(self, name: str) -> bool:
        """Return whether the request names a package's very file or folder, whatever version that has."""
        return False

    def prefers_source(self, name: str, target: Target) -> bool:
        """Return whether a newer source comes before an older wheel."""
        return False

    def buildable(self, name: str, version: Version, target: Target, allowed: Iterable[Specifier]) -> list[DistFile]:
        """Return the sources that may be built for a release with no wheel. `allowed` has the versions that will do."""
        return []

    def knows_requirements(self, file: DistFile) -> bool:
        return file.is_wheel

    def runs_on(self, file: DistFile, target: Target) -> bool:
        """Return whether Requires-Python admits the target. If the listing omits it, read the metadata."""
        if file.requires_python or not file.is_wheel:
            return target.admits(file.requires_python)
        return target.admits(self._metadata.read(file).requires_python)

    def read_ahead(self, file: DistFile) -> bool:
        """Read a wheel's metadata if that needs no full download. Return whether it was read."""
        return file.is_wheel and self._metadata.read_cheaply(file) is not None

    def size_of(self, file: DistFile) -> int | None:
        if is_local(file.url):
            with suppress(OSError):
                return local_path(file.url).stat().st_size
        return file.size or (self._metadata.read(file).size if file.is_wheel else None)

    def sha256(self, item: Item) -> str:
        """Return a file's sha256. If its source states none, download the file."""
        return self.store.sha256(item)

    def _read_project(self, name: str) -> Project:
        try:
            name = canonicalize_name(name, validate=True)
        except InvalidName:
            raise Refusal(Cause.BAD_INPUT, f"{name!r} is not a package name.") from None
        sources = list(self.sources)
        vendor_index = self.settings.project_indexes.get(name)
        if vendor_index:
            sources.append(Source(without_user(vendor_index).rstrip("/"), "vendor"))
        by_address = Listing.of(name, Page("file:", [Link(file_name(url), url) for url in self._addresses]))
        remembered = Listing.of(name, Page("file:", self._remembered_links))
        return Project(name, [by_address, *(self._listings.read(source, name) for source in sources), remembered])

    def _parse_requirements(self, file: DistFile) -> tuple[Requirement, ...]:
        requirements = []
        for text in self._metadata.read(file).requires_dist:
            try:
                requirements.append(parse_requirement(text))
            except InvalidRequirement:
                message = f"{file.filename} has a requirement that cannot be read: {text!r}."
                raise Refusal(Cause.BAD_INPUT, message) from None
        return tuple(requirements)

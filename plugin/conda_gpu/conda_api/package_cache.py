"""Find conda packages in conda's cache, and bring the missing ones into it."""

from __future__ import annotations

import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from conda.base.context import context
from conda.common.path import url_to_path
from conda.core.package_cache_data import PackageCacheData
from conda.gateways.disk.read import compute_sum, read_repodata_json
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageCacheRecord

from .. import leases
from ..errors import Alternative, Cause, Refusal
from ..model import Package
from ..storage import atomic_write
from . import archives, downloaded, progress, unpacking
from .records import to_package
from .settings import cache_dir_if_any, packages_dir

#: An archive's name is that of a folder in the cache too, which is deleted before the archive is unpacked.
_FILENAME = re.compile(r"[^/\\:]+-[^/\\:]+-[^/\\:]+\.(conda|tar\.bz2)")
#: On Windows, Ctrl-C does not interrupt a wait that has no time limit.
_POLL_SECONDS = 0.1


def cached(package: Package) -> PackageCacheRecord | None:
    """Return the unpacked copy of exactly this file in conda's caches, from whichever mirror, or None."""
    # conda's own query would unpack again whatever another command is unpacking at this moment.
    for cache, name in product(context.pkgs_dirs, {package.filename, package.url.rpartition("/")[2]}):
        folder = Path(cache, downloaded.folder_name(name))
        with suppress(OSError, ValueError, KeyError, TypeError):
            stated = read_repodata_json(str(folder))
            places = {"package_tarball_full_path": str(Path(cache, stated["fn"])), "extracted_package_dir": str(folder)}
            record = PackageCacheRecord.from_objects(stated, **places)
            if record.is_extracted and _exactly(package).match(record):
                return record
    return None


def fetched(package: Package) -> PackageCacheRecord:
    """Return the unpacked copy of a package that `fetch` has brought."""
    record = cached(package)
    if not record:
        message = f"{package.filename} was removed from conda's cache while this command ran, as `conda clean` does."
        raise Refusal(Cause.INSTALL_FAILED, message, [Alternative("Run the command again.")])
    return record


def fetch(packages: Sequence[Package]) -> list[Package]:
    """Download and unpack packages into conda's cache, checking their hashes.

    Return the packages, with any hash that their channel did not state filled in.
    """
    if not packages:
        return []
    downloaded.lease(packages)
    with alone():
        missing = [package for package in packages if not cached(package)]
        if missing:
            _fetch_all(missing)
        _have_conda_read_cache(packages)
        return [_completed(package) for package in packages]


@contextmanager
def alone() -> Iterator[None]:
    """Wait until no other command of ours unpacks a package, and keep them from starting.

    A folder is deleted before a package is unpacked into it, though another command may be linking from that folder.
    """
    cache = cache_dir_if_any()
    waiting = partial(progress.spinner, "Waiting for the downloads of another conda-gpu command")
    with leases.unpacking_alone(cache, waiting) if cache else nullcontext():
        yield


def save(package: Package, path: Path) -> Package:
    """Put a package's archive at `path`, checking its hash. Return the package with both of its hashes."""
    if not archives.has_expected_hash(package, path):
        downloaded.lease([package])
        present = _archive_on_disk(package)
        if present:
            with atomic_write(path) as draft:
                shutil.copyfile(present, draft)
        elif context.offline:
            message = f"{package.filename} is not in conda's cache as an archive. An install keeps only its content."
            raise Refusal(Cause.DOWNLOAD_FAILED, message, [Alternative("Drop --offline.")])
        else:
            archives.download(package, path)
    return replace(package, md5=compute_sum(path, "md5"), sha256=compute_sum(path, "sha256"))


def _exactly(package: Package) -> MatchSpec:
    return MatchSpec(name=package.name, version=f"=={package.version}", build=package.build, **archives.hashes(package))


def _have_conda_read_cache(packages: Sequence[Package]) -> None:
    """Have conda read its cache now. A transaction would do it later, and unpack what another command is unpacking."""
    known = defaultdict(list)
    for record in PackageCacheData.get_all_extracted_entries():
        known[record.name].append(record)
    if not all(any(map(_exactly(package).match, known[package.name])) for package in packages):
        PackageCacheData.clear()
        PackageCacheData.get_all_extracted_entries()


def _fetch_all(packages: Sequence[Package]) -> None:
    """Fetch several packages at a time. The first failure stops the others."""
    for package in packages:
        if not _FILENAME.fullmatch(package.filename):
            raise Refusal(Cause.BAD_INPUT, f"The address of {package.name} names no conda package: {package.url}")
    remote = [package for package in packages if not package.url.startswith("file:")]
    if context.offline and (absent := [package.name for package in remote if not _archive_on_disk(package)]):
        message = f"Not in conda's cache: {', '.join(absent)}."
        raise Refusal(Cause.DOWNLOAD_FAILED, message, [Alternative("Drop --offline.")])
    stop = threading.Event()
    pool = ThreadPoolExecutor(context.fetch_threads)
    with progress.download_bar("conda packages", packages) as advance:

        def report(package: Package, done: int, total: int) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            if advance:
                advance(package, done, total)

        try:
            # The largest starts first, so that it does not run alone at the end.
            largest_first = sorted(packages, key=lambda package: -(package.size or 0))
            running = {pool.submit(_fetch_one, each, partial(report, each), stop) for each in largest_first}
            while running:
                ended, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in ended:
                    future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _fetch_one(package: Package, report: Callable[[int, int], None], stop: threading.Event) -> None:
    folder = packages_dir() / downloaded.folder_name(package.filename)
    with downloaded.marking(package), _archive(package, report) as archive:
        try:
            unpacking.unpack(package, archive, folder, stop)
        except unpacking.FAILURES as error:
            reason = getattr(error, "strerror", None) or error
            message = f"Cannot unpack {package.filename} into {folder.parent}: {reason}."
            raise Refusal(Cause.DOWNLOAD_FAILED, message) from None
    if not cached(package):
        wanted = f"{package.name} {package.version} {package.build}"
        raise Refusal(Cause.DOWNLOAD_FAILED, f"The package inside {package.filename} is not {wanted}.")


@contextmanager
def _archive(package: Package, report: Callable[[int, int], None]) -> Iterator[Path]:
    """Yield the path of a package's archive, with its hash checked. Download it if needed."""
    present = _archive_on_disk(package)
    if present:
        yield present
        return
    path = packages_dir() / package.filename
    archives.download(package, path, report)
    try:
        yield path
    except BaseException:
        # The next command would take an archive under its own name for conda's, and never remove it.
        with suppress(OSError):
            path.replace(archives.partial_path(path))
        raise


def _archive_on_disk(package: Package) -> Path | None:
    """Return an archive with the package's hash that needs no download: in one of conda's caches, or a local file."""
    is_local = package.url.startswith("file:")
    # With no hash, an archive of the same name may be another file. It is taken only if nothing else can be had.
    if archives.hashes(package) or (context.offline and not is_local):
        for cache in context.pkgs_dirs:
            with suppress(OSError):
                if archives.has_expected_hash(package, Path(cache, package.filename)):
                    return Path(cache, package.filename)
    if not is_local:
        return None
    path = Path(url_to_path(package.url))
    try:
        if archives.has_expected_hash(package, path):
            return path
        problem = "does not have the hash that is stated for it" if path.is_file() else "does not exist"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise Refusal(Cause.DOWNLOAD_FAILED, f"{path} {problem}.")


def _completed(package: Package) -> Package:
    """Fill in a fetched package's missing hashes and dependencies from conda's cache."""
    record = fetched(package)

    def digest(kind: str) -> str | None:
        known = getattr(package, kind) or record.get(kind, None)
        return known or (compute_sum(record.package_tarball_full_path, kind) if record.is_fetched else None)

    # A package from an @EXPLICIT file has no dependencies.
    dependencies = package.dependencies or to_package(record).dependencies
    return replace(package, md5=digest("md5"), sha256=digest("sha256"), dependencies=dependencies)

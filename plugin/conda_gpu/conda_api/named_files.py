"""Makes a conda package that is named by its address available to the solver. It need not be in any channel."""

from __future__ import annotations

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from urllib.parse import urldefrag

from conda import CondaError
from conda.base.context import context
from conda.common.path import url_to_path
from conda.core.package_cache_data import PackageCacheData, ProgressiveFetchExtract
from conda.gateways.disk.read import compute_sum
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageCacheRecord

from ..errors import Cause, Refusal
from ..scrubbing import without_credentials
from ..storage import atomic_write
from . import package_cache
from .settings import cache_dir


def channel_of(address: str, platform: str) -> str:
    """Bring a package into conda's cache, and return a local channel that lists only this package.

    An md5 or a sha256 may follow a `#` in the address.
    """
    url, digest = urldefrag(address)
    try:
        with package_cache.alone():
            record = _fetch(url, digest)
        listed = json.loads(Path(record.extracted_package_dir, "info", "index.json").read_bytes())
        for kind in ("md5", "sha256"):
            listed[kind] = record.get(kind, None) or compute_sum(record.package_tarball_full_path, kind)
    except (CondaError, OSError) as error:
        message = f"Cannot read the package {url}.\n{str(error).strip()}"
        raise Refusal(Cause.DOWNLOAD_FAILED, message) from None
    subdir = listed.get("subdir", platform)
    if subdir not in (platform, "noarch"):
        raise Refusal(Cause.WRONG_PLATFORM, f"{record.fn} is for {subdir}, and not for {platform}.")
    channel = cache_dir() / "named-files-v1" / listed["sha256"]
    section = "packages.conda" if record.fn.endswith(".conda") else "packages"
    for name in (platform, "noarch"):
        entries = {record.fn: listed} if name == subdir else {}
        repodata = {"info": {"subdir": name}, section: entries}
        with atomic_write(channel / name / "repodata.json") as draft:
            draft.write_text(json.dumps(repodata), encoding="utf-8")
    return str(channel.as_uri())


def _fetch(url: str, digest: str) -> PackageCacheRecord:
    """Return the package's record in conda's cache, downloading it first if need be."""
    hashes = {}
    if digest:
        algorithm = "md5" if len(digest) == 32 else "sha256"
        hashes[algorithm] = digest
    if url.startswith("file:"):
        # A local file may have been built again under the same name.
        path = url_to_path(url)
        if any(compute_sum(path, kind) != value for kind, value in hashes.items()):
            raise CondaError("It does not have the hash that is stated for it.")
        hashes = {"sha256": compute_sum(path, "sha256")}
    spec = MatchSpec(url, **hashes)
    # With a hash, a copy from any mirror will do.
    wanted = MatchSpec(name=spec.name, **hashes) if hashes else MatchSpec(without_credentials(url))
    record = _cached(wanted)
    if not record:
        PackageCacheData.clear()  # Another command may have fetched it since conda last looked.
        record = _cached(wanted)
    if record:
        return record
    if context.offline and not url.startswith("file:"):
        raise CondaError("It is not in the cache, and conda is offline.")
    with redirect_stdout(io.StringIO()):
        ProgressiveFetchExtract([spec]).execute()
    record = _cached(wanted)
    if not record:
        raise CondaError("The package inside it does not match its file name.")
    return record


def _cached(spec: MatchSpec) -> PackageCacheRecord | None:
    return next((record for record in PackageCacheData.query_all(spec) if record.is_extracted), None)

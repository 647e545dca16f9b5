"""Download a conda package's archive with conda's own settings, and check its hash."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from conda import CondaError
from conda.base.context import context
from conda.gateways.connection import download as conda_download
from conda.gateways.disk.read import compute_sum

from ..errors import Alternative, Cause, Refusal
from ..model import Package
from .settings import session_for, with_credentials

#: How many attempts may fail. One that gets further than any before it does not count.
_ATTEMPTS = 4
# conda reads 16 KB at a time, which costs processor time. Ctrl-C waits for a whole block, so it must stay small.
conda_download.CHUNK_SIZE = 64 * 1024


def hashes(package: Package) -> dict[str, str]:
    """Return the strongest hash that is stated for a package, under its algorithm's name."""
    if package.sha256:
        return {"sha256": package.sha256}
    return {"md5": package.md5} if package.md5 else {}


def has_expected_hash(package: Package, path: Path) -> bool:
    """Return whether the file exists and has the package's hash."""
    return path.is_file() and all(compute_sum(path, kind) == value for kind, value in hashes(package).items())


def download(package: Package, path: Path, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Replace `path` with the package's archive. A cut download is resumed, also one of an earlier command.

    `progress` gets the bytes so far and the total, which is 0 until it is known. It may raise to stop the download.
    """
    url = with_credentials(package.url)
    partial = partial_path(path)
    failures = 0
    furthest = _size(partial)

    def report(share: float) -> None:
        done = _size(partial)
        progress(done, round(done / share) if share else 0)

    while True:
        progress(_size(partial), 0)
        try:
            path.unlink(missing_ok=True)
            # conda resumes only if it is told the size, and a lock states none.
            size = _size_on_server(url) if _size(partial) else None
            conda_download.download(url, str(path), size=size, progress_update_callback=report, **hashes(package))
            return
        except (CondaError, OSError) as error:
            if _size(partial) <= furthest:
                failures += 1
            furthest = max(furthest, _size(partial))
            if failures == _ATTEMPTS:
                again = Alternative("Run the command again: what has arrived is kept.")
                message = f"Could not download {package.filename}.\n{str(error).strip()}"
                raise Refusal(Cause.DOWNLOAD_FAILED, message, [again]) from None


def partial_path(path: Path) -> Path:
    """Return where conda keeps a file until it has arrived whole."""
    return path.with_name(f"{path.name}.partial")


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _size_on_server(url: str) -> int | None:
    if not url.startswith(("http:", "https:")):
        return None
    session = session_for(url)
    timeout = context.remote_connect_timeout_secs, context.remote_read_timeout_secs
    # This is no HEAD request, because a signed address that a mirror redirects to allows only GET.
    with (
        conda_download.download_http_errors(url),
        session.get(url, stream=True, proxies=session.proxies, timeout=timeout) as response,
    ):
        length = response.headers.get("Content-Length", "")
        return int(length) if response.ok and length.isdecimal() else None

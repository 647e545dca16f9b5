"""Serve a copy of conda-forge's index on loopback, as the channels that users have serve it."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench import Bench

from support.shards import shards_of


def cached_indexes(bench: Bench) -> dict[str, Path]:
    """Have conda fetch conda-forge's index. Return the file of each subdir."""
    bench.run_conda("create", "python", "-n", "dl", "--dry-run", CONDA_REPODATA_USE_SHARDS="false")
    found = {}
    for state in (bench.folder / "pkgs/cache").glob("*.info.json"):
        url = json.loads(state.read_text()).get("url", "")
        if "conda-forge" in url:
            found["noarch" if "noarch" in url else "linux-64"] = state.with_name(state.name.replace(".info", ""))
    return found


def write_sharded(bench: Bench, folder: Path) -> None:
    # Keep this process small, because a measured child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as worker:
        for subdir, index in cached_indexes(bench).items():
            worker.submit(_write_shards, index, folder / subdir).result()


def _write_shards(index: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "repodata.json").write_bytes(index.read_bytes())
    for name, content in shards_of(folder / "repodata.json").items():
        (folder / name).write_bytes(content)


@contextmanager
def serving(folder: Path, latency: float = 0) -> Iterator[str]:
    """Serve a folder, and wait `latency` seconds before each answer."""

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def send_head(self):
            time.sleep(latency)
            return super().send_head()

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # conda asks for many shards at once.

    with Server(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

import errno
import random
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from conda_gpu.errors import Cause, Refusal
from conda_gpu.wheels import download, is_cached, sha256_of
from support.wheel_index import make_wheel


@pytest.fixture
def wheel(folder):
    return make_wheel(folder, "a", "1+cpu", files={"blob": random.Random(0).randbytes(2_000_000)})


@pytest.fixture
def package(wheel, server, solve):
    package = solve("a==1+cpu")["a"]
    server.requests.clear()
    return package


def test_download_is_cached_by_hash(wheel, package, server, open_index):
    index, seen = open_index(), []
    assert not is_cached(index, package)
    path = download(index, [package], lambda _, *counts: seen.append((*counts, threading.current_thread())))["a"]
    assert (path.parent.name, path.name) == (sha256_of(wheel), wheel.name)
    assert seen[0] == (0, package.size, threading.current_thread())
    assert seen[-1] == (package.size, package.size, threading.current_thread())
    assert is_cached(index, package)
    elsewhere = replace(package, url=package.url.replace("/files/", "/elsewhere/"))
    assert download(index, [elsewhere]) == {"a": path}
    assert len(server.requests) == 1


def test_damaged_cached_file_is_replaced(package, open_index):
    path = download(open_index(), [package])["a"]
    path.write_bytes(bytes(package.size))
    with pytest.raises(Refusal, match="offline"):
        download(open_index(offline=True), [package])
    assert sha256_of(download(open_index(), [package])["a"]) == package.sha256


def test_cuts_that_make_progress_do_not_use_up_the_retries(package, server, open_index):
    server.quirks.cuts = 3
    assert sha256_of(download(open_index(retries=1), [package])["a"]) == package.sha256
    assert [request.status for request in server.requests] == [200, 206, 206, 206]


def test_next_run_resumes(package, server, open_index):
    server.quirks.cuts = 1
    with pytest.raises(Refusal, match="was cut"):
        download(open_index(retries=0), [package])
    assert sha256_of(download(open_index(), [package])["a"]) == package.sha256
    assert [request.status for request in server.requests] == [200, 206]


@pytest.mark.parametrize("length", [1000, 3_000_000])
def test_leftover_of_something_else_is_discarded(package, server, cache, open_index, length):
    server.quirks.cuts = 1
    with pytest.raises(Refusal):
        download(open_index(retries=0), [package])
    next(cache.rglob("*.part")).write_bytes(bytes(length))
    assert sha256_of(download(open_index(), [package])["a"]) == package.sha256


def test_server_that_always_cuts_and_cannot_resume(wheel, package, server, open_index):
    server.quirks.cuts, server.quirks.ignores_ranges = 1000, True
    with pytest.raises(Refusal, match="was cut") as caught:
        download(open_index(), [package])
    assert wheel.name in str(caught.value)
    assert len(server.requests) <= 4


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_corrupt_file_is_refused_and_not_kept(wheel, server, cache, open_index, solve, algorithm):
    server.quirks.corrupts, server.quirks.md5_only = 1000, algorithm == "md5"
    with pytest.raises(Refusal, match=f"does not match its {algorithm}") as caught:
        download(open_index(), [solve("a==1+cpu")["a"]])
    assert caught.value.cause is Cause.DOWNLOAD_FAILED
    assert not [*cache.rglob("*.whl"), *cache.rglob("*.part")]


def test_file_without_a_hash_is_found_again_once_the_lock_has_one(package, server, open_index):
    bare = replace(package, sha256=None)
    paths = download(open_index(), [bare])
    assert download(open_index(offline=True), [bare]) == download(open_index(offline=True), [package]) == paths


def test_page_in_place_of_a_file_without_a_hash(wheel, package, open_index):
    wheel.write_text("<html>Please log in</html>")
    with pytest.raises(Refusal, match="does not match"):
        download(open_index(), [replace(package, sha256=None, size=None)])


def test_local_file_is_checked_in_place(wheel, package, open_index):
    local = replace(package, url=wheel.as_uri())
    assert is_cached(open_index(), local)
    assert download(open_index(offline=True), [local]) == {"a": wheel}
    wheel.write_text("changed")
    with pytest.raises(Refusal, match="does not match its sha256"):
        download(open_index(), [local])
    wheel.unlink()
    with pytest.raises(Refusal, match="no such file"):
        download(open_index(), [local])


@pytest.mark.parametrize("name", ["..%2F..%2Fa.whl", "..%5Ca.whl", "C%3Aa.whl", "..", ""])
def test_name_cannot_leave_the_cache(package, server, open_index, name):
    with pytest.raises(Refusal, match="does not end in a file name"):
        download(open_index(), [replace(package, url=f"{server.origin}/files/{name}")])


def test_hash_cannot_leave_the_cache(package, open_index):
    with pytest.raises(Refusal, match="hexadecimal"):
        download(open_index(), [replace(package, sha256="../up")])


def test_full_disk(package, open_index, monkeypatch):
    real_open = Path.open

    def open_on_full_disk(path, *args, **options):
        if path.suffix == ".part":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    with pytest.raises(Refusal, match=r"any\.whl.*disk is full"):
        download(open_index(), [package])


SCRIPT = """
import sys, _thread, pathlib, requests
from conda_gpu.model import Package
from conda_gpu.wheels import IndexSettings, WheelIndex, download
url, sha256, cache, interrupt = sys.argv[1:]
index = WheelIndex(IndexSettings(url, timeout=3600), lambda url: requests.Session(), pathlib.Path(cache))
try:
    download(index, [Package("a", "1", "pip", url, sha256)], lambda *_: interrupt and _thread.interrupt_main())
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_ends_the_process_while_a_download_stalls(package, server, cache):
    server.quirks.stalls = ".whl"
    command = [sys.executable, "-c", SCRIPT, package.url, package.sha256, cache, "interrupt"]
    assert subprocess.run(command, timeout=120).returncode == 130


def test_processes_share_one_download(wheel, package, server, cache):
    server.quirks.cuts = 3
    command = [sys.executable, "-c", SCRIPT, package.url, package.sha256, cache, ""]
    assert [process.wait(120) for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert server.downloads == [wheel.name]

"""A child process reads the cache's copy of a library, and the installed copy then needs no scan."""

import time

from conda_gpu.scanner import ahead, cached
from conda_gpu.storage import Cache


def test_the_scan_of_a_numbered_file_serves_its_installed_copy(make, tmp_path, monkeypatch):
    numbered, installed, folder = tmp_path / "7", tmp_path / "libkernels.so.1", tmp_path / "scans"
    for path in (numbered, installed):
        path.write_bytes(make.elf(make.fatbin("75 80")))
    expected = cached.scan_cached(installed, None)
    deadline = time.monotonic() + 120
    with ahead.scanning_ahead({numbered: installed.name}, folder):
        while not cached.is_cached(installed, installed.name, Cache(folder)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    monkeypatch.delattr(cached, "scan_member")
    monkeypatch.delattr(ahead.subprocess, "Popen")
    with ahead.scanning_ahead({numbered: installed.name}, folder):
        assert expected.fatbins and cached.scan_cached(installed, Cache(folder)) == expected


def test_a_file_that_is_gone_does_not_stop_the_install(tmp_path):
    with ahead.scanning_ahead({tmp_path / "gone": "libgone.so"}, tmp_path / "scans"):
        assert not (tmp_path / "scans").exists()

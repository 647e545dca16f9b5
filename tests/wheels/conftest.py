import os
from contextlib import ExitStack
from dataclasses import replace

import pytest
import requests
from packaging.requirements import Requirement

from conda_gpu.wheels import IndexSettings, Target, Wanted, WheelIndex, resolve
from support.wheel_index import isolated_environ, serve


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    environ = isolated_environ(os.environ)
    for name in set(os.environ) - set(environ):
        monkeypatch.delenv(name)
    for name, value in environ.items():
        if os.environ.get(name) != value:
            monkeypatch.setenv(name, value)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def folder(tmp_path):
    """Where a test puts the files of the main index."""
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def server(stack, folder):
    return stack.enter_context(serve(folder))


@pytest.fixture
def open_index(stack, server, cache):
    """Each call is like a new run of the command, with the same cache."""

    def open_index(url=None, *, offline=False, session_for=lambda url: requests.Session(), **settings):
        settings = replace(IndexSettings(url or server.url, retries=2), **settings)
        return stack.enter_context(WheelIndex(settings, session_for, cache, offline))

    return open_index


@pytest.fixture
def target():
    return Target("linux-64", "3.9.7", "2.28")


@pytest.fixture
def solve(open_index, target):
    """Resolve requirements, given as text, to packages by name."""

    def solve(*wanted, index=None, target=target, constraints=(), **options):
        wanted = [item if isinstance(item, Wanted) else Wanted(Requirement(item)) for item in wanted]
        limits = [Requirement(text) for text in constraints]
        return {p.name: p for p in resolve(index or open_index(), target, wanted, constraints=limits, **options)}

    return solve


@pytest.fixture
def versions(solve):
    return lambda *wanted, **options: {name: package.version for name, package in solve(*wanted, **options).items()}

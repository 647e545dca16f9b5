"""Here `conda(...)` runs in the tests' own process, and `conda.spawn(...)` starts a new one.

Each command keeps a test or two that spawn it, to prove that it works from a cold start. Spawn also for whatever
belongs to a process: signals, file locks, pipes, PYTHON* variables, other plugins and the rattler solver.
"""

import pytest

from support.real_conda import InProcessConda


@pytest.fixture
def conda(channel_url, index, cache, tmp_path):
    return InProcessConda(tmp_path / "home", channel_url, index.url, cache)


@pytest.fixture
def cold_conda(channel_url, index, tmp_path):
    """Return a conda with nothing in its caches."""
    return InProcessConda(tmp_path / "home", channel_url, index.url)

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu import lockfile
from conda_gpu.errors import Refusal
from conda_gpu.model import Capability, Driver, Gpu, Lock, Machine, Package, Stack

SAMPLE = Path(__file__).parent / "samples" / "format-1-conda-lock.yml"
MACHINE = Machine("linux-64", Driver("535.104.05", "12.2"), (Gpu("GeForce RTX 3060", Capability(8, 6), 12288),), "2.28")
STACK = Stack("tensorflow", "2.10.1", "pip", "11.8", "8.9.7.29", "native")

# Words that YAML would read as numbers, truth values or syntax if they were written carelessly.
words = st.sampled_from(["2.10", "1e3", "no", "null", "~", "*", "0012", "a: b", "#", ""]) | st.text(max_size=8)
digests = st.none() | st.sampled_from(["0" * 32, "1e10", "abcdef"])
packages = st.builds(
    Package,
    name=words,
    version=words,
    manager=st.sampled_from(["conda", "pip"]),
    url=words,
    sha256=digests,
    md5=digests,
    build=st.none() | words.filter(bool),
    size=st.none(),
    dependencies=st.dictionaries(words, words, max_size=3),
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(packages, max_size=4), st.lists(words, max_size=3))
def test_a_lock_survives_a_round_trip(packages, specs):
    packages = tuple(sorted(packages, key=lambda package: (package.manager, package.name)))
    lock = Lock("linux-64", tuple(specs), packages, (STACK,), (MACHINE,), tuple(specs), tuple(specs))
    assert lockfile.loads(lockfile.dumps(lock), "lock") == lock


def test_format_1_opens_whole():
    lock = lockfile.loads(SAMPLE.read_text(), "lock")
    assert (lock.stacks, lock.machines, lock.python) == ((STACK,), (MACHINE,), "3.10.8")
    assert (lock.specs, lock.pip) == (("tensorflow=2.10",), ("einops",))
    assert lock.managed_by("pip")[0].url == "https://example.org/files/einops-0.8.0-py3-none-any.whl"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[", "damaged"),
        (lambda text: text.replace('{"format": 1, "specs"', '{"format": 2, "specs"'), "newer format"),
    ],
)
def test_a_damaged_or_newer_lock_is_refused(change, words):
    with pytest.raises(Refusal, match=words):
        lockfile.loads(change(SAMPLE.read_text()), "lock")

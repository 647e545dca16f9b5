import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu import lockfile
from conda_gpu.catalogue.library_code import LibraryCode, Targets
from conda_gpu.catalogue.scanned_code import ScannedCode
from conda_gpu.documents import from_document, to_document
from conda_gpu.environment.guard import record
from conda_gpu.errors import Refusal
from conda_gpu.explain.conflicts import clause
from conda_gpu.facts.locks import conflict, with_facts, with_serves
from conda_gpu.model import (
    PLATFORMS,
    Capability,
    Deferred,
    Driver,
    Gpu,
    GpuFacts,
    Libraries,
    Lock,
    Machine,
    Origin,
    Package,
    Request,
    RequestEntry,
    Stack,
    Variable,
)
from conda_gpu.workflows import lockfiles

SAMPLES = Path(__file__).parent / "samples"
SAMPLE = (SAMPLES / "format-1-conda-lock.yml").read_text()
SAMPLE_2 = (SAMPLES / "format-2-conda-lock.yml").read_text()
MACHINE = Machine("linux-64", Driver("535.104.05", "12.2"), (Gpu("GeForce RTX 3060", Capability(8, 6), 12288),), "2.28")
STACK = Stack("tensorflow", "2.10.1", "pip", "11.8", "8.9.7.29", "native")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)

# Words that YAML would read as numbers, truth values or syntax if they were written carelessly.
names = st.sampled_from(["no", "null", "0012", "1e3", "a-b", "true", "y"])
versions = st.sampled_from(["2.10", "1e3", "0012", "1!2.0", "1_000", "2.0+cu126", "0x1f"])
texts = st.sampled_from(["~", "*", "a: b", "#", "", "'", "张伟"]) | st.text(max_size=8)
sha256s = st.sampled_from(["0" * 64, "1" * 61 + "e10", "ab" * 32])

entries = st.builds(RequestEntry, texts, gpu=..., dated=..., prefer_wheel=...)
some_names = st.lists(names, max_size=2).map(tuple)
requests = st.builds(
    Request,
    st.lists(entries, max_size=5).map(lambda found: tuple(sorted(found, key=lambda entry: entry.manager))),
    cpu=...,
    nvcc=...,
    default_framework=...,
    frameworks=some_names,
    unfitted=some_names,
    constraints=some_names,
    from_source=some_names,
)


@st.composite
def locks(draw):
    channels = tuple(draw(st.lists(texts, max_size=3)))
    found = []
    for platform in sorted(draw(st.sets(st.sampled_from(PLATFORMS), min_size=1))):
        packages = []
        for name in sorted({"python", "pip", *draw(st.sets(names))}):
            version, build = draw(versions), draw(st.sampled_from(["0", "1e3", "py310_0"]))
            url = f"https://example.org/a%20b/{platform}/{name}-{version}-{build}.conda"
            needs = {"python": draw(st.sampled_from(["", "3.10", ">=3,<4.0a0 *_cpython"]))}
            packages.append(Package(name, version, "conda", url, draw(sha256s), "0" * 32, build, None, needs))
        for name in sorted(draw(st.sets(names))):
            needs = dict.fromkeys(draw(st.sets(names)), draw(st.sampled_from(["*", "!=1.0,<2"])))
            url = f"https://example.org/{name}.whl"
            packages.append(Package(name, draw(versions), "pip", url, draw(sha256s), dependencies=needs))
        machine = replace(MACHINE, platform=platform, gpus=(Gpu(draw(texts), Capability(8, 6)),))
        found.append(Lock(platform, channels, tuple(packages), (STACK,), (machine,), draw(requests)))
    return tuple(found)


@seeded
@given(locks(), st.randoms(use_true_random=False))
def test_locks_survive_a_round_trip_and_their_order_does_not_show(locks, random):
    text = lockfile.dumps(locks)
    assert lockfile.loads(text, "lock") == locks
    shuffled = [replace(lock, packages=tuple(random.sample(lock.packages, len(lock.packages)))) for lock in locks]
    assert lockfile.dumps(shuffled[::-1]) == text


@seeded
@given(locks())
def test_the_explicit_export_reads_back_as_the_same_files(locks):
    (read,) = lockfile.loads(lockfile.exports(locks[0])[f"explicit-{locks[0].platform}.txt"], "list")
    assert [(p.url, p.sha256) for p in read.packages] == [(p.url, p.sha256) for p in locks[0].managed_by("conda")]


@seeded
@given(st.integers(0, len(SAMPLE) - 2))
def test_a_lock_cut_short_anywhere_is_refused(length):
    with pytest.raises(Refusal, match="is damaged"):
        lockfile.loads(SAMPLE[:length], "cut.yml")


def test_format_1_opens_whole():
    (lock,) = lockfile.loads(SAMPLE, "lock")
    assert (lock.stacks, lock.machines, lock.python) == ((STACK,), (MACHINE,), "3.10.8")
    assert (lock.request.specs, lock.request.pip, len(lock.packages)) == (("tensorflow=2.10",), ("einops",), 7)
    assert lock.managed_by("pip")[0].url == "https://example.org/files/einops-0.8.0-py3-none-any.whl"


def test_format_2_opens_whole(tmp_path):
    (lock,) = lockfile.loads(SAMPLE_2, str(tmp_path / "lock"))
    assert lock.origin == Origin((str(tmp_path / "environment.yml"),), (), ("tqdm",), (), False, "d" * 64)
    assert lock.deferred == (
        Deferred("clip", "git+https://example.org/clip.git@v1"),
        Deferred("", str(tmp_path / "lib"), "[dev]", editable=True),
    )
    assert (lock.variables, len(lock.packages)) == ((Variable("SEED", "1"),), 7)
    assert lockfile.loads(lockfile.dumps([lock], tmp_path), str(tmp_path / "lock")) == (lock,)


def test_format_3_opens_whole_with_the_names_of_withheld_variables(tmp_path):
    (lock,) = lockfile.loads((SAMPLES / "format-3-conda-lock.yml").read_text(), str(tmp_path / "lock"))
    assert set(lock.variables) == {Variable("SEED", "1"), Variable("DATABASE_URL", None)}
    assert replace(lock, variables=(Variable("SEED", "1"),)) == lockfile.loads(SAMPLE_2, str(tmp_path / "lock"))[0]
    written = lockfile.dumps([lock], tmp_path)
    assert '{"format": 4, "specs"' in written and lockfile.loads(written, str(tmp_path / "lock")) == (lock,)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("git+https://example.org/clip.git@v1", "--index-url=https://example.org"),
        ("clip.git@v1", "clip.git\\n--no-index"),
        ('"SEED": "1"', '"SEED": "$(id)"'),
    ],
)
def test_a_locks_steps_cannot_hold_options_or_commands(old, new):
    with pytest.raises(Refusal, match="is damaged"):
        lockfile.loads(SAMPLE_2.replace(old, new), "lock")


def test_a_machine_file_of_format_1_opens_whole():
    document = json.loads((SAMPLES / "format-1-machine.json").read_text())
    assert from_document(document, "file") == MACHINE
    assert to_document(MACHINE).items() >= document.items()


def test_an_environments_record_of_format_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    text = (SAMPLES / "format-1-record.json").read_text()
    (path := tmp_path / record.RECORD_PATH).parent.mkdir(parents=True)
    path.write_text(text)
    assert json.loads(json.dumps({"format": 1, **asdict(record.read(tmp_path))})) == json.loads(text)
    path.write_text(text.replace('"format": 1', '"format": 2'))
    with pytest.raises(Refusal, match="newer format"):
        record.read(tmp_path)


def test_a_lock_states_the_hardware_that_it_serves():
    serves = with_serves(with_facts(*lockfile.loads(SAMPLE, "lock"))).serves._asdict()
    assert serves["driver"] == "460.27.03"
    assert {"5.0", "8.6", "8.9"} <= set(serves["compute_capabilities"])
    assert not {"3.0", "3.7"} & set(serves["compute_capabilities"])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('{"format": 1, "specs"', '{"format": 6, "specs"', "newer format"),
        ("version: 1\n", "version: 2\n", "newer format"),
        ('[{"format": 1, "platform"', '[{"format": 2, "platform"', "Update conda-gpu"),
        ("name: einops", "name: --index-url", "no package name"),
        ("version: 0.8.0", 'version: "0.8.0\\n--no-index"', "no version"),
        ("https://example.org/files/einops", "-e ../einops", "no address"),
        ("python-3.10.8-0.conda", "..%2F..%2Fpython-3.10.8-0.conda", "not the name of a conda package"),
        ("c" * 64, "c" * 63, "no sha256"),
        ("cudatoolkit: 11.*", "absent: 11.*", "needs absent"),
    ],
)
def test_a_newer_or_doctored_lock_is_refused(old, new, words):
    assert old in SAMPLE
    with pytest.raises(Refusal, match=words):
        lockfile.loads(SAMPLE.replace(old, new), "lock")


def test_credentials_in_anothers_lock_are_dropped():
    text = SAMPLE.replace("https://example.org/", "https://ann:s3cret@example.org/t/s3cret/")
    assert "s3cret" not in lockfile.dumps(lockfile.loads(text, "lock"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_lock_reads_the_same_however_it_was_saved(encoding, tmp_path):
    (tmp_path / "lock").write_text(f"# 实验室\n{SAMPLE}", encoding=encoding, newline="\r\n")
    assert lockfiles.read(tmp_path / "lock") == lockfile.loads(SAMPLE, "lock")


def test_another_yaml_writers_spelling_reads_the_same():
    assert lockfile.loads(SAMPLE.replace("optional: false", "optional: False"), "lock") == lockfile.loads(
        SAMPLE, "lock"
    )


def test_an_oversized_lock_is_refused_with_the_limit(tmp_path):
    (tmp_path / "lock").write_text(SAMPLE + "#" * lockfile.SIZE_LIMIT)
    with pytest.raises(Refusal, match="4,194,304 bytes"):
        lockfiles.read(tmp_path / "lock")


def with_scanned_wheel():
    """Return the sample lock, with facts for a wheel that no catalogue knows."""
    (lock,) = lockfile.loads(SAMPLE, "lock")
    code = ScannedCode(LibraryCode.of("libkernels.so", {Targets.parse("80,90+90@8.5"): 12}))
    facts = GpuFacts("einops 0.8.0", "binary", (code,), needs=Libraries("11.*"))
    packages = tuple(replace(each, facts=facts) if each.name == "einops" else each for each in lock.packages)
    return with_facts(replace(lock, packages=packages))


def test_facts_survive_a_round_trip():
    lock = with_scanned_wheel()
    (read,) = lockfile.loads(lockfile.dumps([lock]), "lock")
    assert [package.facts for package in read.packages] == [package.facts for package in lock.packages]
    assert {package.facts.evidence for package in read.packages if package.facts} == {"binary", "catalogue", "metadata"}


def test_stored_facts_count_when_a_lock_is_checked_for_another_card(tmp_path):
    (tmp_path / "lock").write_text(lockfiles.text_of([with_scanned_wheel()], tmp_path))
    (lock,) = lockfiles.read(tmp_path / "lock")
    turing = replace(MACHINE, gpus=(Gpu("GeForce RTX 2060", Capability(7, 5)),))
    assert (conflict([lock], MACHINE), "7.5" in lock.serves.compute_capabilities) == (None, False)
    assert clause(conflict([lock], turing)).startswith("libkernels.so in einops 0.8.0 has no code")


def test_todays_catalogue_overrules_what_a_lock_says_of_a_framework(tmp_path):
    text = lockfile.dumps([with_scanned_wheel()])
    assert '"needs_cuda": ">=11.2,<12"' in text
    (tmp_path / "lock").write_text(text.replace('"needs_cuda": ">=11.2,<12"', '"needs_cuda": "12.*"'))
    assert conflict(lockfiles.read(tmp_path / "lock"), MACHINE) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("80,90+90@8.5", "eighty"),
        ("80,90+90@8.5", ""),
        ('8.5": 12', '8.5": 0'),
        ('"needs_cuda": "11.*"', '"needs_cuda": ">>"'),
        ('"title": "einops', '"title": "\\u001b[2J'),
        ('"evidence": "binary"', '"evidence": 1'),
        ('"count": 7', '"count": "7"'),
    ],
)
def test_a_record_of_the_wrong_shape_is_refused(old, new):
    text = lockfile.dumps([with_scanned_wheel()])
    assert old in text
    with pytest.raises(Refusal, match="is damaged"):
        lockfile.loads(text.replace(old, new), "lock")

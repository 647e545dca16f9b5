"""Files that released versions wrote, unchanged but for their addresses, open whole."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from conda_gpu.documents import from_document, to_document
from conda_gpu.environment.guard import record
from conda_gpu.facts import locks
from conda_gpu.model import Deferred, Source, Variable
from conda_gpu.workflows import lockfiles

SAMPLES = Path(__file__).parent / "samples"
FIRST_RELEASE = SAMPLES / "written-by-7579fdd"
LOCKS = [*sorted(FIRST_RELEASE.glob("*-lock.yml")), *sorted(SAMPLES.glob("*-lock.yml"))]


def parts(text):
    document = YAML(typ="safe").load(text)
    return document["package"], json.loads(document["metadata"]["custom_metadata"]["conda_gpu"])


@pytest.mark.parametrize("path", LOCKS, ids=lambda path: path.name)
def test_a_lock_loses_nothing_when_it_is_read_and_written_again(path):
    old_packages, old = parts(path.read_text())
    new_packages, new = parts(lockfiles.text_of(lockfiles.read(path), path.parent))
    old_platform, new_platform = old.pop("platforms")["linux-64"], new.pop("platforms")["linux-64"]
    assert (new_packages, new) == (old_packages, old | {"format": max(old["format"], 4)})
    # The summary is worked out again from today's catalogue.
    assert new_platform.items() >= (old_platform | {"serves": new_platform["serves"]}).items()


def test_an_old_lock_gets_its_request_and_its_facts():
    (lock,) = lockfiles.read(FIRST_RELEASE / "record-2-conda-lock.yml")
    request = lock.request
    assert (request.specs, request.pip, request.from_source) == (("tensorflow=2.10", "tqdm"), ("einops",), ("docopt",))
    assert (lock.deferred, lock.variables) == ((Deferred("docopt", "docopt"),), (Variable("SEED", "1"),))
    facts = {package.name: package.facts for package in lock.packages}
    assert (facts["tensorflow"].needs.cuda, facts["cudatoolkit"].provides.cuda) == (">=11.2,<12", "11.8")
    assert locks.conflict([lock], lock.machines[0]) is None


def test_a_lock_with_sources_has_their_recipes_and_compilers():
    (lock,) = lockfiles.read(SAMPLES / "format-5-conda-lock.yml")
    recipes = {package.name: package.recipe for package in lock.sources}
    assert recipes["ops"].source == Source(str(SAMPLES / "ops"), editable=True, settings=("fast=1",))
    assert (recipes["ops"].compiles, len(recipes["tool"].commit), recipes["docopt"].source) == ("cuda", 40, Source())
    assert [entry.source for entry in lock.request.entries if entry.text == "ops"] == [recipes["ops"].source]
    assert "cuda-nvcc" in [package.name for package in lock.toolchain]


def test_a_machine_file():
    document = json.loads((FIRST_RELEASE / "machine.json").read_text())
    read = to_document(from_document(document, "machine.json"))
    assert read == {key: value for key, value in document.items() if key not in ("frameworks", "notes")}


def test_an_environments_record(tmp_path):
    text = (FIRST_RELEASE / "environment-record.json").read_text()
    path = tmp_path / record.RECORD_PATH
    path.parent.mkdir(parents=True)
    path.write_text(text)
    assert json.loads(json.dumps({"format": 1, **asdict(record.read(tmp_path))})) == json.loads(text)

"""The conda recipe and the sdist say what pyproject.toml says."""

import os
import tarfile
from pathlib import Path

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from conda_gpu import __version__
from conda_gpu.catalogue.tables import tomllib

ROOT = Path(__file__).parents[1]
CONDA_NAMES = {"build": "python-build", "installer": "python-installer", "isal": "python-isal"}


def test_the_recipe_has_the_version_and_dependencies_of_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    recipe, variants = (YAML().load(ROOT / "recipes/conda-gpu" / name) for name in ("recipe.yaml", "variants.yaml"))
    assert recipe["context"]["version"] == __version__
    assert [f">={python}" for python in variants["python_min"]] == [project["requires-python"]]
    needs = map(Requirement, project["dependencies"])
    wanted = {MatchSpec(f"{CONDA_NAMES.get(each.name, each.name)} {each.specifier}") for each in needs}
    assert {MatchSpec(text) for text in recipe["requirements"]["run"] if not text.startswith("python ")} == wanted


def test_the_sdist_holds_the_project_and_its_build_walks_no_ignored_folder(tmp_path, monkeypatch):
    from hatchling.builders.sdist import SdistBuilder

    walked, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda top, **options: walked.append(Path(top)) or walk(top, **options))
    with tarfile.open(next(SdistBuilder(str(ROOT)).build(directory=str(tmp_path)))) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert tops >= {"plugin", "environment-templates", "recipes", "tests", "docs", "README.md", "LICENSE"}
    assert walked and ROOT not in walked

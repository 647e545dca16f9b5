"""A mistake in one of the catalogue's data files fails with an error that names the file and the key."""

import json

import pytest

from conda_gpu.catalogue import cards, cuda, drivers, exports, filenames, measured, packages, tables, variables

MODELS = {
    "cards": cards._CardsFile,
    "cuda": cuda._CudaFile,
    "drivers": drivers._DriversFile,
    "exports": exports._ExportsFile,
    "filenames": filenames._FilenamesFile,
    "packages": packages._PackagesFile,
    "variables": variables._VariablesFile,
    "wheel_names": packages._GeneratedNamesFile,
}


@pytest.fixture
def load_edited(tmp_path, monkeypatch):
    """Load a copy of a data file in which the last `old` is replaced by `new`."""

    def load(name, old, new):
        before, found, after = (tables.DATA / f"{name}.toml").read_text(encoding="utf-8").rpartition(old)
        assert found
        (tmp_path / f"{name}.toml").write_text(before + new + after, encoding="utf-8")
        monkeypatch.setattr(tables, "DATA", tmp_path)
        monkeypatch.setattr(tables, "table", tables.table.__wrapped__)
        return tables.load(name, MODELS[name])

    return load


@pytest.mark.parametrize("path", sorted(tables.DATA.glob("*.toml")), ids=lambda path: path.name)
def test_every_data_file_has_a_model_and_matches_it(path):
    assert isinstance(tables.load(path.stem, MODELS[path.stem]), tables.Row)


@pytest.mark.parametrize(
    ("name", "old", "new", "key"),
    [
        ("cards", "arm =", "arms =", "`arms`"),
        ("cards", '2200 = "8.6"', "2200 = 8.6", "$.pci['2200']"),
        ("cards", '"Tesla" = "K80"', '"Tesla" = ["K80"]', "$.cards['3.7']['Tesla']"),
        ("cards", '[cards."8.9"]', '[cards."89"]', "$.cards['89']"),
        ("cuda", "optional = true", "optinal = true", "`optinal`"),
        ("cuda", "optional = true", 'optional = "yes"', "].optional"),
        ("cuda", 'sass = "75 80 90 100 120"', 'sass = "7.5 8.0"', "].sass"),
        ("cuda", '"8.8" = "12.9"', '"8.8" = 12.9', "$.ptx_isa['8.8']"),
        ("cuda", 'anchor = "cuda-version"\n', "", "`anchor`"),
        ("drivers", "windows_branch = 445", "window_branch = 445", "`window_branch` - at `$.toolkits['11.0']"),
        ("drivers", 'windows = "590"', "windows = 590", "$.toolkits['13.1'].windows"),
        ("exports", "title =", "titel =", "`titel`"),
        ("filenames", "cusparse =", "cusparce =", "].versions['cusparce']"),
        ("packages", 'libpython_apart = ">=3.15"', "libpython_apart = 3.15", "$.libpython_apart"),
        ("variables", '"hidden-gpu"', '"hiden-gpu"', "].cause"),
        ("wheel_names", '"torch"', "true", "$.wheel_names['pytorch']"),
        ("variables", "[[effect]]", "[[effect]", "line"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_key(load_edited, name, old, new, key):
    with pytest.raises(tables.DataFileError) as caught:
        load_edited(name, old, new)
    assert f"{name}.toml: " in str(caught.value)
    assert key in str(caught.value)


def test_every_measurement_is_written_back_as_it_was_read():
    for path in measured.FOLDER.glob("*.json"):
        assert [row.to_row() for row in measured.read(path)] == json.loads(path.read_bytes()), path.name


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ('"platform"', '"platfrom"', "`platfrom`"),
        ('"conda"', '"mamba"', "$[0].manager"),
        ('{"60,', '{"sm_60,', "['sm_60,"),
        ("[", "", "malformed"),
    ],
)
def test_a_mistake_in_a_measurement_is_reported_with_its_file_and_key(tmp_path, old, new, key):
    path = tmp_path / "cupy.json"
    path.write_text(measured.path_for("cupy").read_text().replace(old, new, 1))
    with pytest.raises(tables.DataFileError) as caught:
        measured.read(path)
    assert "cupy.json: " in str(caught.value)
    assert key in str(caught.value)


def test_the_toolkit_for_a_ptx_version():
    assert [cuda.toolkit_for_ptx(version) for version in ("7.8", "8.7", "99.0")] == ["11.8", "12.8", None]

import shutil

import pytest


@pytest.fixture
def prefix(tmp_path):
    yield tmp_path / "dl"
    shutil.rmtree(tmp_path / "dl", ignore_errors=True)

"""An environment keeps the bare name that it was asked for, whichever variant stands for it."""

import pytest

from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")


def test_a_variant_stays_through_a_change_moves_with_an_update_and_goes_under_its_bare_name(conda, tmp_path):
    for name, version in (("xgboost", "3.5.0"), ("xgboost-cu12", "3.4.1")):
        make_wheel(tmp_path / "index", name, version, files={"xgboost/__init__.py": f"NAME = {name!r}"})

    def variants(*command):
        done = conda(*command, "-n", "dl", "--no-check", "-y", "--json")
        assert done.status == 0, done
        return [each["name"] for each in done.json["packages"] if each["name"].startswith("xgboost")]

    with serve(tmp_path / "index") as index:
        conda.variables["PIP_EXTRA_INDEX_URL"] = index.url
        assert conda.create("tqdm", "--pip", "xgboost", "--driver", "560.35.05").status == 0
        assert variants("gpu-install", "--pip", "einops") == ["xgboost-cu12"]
        assert variants("gpu-update", "--gpu", "RTX 3060", "--driver", "580.95.05") == ["xgboost"]
        assert conda.python("dl", "import xgboost; print(xgboost.NAME)").out.strip() == "xgboost"
        assert variants("gpu-install", "--gpu", "RTX 3060", "--driver", "560.35.05") == ["xgboost-cu12"]
        assert variants("gpu-update", "xgboost") == ["xgboost-cu12"]
        assert variants("gpu-remove", "xgboost") == []
        assert variants("gpu-install", "--pip", "absl-py") == []

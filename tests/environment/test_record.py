"""The guard's record is checked as it is loaded."""

import json
from pathlib import Path

import pytest

from conda_gpu.environment.guard import record
from conda_gpu.errors import Refusal

SAMPLE = json.loads((Path(__file__).parents[1] / "samples/format-1-record.json").read_text())
HOLD = SAMPLE["holds"][0]


@pytest.mark.parametrize(
    "document",
    [
        [],
        {"format": 1},
        SAMPLE | {"format": "1"},
        SAMPLE | {"frameworks": "tensorflow"},
        SAMPLE | {"windows": "no"},
        SAMPLE | {"lock_sha256": None},
        SAMPLE | {"holds": [HOLD | {"why": None}]},
        SAMPLE | {"holds": [HOLD | {"required": "false"}]},
        SAMPLE | {"holds": [HOLD | {"versions": ">=,"}]},
        SAMPLE | {"holds": [HOLD | {"versions": ""}]},
        SAMPLE | {"holds": [HOLD | {"build": "^($"}]},
    ],
)
def test_a_value_of_the_wrong_kind_makes_the_record_damaged(tmp_path, document):
    path = tmp_path / record.RECORD_PATH
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(document))
    with pytest.raises(Refusal, match="is damaged"):
        record.read(tmp_path)

"""A machine file opens whole, and a mistake in one is refused in plain words."""

import json
from pathlib import Path

import pytest

from conda_gpu.documents import from_document, to_document
from conda_gpu.errors import Cause, Refusal

SAMPLE = json.loads((Path(__file__).parents[1] / "samples" / "format-1-machine.json").read_text())
CARD = SAMPLE["gpus"][0]


def test_the_sample_opens_whole_with_unknown_keys_at_any_level():
    extended = SAMPLE | {"more": 1, "driver": SAMPLE["driver"] | {"more": 1}, "gpus": [CARD | {"more": 1}]}
    assert to_document(from_document(extended, "lab.json")) == SAMPLE


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 0}, "format is 0, and must be 1."),
        ({"platform": None}, "platform is missing, and must be one of linux-64, linux-aarch64, win-64."),
        ({"driver": None}, 'driver is missing, and must be an object with "version" and "cuda".'),
        ({"driver": {}}, 'driver.cuda is missing, and must be a string such as "12.2".'),
        ({"glibc": "2.28\n"}, "glibc is '2.28\\n', and must be a string such as \"2.28\"."),
        ({"avx": 1}, "avx is 1, and must be true or false."),
        ({"gpus": [CARD, 3]}, "gpus[1] must be an object, with keys and values."),
        ({"gpus": [CARD | {"memory_mib": -1}]}, "gpus[0].memory_mib is -1, and must be a whole number of MiB."),
        ({1: 2}, "the keys of a machine must be strings."),
        ({"\ud800": 2}, "the machine contains text that is not valid Unicode."),
    ],
    ids=range(10),
)
def test_a_refusal_names_the_file_and_the_key(changes, message):
    with pytest.raises(Refusal) as caught:
        from_document(SAMPLE | changes, "lab.json")
    assert (caught.value.cause, str(caught.value)) == (Cause.BAD_INPUT, f"lab.json: {message}")

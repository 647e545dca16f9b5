"""Command lines as beginners type them."""

import shlex

import pytest

DRY_RUN = ["-n", "dl", "--gpu", "RTX 3060", "--dry-run", "--json"]


def managers(done):
    assert done.status == 0, done
    return {package["name"]: package["manager"] for package in done.json["packages"]}


def test_specs_may_follow_an_option(conda):
    assert {"tqdm", "pandas"} <= set(managers(conda("gpu-create", "tqdm", *DRY_RUN, "pandas")))
    found = managers(conda("gpu-create", "--pip", "einops", "tqdm", *DRY_RUN))
    assert (found["einops"], found["tqdm"]) == ("pip", "conda")


@pytest.mark.parametrize("line", ["--pip einops tqdm --pip absl-py h5py", "tensorflow --pip=einops tqdm"])
def test_several_names_after_pip_are_refused_with_two_commands_that_work(conda, line):
    done = conda("gpu-create", *line.split(), *DRY_RUN)
    assert (done.status, done.json["cause"]) == (1, "bad-input")
    as_wheels, from_conda = (shlex.split(each["note"].partition(": ")[2]) for each in done.json["alternatives"])
    assert "--pip tqdm" in " ".join(as_wheels)
    assert managers(conda("gpu-create", *from_conda, *DRY_RUN))["tqdm"] == "conda"


def test_an_unknown_option_is_still_an_error(conda):
    done = conda("gpu-create", "tqdm", *DRY_RUN, "--no-such-option", "pandas")
    assert (done.status, "--no-such-option" in done.err) == (2, True)


@pytest.mark.parametrize(("card", "expected"), [("RTX 3060", "tensorflow"), ("RTX 5090", "pytorch")])
def test_gpu_info_ends_with_a_command_that_works(conda, card, expected):
    last = conda("gpu-info", "--gpu", card, "--driver", "580.95.05").out.splitlines()[-1]
    assert last.startswith(f"Next: conda gpu-create -n dl {expected} ")
    (stack,) = conda(*shlex.split(last)[2:], "--dry-run", "--json").json["frameworks"]
    assert (stack["name"], stack["kernels"]) == (expected, "native")

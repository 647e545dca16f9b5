"""conda gpu-templates, and the files that it lists."""

import pytest
from ruamel.yaml import YAML

from conda_gpu.projects import templates
from conda_gpu.solver.request import parse
from support.workflows import inputs

NAMES = ["cupy", "jax", "pytorch", "r-keras", "tensorflow", "tensorflow-jupyter", "tf1-keras"]


@pytest.mark.parametrize("name", NAMES)
def test_a_template_names_one_framework_and_no_cuda(name):
    content = YAML().load(templates.path(name))
    request = parse(inputs(content["dependencies"]).request)
    assert (content["name"], len(request.frameworks), request.of("cuda", "cudnn")) == (name, 1, [])


def test_a_platform_that_cannot_be_served_is_told_why():
    assert templates.refusal("jax", "linux-64") is None
    refusal = templates.refusal("jax", "win-64")
    assert (refusal.cause.value, "WSL2" in refusal.message) == ("no-gpu-build", True)
    assert "jax" not in refusal.alternatives[0].note


@pytest.mark.oldest
def test_they_are_listed(conda):
    listed = conda.spawn("gpu-templates", "--json").json["templates"]
    assert [each["name"] for each in listed] == NAMES
    assert listed[1]["summary"] == "The newest JAX that fits."
    assert list(listed[1]["unserved"]) == ["win-64"]


def test_a_copy_never_overwrites(conda):
    assert conda("gpu-templates", "JAX", "-o", ".").status == 0
    done = conda("gpu-templates", "cupy", "-o", "environment.yml", "--json")
    assert (done.status, done.json["cause"]) == (1, "bad-input")
    assert (conda.home / "environment.yml").read_text() == conda("gpu-templates", "jax").out == templates.text("jax")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["../pyproject"], "tf1-keras"), (["-o", "x.yml"], "tf1-keras"), (["jax", "-o", "no/x.yml"], "Cannot write")],
)
def test_bad_input_is_refused(conda, arguments, said):
    done = conda("gpu-templates", *arguments)
    assert (done.status, said in done.err) == (1, True), done

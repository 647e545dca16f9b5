import random
import string

import pytest

from conda_gpu import scrubbing
from conda_gpu.catalogue.variables import is_harmless
from conda_gpu.errors import Alternative, Cause, Refusal
from conda_gpu.scrubbing import (
    expand_conda_variables,
    expand_pip_variables,
    expand_scrubbed_variables,
    redacted,
    scrubbed,
)

TOKEN = "MADEUP0123456789abcdef"


@pytest.fixture(autouse=True)
def nothing_filled_in(monkeypatch):
    monkeypatch.setattr(scrubbing, "_written_as", {})


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("at https://ann:p%40ss@example.org/lab/a.conda", "at https://example.org/lab/a.conda"),
        ("https://example.org/t/an-1234/lab", "https://example.org/lab"),
        ("git+https://s3cret@example.org/a.git@v1#egg=a", "git+https://example.org/a.git@v1#egg=a"),
        ("git+ssh://git:s3cret@example.org/a.git", "git+ssh://git@example.org/a.git"),
        ("from https://example.org/a.whl?x=s3cret#sha256=ab: 403", "from https://example.org/a.whl#sha256=ab: 403"),
        ("see 'https://example.org/a?s3cret'.", "see 'https://example.org/a'."),
        ("https://example.org/a.zip?private=s3cret&ref=v1", "https://example.org/a.zip?ref=v1"),
    ],
)
def test_credentials_are_taken_out_of_addresses(text, clean):
    assert scrubbed(text) == clean


@pytest.mark.parametrize(
    "text",
    [
        "file:///home/t/lab/ann@example.org",
        "https://example.org/packages/py3/t/tqdm/tqdm-4.0-py3-none-any.whl",
        "https://example.org/a.zip?token=${TOKEN}",
    ],
)
def test_what_is_no_secret_stays(text):
    assert scrubbed(text) == text


def test_a_short_value_is_taken_out_only_where_it_was_filled_in(monkeypatch):
    monkeypatch.setenv("PART", "ab")
    assert expand_conda_variables("https://example.org/$PART/lab") == "https://example.org/ab/lab"
    assert scrubbed("https://example.org/ab/files/ab/x.whl") == "https://example.org/${PART}/files/ab/x.whl"
    assert scrubbed("https://example.org/abc/ab/x.whl") == "https://example.org/abc/ab/x.whl"


def test_a_token_inside_a_variable_that_holds_a_whole_address(monkeypatch):
    monkeypatch.setenv("OWN", f"https://example.org/{TOKEN}/lab/simple")
    expand_pip_variables("${OWN}")
    assert scrubbed(f"https://example.org/{TOKEN}/files/x.whl") == "https://example.org/${OWN_TOKEN}/files/x.whl"


def test_a_token_that_the_shell_filled_in_is_known_by_its_variables_name(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", TOKEN)
    monkeypatch.setenv("PROJECT", "tensorflow-text")
    address = f"https://example.org/{TOKEN}/tensorflow-text/x.whl"
    assert scrubbed(address) == "https://example.org/${LAB_TOKEN}/tensorflow-text/x.whl"


def test_any_value_that_is_filled_in_is_taken_out_and_comes_back(monkeypatch):
    rng = random.Random(15)
    for number in range(200):
        value = "Z" + "".join(rng.choices(string.ascii_letters + string.digits + "-_=", k=rng.randint(0, 40)))
        monkeypatch.setenv(f"V{number}", value)
        root = f"https://example.org/{number}/{rng.choice(['', 'a/', 'key-'])}${{V{number}}}"
        file = expand_pip_variables(f"{root}/simple").removesuffix("simple") + "files/a.whl"
        assert scrubbed(file) == f"{root}/files/a.whl"
        assert expand_scrubbed_variables(scrubbed(file)) == file


def test_a_report_loses_what_only_looks_like_a_token():
    text = f"https://example.org/{TOKEN}/linux-64/cudnn-8.9.7.29-h092f7fd_3.conda"
    assert redacted(text) == text.replace(TOKEN, "<removed>")


def test_a_refusal_holds_no_secret():
    address = "https://ann:s3cret@example.org/a?sig=s3cret"
    refusal = Refusal(Cause.BAD_INPUT, address, [Alternative(address, (address,))])
    assert "s3cret" not in f"{refusal}{refusal.dump_map()}"


@pytest.mark.parametrize(
    ("name", "value", "harmless"),
    [
        ("XLA_FLAGS", "--xla_gpu_autotune_level=0", True),
        ("OMP_NUM_THREADS", "4", True),
        ("TOKENIZERS_PARALLELISM", "False", True),
        ("DB_PW", "123456", False),
        ("ACCOUNT", "4111111111111111", False),
        ("HF_LOGIN", "hf_abc", False),
        ("PYTHONPATH", "https://ann:s3cret@example.org/a", False),
    ],
)
def test_only_known_kinds_of_value_are_harmless(name, value, harmless):
    assert is_harmless(name, value) is harmless

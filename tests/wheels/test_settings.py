import pytest
from pip._internal import configuration
from pip._internal.commands import create_command

from conda_gpu.errors import Cause, Refusal
from conda_gpu.wheels import pip_settings


@pytest.fixture
def pip_conf(tmp_path, monkeypatch):
    # Naming a file in PIP_CONFIG_FILE does not stop pip from reading the machine's own.
    no_files = {kind: [] for kind in configuration.get_configuration_files()}
    monkeypatch.setattr(configuration, "get_configuration_files", lambda: no_files)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


def test_defaults_are_pips():
    ours, pips = pip_settings(None), create_command("install").parse_args([])[0]
    assert (ours.index_url, ours.timeout, ours.retries) == (pips.index_url, pips.timeout, pips.retries)
    assert ours.extra_index_urls == ours.find_links == ours.constraints == ()


def test_files_and_variables_combine_as_in_pip(pip_conf, monkeypatch):
    pip_conf.write_text(
        "[global]\nindex-url = https://example.org/global\ntimeout = 7\nretries = 9\nproxy = http://example.org:3128\n"
        "extra-index-url =\n  https://example.org/one\n  https://example.org/two\ntrusted-host = example.org\n"
        "[install]\nindex_url = https://example.org/install\nno-index = yes\ncert = ca.pem\nclient-cert = me.pem\n"
        "[download]\nretries = 1\n"
    )
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "30")
    monkeypatch.setenv("PIP_FIND_LINKS", "https://example.org/links")
    monkeypatch.setenv("PIP_RETRIES", "")
    ours, pips = pip_settings(None), create_command("install").parse_args([])[0]
    assert (ours.index_url, ours.timeout, ours.retries) == ("https://example.org/install", 30, 9)
    for name in ("index_url", "timeout", "retries", "proxy", "no_index", "cert", "client_cert"):
        assert getattr(ours, name) == getattr(pips, name)
    for name in ("extra_index_urls", "find_links", "trusted_hosts"):
        assert list(getattr(ours, name)) == getattr(pips, name)


def test_our_option_wins_and_may_be_a_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_INDEX_URL", "https://example.org/configured")
    assert pip_settings("https://example.org/given").index_url == "https://example.org/given"
    assert pip_settings(str(tmp_path)).index_url == tmp_path.as_uri()


def test_credentials_stay_out_of_the_repr():
    assert "s3cret" not in repr(pip_settings("https://me:s3cret@example.org/simple"))


@pytest.mark.parametrize(
    "address",
    ["example.org/simple", "ftp://example.org", "https://", "https://[", "https://me:s3cret/x@example.org", "s3cret@x"],
)
def test_bad_address(address):
    with pytest.raises(Refusal, match="-i must be") as caught:
        pip_settings(address)
    assert caught.value.cause is Cause.BAD_INPUT
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", ["timeout", "retries", "no-index", "constraint"])
def test_bad_value(monkeypatch, name):
    monkeypatch.setenv(f"PIP_{name.upper().replace('-', '_')}", "nonsense")
    with pytest.raises(Refusal, match=f"{name}.*nonsense"):
        pip_settings(None)


@pytest.mark.parametrize("text", ["index-url = https://me:s3cret@example.org\n", "[global]\ns3cret\n"])
def test_broken_configuration_file(pip_conf, text):
    pip_conf.write_text(text)
    with pytest.raises(Refusal, match=r"pip\.conf") as caught:
        pip_settings(None)
    assert "s3cret" not in str(caught.value)


def test_constraint_files(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("# caps\n--pre\none<2  # why\ntwo==1 \\\n  --hash=sha256:00\n-c b.txt\n")
    (tmp_path / "b.txt").write_text("three>=3; os_name == 'nt'\n-r a.txt\n", encoding="utf-16")
    monkeypatch.setenv("PIP_CONSTRAINT", (tmp_path / "a.txt").as_uri())
    assert [str(c) for c in pip_settings(None).constraints] == ["one<2", "two==1", 'three>=3; os_name == "nt"']
    (tmp_path / "b.txt").write_text("not a requirement\n")
    with pytest.raises(Refusal, match=r"b\.txt"):
        pip_settings(None)


def test_remote_constraint_file_is_skipped_with_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("PIP_CONSTRAINT", "https://me:s3cret@example.org/caps.txt")
    assert pip_settings(None).constraints == ()
    assert "https://example.org/caps.txt" in caplog.text

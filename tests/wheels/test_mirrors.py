"""Each kind of mirror, from listing to download."""

import random

import pytest
import requests
from conda.gateways.connection.session import get_session

from conda_gpu.errors import Cause, Refusal
from conda_gpu.wheels import download
from support.wheel_index import make_wheel, serve

PLAIN = {"html_only": True, "no_metadata": True, "no_hashes": True, "no_requires_python": True}
MIRRORS = {
    "ideal": {},
    "html only": {"html_only": True},
    "no metadata files": {"no_metadata": True},
    "metadata files advertised but absent": {"lost_metadata": True},
    "no upload times or sizes": {"no_upload_times": True, "no_sizes": True, "no_metadata": True},
    "no hashes": {"no_hashes": True},
    "md5 only": {"md5_only": True, "html_only": True},
    "ignores ranges": {"no_metadata": True, "ignores_ranges": True},
    "redirects": {"redirects": True, "no_metadata": True},
    "cuts downloads": {"no_metadata": True, "cuts": 2},
    "corrupts a download": {"corrupts": 1},
    "plain": PLAIN,
    "everything at once": {**PLAIN, "ignores_ranges": True, "redirects": True, "cuts": 2},
}


@pytest.fixture(autouse=True)
def wheels(folder):
    make_wheel(folder, "lib", "2", requires_python=">=3.10")
    return {
        "app": make_wheel(folder, "app", "1", requires=["lib"], files={"blob": random.Random(0).randbytes(600_000)}),
        "lib": make_wheel(folder, "lib", "1"),
    }


@pytest.fixture
def works(solve, wheels):
    def works(index):
        packages = solve("app", index=index)
        paths = download(index, list(packages.values()))
        assert {name: (p.name, p.read_bytes()) for name, p in paths.items()} == {
            name: (p.name, p.read_bytes()) for name, p in wheels.items()
        }
        return packages

    return works


def session_with(**attributes):
    def session_for(url):
        session = requests.Session()
        vars(session).update(attributes)
        return session

    return session_for


@pytest.mark.parametrize("quirks", MIRRORS.values(), ids=MIRRORS)
def test_mirror(folder, open_index, works, quirks):
    with serve(folder, **quirks) as mirror:
        packages = works(open_index(mirror.url))
    assert works(open_index(mirror.url, offline=True)) == packages


def test_through_condas_session(server, open_index, works):
    server.quirks.no_metadata = server.quirks.redirects = True
    server.quirks.credentials = ("me", "s3cret")
    works(open_index(server.url.replace("//", "//me:s3cret@"), session_for=get_session))
    assert server.requests[0].headers["user-agent"].startswith("conda/")


def test_metadata_files_spare_the_wheels(server, solve):
    solve("app")
    assert not [request for request in server.requests if request.path.endswith(".whl")]


@pytest.mark.parametrize("html_only", [False, True])
def test_ranges_spare_most_of_a_wheel(folder, server, solve, html_only):
    # So many members that the table of contents takes several blocks.
    files = {f"big/{'x' * 100}{n}": random.Random(n).randbytes(500) for n in range(2000)}
    wheel = make_wheel(folder, "big", "1", files=files)
    server.quirks.no_metadata, server.quirks.html_only = True, html_only
    assert solve("big")["big"].size == wheel.stat().st_size
    ranges = [r.headers["range"].removeprefix("bytes=").split("-") for r in server.requests if "/files/" in r.path]
    assert len(ranges) <= 4
    assert sum(int(last) - int(first) for first, last in ranges) < wheel.stat().st_size / 2


def test_wheel_downloaded_for_its_metadata_is_kept(server, open_index, solve):
    server.quirks.no_metadata = server.quirks.ignores_ranges = True
    packages = solve("app")
    server.requests.clear()
    download(open_index(), list(packages.values()))
    assert not server.requests


def test_credentials_go_only_to_their_host(folder, server, cache, open_index, works, caplog):
    caplog.set_level("DEBUG")
    with serve(folder, credentials=("me", "s3cret@/"), files_at=server.origin, no_metadata=True) as private:
        packages = works(open_index(private.url.replace("//", "//me:s3cret%40%2F@")))
    assert server.requests
    assert not any("authorization" in request.headers for request in server.requests)
    assert "s3cret" not in repr(packages) + caplog.text
    assert not any(b"s3cret" in file.read_bytes() for file in cache.rglob("*") if file.is_file())


def test_credentials_from_netrc(server, tmp_path, monkeypatch, open_index, works):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s3cret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.quirks.credentials = ("me", "s3cret")
    works(open_index())


@pytest.mark.parametrize(("given", "words"), [("", "wants credentials"), ("me:s3cret@", "rejected the credentials")])
def test_refused_credentials(server, open_index, given, words):
    server.quirks.credentials = ("me", "another")
    with pytest.raises(Refusal, match=words) as caught:
        open_index(server.url.replace("//", f"//{given}")).versions("app")
    assert "s3cret" not in str(caught.value.dump_map())


def test_unreachable_index_is_not_a_missing_package(folder, open_index, solve):
    with serve(folder) as gone:
        pass
    with pytest.raises(Refusal, match=f"(?s){gone.url}.*cannot be reached.*-i URL") as caught:
        solve("app", index=open_index(gone.url, retries=0))
    assert caught.value.cause is Cause.DOWNLOAD_FAILED


def test_failing_extra_index_is_retried_and_not_skipped(folder, open_index):
    with serve(folder, status=502) as broken, pytest.raises(Refusal, match=r"(?s)HTTP 502.*extra-index-url"):
        open_index(extra_index_urls=(broken.url,)).versions("app")
    assert len(broken.requests) == 3


def test_index_that_stalls(server, open_index):
    server.quirks.stalls = "/app/"
    with pytest.raises(Refusal, match=server.url):
        open_index(timeout=0.05, retries=0).versions("app")


@pytest.mark.parametrize("whose", ["pip", "conda", "environment"])
def test_proxy(folder, server, monkeypatch, open_index, works, whose):
    monkeypatch.setenv("NO_PROXY", "example.org")
    with serve(folder) as proxy, serve(folder) as overruled:
        address = proxy.origin.replace("//", "//me:s3cret@")
        monkeypatch.setenv("HTTP_PROXY", address if whose == "environment" else overruled.origin)
        condas = {"pip": {"http": overruled.origin}, "conda": {"http": address}, "environment": {}}[whose]
        works(open_index(proxy=address if whose == "pip" else None, session_for=session_with(proxies=condas)))
    assert not server.requests + overruled.requests
    assert all(r.path.startswith(server.origin) and "proxy-authorization" in r.headers for r in proxy.requests)


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("way", ["cert", "trusted host", "trusted port", "conda's bundle", "conda does not verify"])
def test_self_signed_index(folder, certificate, monkeypatch, open_index, works, way):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    with serve(folder, tls=certificate) as mirror:
        with pytest.raises(Refusal, match=r"certificate.*trusted-host"):
            open_index(mirror.url).versions("app")
        options = {
            "cert": {"cert": str(certificate)},
            "trusted host": {"trusted_hosts": ("127.0.0.1",)},
            "trusted port": {"trusted_hosts": (mirror.origin.removeprefix("https://"),)},
            "conda's bundle": {"session_for": session_with(verify=str(certificate))},
            "conda does not verify": {"session_for": session_with(verify=False)},
        }
        works(open_index(mirror.url, **options[way]))


def test_trust_does_not_follow_a_redirect(folder, certificate, open_index, works):
    with serve(folder, tls=certificate) as other, serve(folder, tls=certificate, files_at=other.origin) as mirror:
        index = open_index(mirror.url, trusted_hosts=(mirror.origin.removeprefix("https://"),))
        with pytest.raises(Refusal, match="certificate"):
            works(index)


@pytest.mark.parametrize("setting", ["cert", "client_cert"])
def test_absent_certificate_file_is_named(folder, certificate, open_index, setting):
    with serve(folder, tls=certificate) as mirror, pytest.raises(Refusal, match=r"absent\.pem"):
        open_index(mirror.url, **{setting: "absent.pem"}).versions("app")

import json
import os
from datetime import datetime, timezone

import pytest
from packaging.requirements import Requirement

from conda_gpu.errors import Cause, Refusal
from conda_gpu.wheels import Target, metadata, sha256_of, sources
from conda_gpu.wheels.listing import Listing
from conda_gpu.wheels.pages import parse_page
from support.wheel_index import make_sdist, make_wheel, serve


def listed(index, name):
    return [str(version) for version in index.versions(name)]


def test_versions(folder, open_index):
    for version in ("1.9", "1.10", "2.0rc1"):
        make_wheel(folder, "My.Project", version)
    make_sdist(folder, "My-Project", "0.1")
    make_sdist(folder, "My-Project", "2004d")
    assert listed(open_index(), "my_project") == ["2.0rc1", "1.10", "1.9", "0.1"]
    assert listed(open_index(), "unknown") == []
    with pytest.raises(Refusal, match="not a package name"):
        open_index().versions("../up")


def test_best_file(folder, server, open_index, target):
    uploaded = datetime(2020, 1, 2, tzinfo=timezone.utc)
    make_wheel(folder, "a", "1")
    best = make_wheel(folder, "a", "1", tag="cp39-cp39-manylinux1_x86_64", uploaded=uploaded)
    server.quirks.yanked = [make_wheel(folder, "a", "1", tag="cp39-cp39-manylinux2014_x86_64").name]
    make_wheel(folder, "a", "2", requires_python=">=3.9.8")
    index = open_index()
    file = index.best_file("a", "1.0", target)
    assert (file.url, file.sha256) == (f"{server.origin}/files/{best.name}", sha256_of(best))
    assert (file.size, file.uploaded) == (best.stat().st_size, uploaded)
    assert index.best_file("a", "1", Target("win-64", "3.9.7")).filename == "a-1-py3-none-any.whl"
    assert index.best_file("a", "2", target) is index.best_file("a", "3", target) is None


def test_a_rebuilt_wheel_wins(folder, open_index, target):
    wheel = make_wheel(folder, "a", "1", tag="cp39-cp39-linux_x86_64")
    (folder / "a-1-2-cp39-cp39-linux_x86_64.whl").write_bytes(wheel.read_bytes())
    assert open_index().best_file("a", "1", target).filename.startswith("a-1-2-")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("b (>=2.7.*)", "b>=2.7"),
        ("b[x] (>=1.0<2.0) ; extra == 'y'", "b[x]>=1.0,<2.0; extra == 'y'"),
        ("b (>='1.2',!=1.3.*)", "b>=1.2,!=1.3.*"),
        ("b (>=1.1.,>dev)", "b>=1.1"),
    ],
)
def test_sloppy_metadata(folder, open_index, target, written, meant):
    make_wheel(folder, "a", "1", requires=[written], requires_python=">=3.5.*, !=3.6.*")
    index = open_index()
    assert list(index.requirements(index.best_file("a", "1", target))) == [Requirement(meant)]
    assert index.best_file("a", "1", Target("win-64", "3.6.8")) is None


def test_unreadable_metadata_names_the_wheel(folder, solve):
    make_wheel(folder, "a", "1", requires=["b; no such marker"])
    (folder / "c-1-py3-none-any.whl").write_text("not a zip")
    with pytest.raises(Refusal, match=r"a-1-py3-none-any\.whl has a requirement"):
        solve("a")
    with pytest.raises(Refusal, match=r"c-1-py3-none-any\.whl is not a readable wheel"):
        solve("c")


def test_size_limits(folder, solve, open_index, monkeypatch):
    make_wheel(folder, "a", "1")
    make_wheel(folder, "b", "1")
    monkeypatch.setattr(metadata, "MAX_METADATA_BYTES", 10)
    with pytest.raises(Refusal, match="larger than the limit"):
        solve("a")
    monkeypatch.setattr(sources, "MAX_PAGE_BYTES", 10)
    with pytest.raises(Refusal, match="larger than the limit"):
        open_index().versions("b")


def test_listing_is_reused_then_revalidated(folder, server, cache, open_index):
    def grow_old():
        for entry in cache.glob("listings*/*"):
            os.utime(entry, (0, 0))

    make_wheel(folder, "a", "1")
    assert listed(open_index(), "a") == listed(open_index(), "a") == ["1"]
    grow_old()
    assert listed(open_index(), "a") == listed(open_index(), "a") == ["1"]
    make_wheel(folder, "a", "2")
    grow_old()
    assert listed(open_index(), "a") == ["2", "1"]
    assert [request.status for request in server.requests] == [200, 304, 200]


def test_offline_plans_from_the_cache(folder, server, stack, tmp_path, cache, open_index, solve):
    make_wheel(folder, "a", "1", requires=["b"])
    make_wheel(folder, "a", "0.5")
    make_wheel(tmp_path / "extra", "b", "1")
    extra = {"extra_index_urls": (stack.enter_context(serve(tmp_path / "extra")).url,)}
    online = solve("a", index=open_index(**extra))
    for entry in cache.glob("*/*"):
        os.utime(entry, (0, 0))
    server.requests.clear()
    assert solve("a", index=open_index(offline=True, **extra)) == online
    for missing in ("c", "a==0.5"):
        with pytest.raises(Refusal, match="not in the cache, and conda is offline"):
            solve(missing, index=open_index(offline=True, **extra))
    assert not server.requests


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data.replace(b"b", b"c")])
def test_damaged_cache_is_refetched(folder, cache, solve, damage):
    make_wheel(folder, "a", "1", requires=["b"])
    make_wheel(folder, "b", "1")
    first = solve("a")
    for entry in cache.glob("*/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert solve("a") == first


def test_planning_needs_no_writable_cache(folder, cache, versions):
    make_wheel(folder, "a", "1")
    cache.write_text("a file where the folder should be")
    assert versions("a") == {"a": "1"}


def test_prefetch_and_close_do_not_wait(folder, server, open_index):
    make_wheel(folder, "slow", "1")
    make_wheel(folder, "a", "1")
    server.quirks.stalls = "/slow/"
    with open_index(timeout=3600) as index:
        index.prefetch(["slow", "a"])
        assert listed(index, "a") == ["1"]
    assert [request.path for request in server.requests].count("/simple/a/") == 1


def test_local_sources(folder, tmp_path, server, open_index, solve):
    make_wheel(folder, "a", "1", requires=["b", "c", "d", "e"])
    make_wheel(tmp_path / "links & 文件", "a", "1", requires=["b", "c", "d", "e"])
    b = make_wheel(tmp_path / "links & 文件", "b", "1")
    c = make_wheel(tmp_path / "simple" / "c", "c", "1")
    d = make_wheel(tmp_path / "pool", "d", "1")
    e = make_wheel(tmp_path / "pool", "e", "1")
    (tmp_path / "simple" / "d").mkdir()
    (tmp_path / "simple" / "d" / "index.html").write_text(f'<a href="../../pool/{d.name}#sha256={sha256_of(d)}">d</a>')
    (tmp_path / "page.html").write_text(f'<base href="pool/"><a href="{e.name}">e</a>')
    links = (b.parent.as_uri(), (tmp_path / "page.html").as_uri())
    packages = solve("a", index=open_index(extra_index_urls=((tmp_path / "simple").as_uri(),), find_links=links))
    assert packages["a"].url.startswith(server.origin)
    assert [packages[name].url for name in "bcde"] == [wheel.as_uri() for wheel in (b, c, d, e)]
    assert (packages["b"].size, packages["d"].sha256) == (b.stat().st_size, sha256_of(d))


def test_no_index_with_a_page_of_links(folder, server, open_index, versions):
    make_wheel(folder, "a", "1", requires=["b"])
    make_wheel(folder, "b", "1")
    for offline in (False, True):
        index = open_index(no_index=True, find_links=(server.links_url,), offline=offline)
        assert versions("a", index=index) == {"a": "1", "b": "1"}
    assert [r.path for r in server.requests if "/files/" not in r.path] == ["/links/all.html"]


def test_absent_folders(tmp_path, open_index, caplog):
    absent = (tmp_path / "absent").as_uri()
    assert listed(open_index(find_links=(absent,)), "a") == []
    assert "find-links" in caplog.text
    with pytest.raises(Refusal, match="no such folder") as caught:
        open_index(absent).versions("a")
    assert caught.value.cause is Cause.DOWNLOAD_FAILED


def test_links_that_cannot_be_trusted_are_left_out():
    urls = [
        "a-1-py3-none-any.whl",
        "https://me:s3cret@example.org/a-2-py3-none-any.whl",
        "file:///a-3-py3-none-any.whl",
        "a-4-py3-none-..%2F..%2Fany.whl",
        "a-5-py3-none-..%5Cany.whl",
        "other-6-py3-none-any.whl",
    ]
    body = json.dumps({"files": [{"url": url, "hashes": {"sha256": "../up"}} for url in urls]}).encode()
    listing = Listing.of("a", parse_page(body, "https://example.org/simple/a/"))
    assert list(listing.uploads) == ["1", "2"]
    assert b"s3cret" not in listing.to_bytes()
    assert b"../up" not in listing.to_bytes()


@pytest.mark.parametrize("text", ["Please log in", "{", '{"files": [1]}', '{"error": "x"}'])
def test_answer_that_is_no_listing(tmp_path, open_index, text):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "index.html").write_text(text)
    with pytest.raises(Refusal, match="not a list of files"):
        open_index(tmp_path.as_uri()).versions("a")

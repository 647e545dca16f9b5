from datetime import datetime, timezone

import pytest
from packaging.requirements import Requirement

from conda_gpu.errors import Cause, Refusal
from conda_gpu.wheels import Target, Unresolvable, Wanted
from support.wheel_index import make_sdist, make_wheel


@pytest.fixture
def add(folder):
    def add(name, version, *requires, year=None, **options):
        uploaded = datetime(year, 1, 1, tzinfo=timezone.utc) if year else None
        return make_wheel(folder, name, str(version), requires=requires, uploaded=uploaded, **options)

    return add


@pytest.fixture
def failure(solve):
    def failure(*wanted, **options):
        with pytest.raises(Unresolvable) as caught:
            solve(*wanted, **options)
        assert "\n" not in str(caught.value)
        return caught.value

    return failure


def dated(text, year):
    return Wanted(Requirement(text), datetime(year, 6, 1))


def demands(error):
    return [(str(requirement), who) for requirement, who in error.demands]


def test_extras_and_markers(add, solve):
    add("Top_Level", 1, "b>=1", "win; os_name == 'nt'", "c[y]; extra == 'And_Cuda'", "b<3; extra == 'and-cuda'")
    add("c", 1, "d; extra == 'y'", "unasked; extra == 'z'")
    for name, version in [("b", 2), ("b", 3), ("d", 1), ("win", 1)]:
        add(name, version)
    packages = solve("top.level[and-cuda,unknown]", "skipped; python_version < '3'")
    assert [(p.name, p.version, p.manager) for p in packages.values()] == [
        (name, "2" if name == "b" else "1", "pip") for name in ("b", "c", "d", "top-level")
    ]
    assert packages["top-level"].dependencies == {"b": "<3,>=1", "c": "*"}
    assert list(solve("top-level", target=Target("win-64", "3.9.7"))) == ["b", "top-level", "win"]
    assert solve() == {}


def test_backtracking_drops_what_is_no_longer_needed(add, versions):
    add("a", 2, "aa", "z")
    add("a", 1)
    add("aa", 1)
    add("z", 1, "absent")
    assert versions("a") == {"a": "1"}


def test_constraints_limit_only_what_is_needed(add, versions, open_index):
    for version in (1, 2, 3):
        add("a", version)
    index = open_index(constraints=(Requirement("a!=2"),))
    assert versions("a", index=index, constraints=["A<3", "absent<1", "a<1; os_name == 'nt'"]) == {"a": "1"}


def test_provided_packages_are_fixed_and_not_looked_up(add, solve, server):
    add("a", 2, "numpy>=2")
    add("a", 1, "numpy>=1.20", "tzdata>=2030")
    packages = solve("a", "numpy", provided={"numpy": "1.23.5", "tzdata": "2024z_1"})
    assert [(p.version, p.dependencies) for p in packages.values()] == [("1", {"numpy": ">=1.20", "tzdata": ">=2030"})]
    assert not any("numpy" in request.path for request in server.requests)


def test_extra_of_a_provided_package(add, versions):
    add("p", 1, "condas-business", "b; extra == 'x'")
    add("b", 1)
    assert versions("p[x]", provided={"p": "1"}) == {"b": "1"}
    assert versions("p[x]", provided={"p": "2"}) == {}


def test_date_is_an_inherited_preference(add, versions):
    add("old", 1, "dep", "certifi", year=2020)
    add("modern", 1, "dep", year=2024)
    add("dep", 2, "deep", year=2020)
    for version, year in [(1, 2019), (3, 2021), (4, 2022)]:
        add("dep", version, year=year)
    for name in ("deep", "certifi"):
        add(name, 1, year=2019)
        add(name, 2, year=2023)
    old = dated("old", 2020)
    assert versions("modern", old) == {"old": "1", "modern": "1", "dep": "2", "deep": "1", "certifi": "2"}
    assert versions(old, constraints=["dep!=2"])["dep"] == "1"
    assert versions(old, constraints=["dep>2"])["dep"] == "3"
    assert versions(old, "dep")["dep"] == "4"


def test_without_upload_times_the_newest_wins(add, versions, server):
    server.quirks.no_upload_times = True
    add("a", 1, year=2019)
    add("a", 2, year=2023)
    assert versions(dated("a", 2020)) == {"a": "2"}


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [("a", "1"), ("a<5.0.dev0", "1"), ("a>=1rc1", "2rc1"), ("a>1", "2rc1"), ("a==1", "1"), ("a==1+cpu", "1+cpu")],
)
def test_prereleases_and_local_versions(add, versions, wanted, chosen):
    for version in ("1", "1+cpu", "2rc1"):
        add("a", version)
    assert versions(wanted) == {"a": chosen}


def test_local_version_must_be_named(add, versions, failure):
    add("a", "1+cpu")
    assert "a==1+cpu" in str(failure("a"))
    assert versions("a", "a==1+cpu") == {"a": "1+cpu"}


@pytest.mark.parametrize("html_only", [False, True])
def test_yanked_only_for_an_exact_pin(add, versions, failure, server, html_only):
    add("a", 1)
    server.quirks.yanked, server.quirks.html_only = [add("a", 2).name], html_only
    assert (versions("a"), versions("a==2")) == ({"a": "1"}, {"a": "2"})
    assert "yanked" in str(failure("a==2.*"))


def test_source_distributions(folder, add, solve, failure):
    add("gast", 2)
    for version in ("1", "3"):
        make_sdist(folder, "gast", version, files={"setup.py": "raise SystemExit(1)"})
    assert solve("gast", source_only=["gast"])["gast"].version == "2"
    assert solve("gast==1", source_only=["gast"])["gast"].url.endswith("gast-1.tar.gz")
    error = failure("gast==1")
    assert error.missing
    assert "only a source distribution" in str(error)


def test_direct_addresses_are_refused(add, solve):
    address = "b @ https://me:s3cret@example.org/b-1-py3-none-any.whl"
    add("a", 1, address)
    for wanted, constraints in [(address, []), ("a", []), ("b", [address])]:
        with pytest.raises(Refusal, match=r"https://example\.org/b-1") as caught:
            solve(wanted, constraints=constraints)
        assert caught.value.cause is Cause.BAD_INPUT


@pytest.mark.parametrize(
    ("needed", "words"),
    [("absent", "no such package"), ("b>5", "its newest is 2"), ("b==2", "no wheel for Python 3.9.7 on linux-64")],
)
def test_missing(add, failure, needed, words):
    add("a", 1, needed)
    add("b", 1)
    add("b", 2, tag="cp39-cp39-win_amd64")
    error = failure("a")
    assert (error.name, error.missing, error.provided) == (Requirement(needed).name, True, None)
    assert demands(error) == [(needed, "a 1")]
    assert words in str(error)


def test_contradiction(add, failure):
    add("a", 1, "b>=2; extra == 'x'")
    add("b", 1)
    add("b", 2)
    error = failure("a[x]", constraints=["b<2"])
    assert (error.name, error.missing, error.provided) == ("b", False, None)
    assert demands(error) == [('b>=2; extra == "x"', "a 1"), ("b<2", None)]
    assert str(error).endswith("a 1 needs b>=2 and b<2 is asked for.")


@pytest.mark.parametrize(("needed", "culprit"), [("numpy>=2", "a 80"), ("middle", "middle 1")])
def test_clash_with_conda_fails_fast(add, failure, server, needed, culprit):
    add("middle", 1, "numpy>=2")
    for version in range(1, 81):
        add("a", version, needed)
    error = failure("a", provided={"numpy": "1.19.5"})
    assert (error.name, error.provided, error.missing) == ("numpy", "1.19.5", False)
    assert demands(error) == [("numpy>=2", culprit)]
    assert len(server.requests) < 35


def test_dropped_packages_that_require_each_other(add, versions):
    add("a", 2, "b")
    add("a", 1)
    add("b", 1, "c")
    add("c", 1, "b")
    add("y", 1, "z")
    add("z", 1, "a<2")
    assert versions("a", "y") == {"a": "1", "y": "1", "z": "1"}

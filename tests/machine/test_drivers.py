import pytest

from conda_gpu.catalogue.drivers import cuda_for_driver, driver_runs, last_driver, minimum_driver, parse_driver
from conda_gpu.catalogue.tables import table
from conda_gpu.model import Capability, Driver, Machine


@pytest.mark.parametrize(
    ("version", "windows", "cuda"),
    [
        ("384.145", False, "9.0"),
        ("391.35", True, "9.1"),
        ("475.14", True, "11.4"),
        ("526.47", True, "12.0"),
        ("535.104.05", False, "12.2"),
        ("566.36", True, "12.7"),
        ("999.1", False, [*table("drivers")["toolkits"]][-1]),
    ],
)
def test_the_cuda_that_a_driver_reports(version, windows, cuda):
    assert cuda_for_driver(version, windows=windows) == cuda


@pytest.mark.parametrize(
    ("cuda", "windows", "full", "driver"),
    [
        ("10.1", False, False, "418.39"),
        ("11.2", True, True, "460.82"),
        ("11.2.2", True, False, "452.39"),
        ("11.0", False, False, "450.51.05"),
        ("11.9", False, False, "450.80.02"),
        ("12.8", False, False, "525.60.13"),
    ],
)
def test_minimum_driver(cuda, windows, full, driver):
    assert minimum_driver(cuda, windows=windows, full=full) == driver


@pytest.mark.parametrize(
    ("system", "version", "reported", "cuda", "runs", "compiles"),
    [
        ("linux", "450.51.06", "11.0", "11.0", True, True),
        ("linux", "450.51.06", "11.0", "11.2", False, False),
        ("linux", "450.80.02", "11.0", "11.8", True, False),
        ("linux", "570.124.06", "12.8", "12.8", True, True),
        ("linux", "418.39", "10.1", "10.2", False, False),
        ("linux", "520.61.05", "11.8", "12.0", False, False),
        ("linux", "535", "12.2", "12.2", True, True),
        ("linux", "540.4.0", "12.6", "12.6", True, True),
        ("linux", None, "12.2", "12.8", True, False),
        ("linux", None, "10.1", "10.2", False, False),
        ("linux", "615.10", "13.4", "14.0", False, False),
        ("windows", "526.47", "12.0", "12.1", False, False),
        ("wsl", "526.47", "12.0", "12.1", False, False),
    ],
)
def test_driver_runs(system, version, reported, cuda, runs, compiles):
    platform = "win-64" if system == "windows" else "linux-64"
    machine = Machine(platform, Driver(version, reported), (), wsl=system == "wsl")
    assert (driver_runs(machine, cuda, full=False), driver_runs(machine, cuda, full=True)) == (runs, compiles)


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("full", [False, True])
def test_the_driver_that_we_would_recommend_does_run_that_cuda(windows, full):
    for cuda in table("drivers")["toolkits"]:
        version = minimum_driver(cuda, windows=windows, full=full)
        driver = Driver(version, cuda_for_driver(version, windows=windows))
        assert driver_runs(Machine("win-64" if windows else "linux-64", driver, ()), cuda, full=full), cuda


def test_last_driver():
    lasts = [last_driver(Capability.parse(text), windows=False) for text in ("2.1", "3.7", "7.0", "7.2", "7.5")]
    assert lasts == ["390.157", "470.256.02", "580.95.05", None, None]


@pytest.mark.parametrize(
    ("text", "version"),
    [("27.21.14.5671", "456.71"), ("32.0.15.180", "501.80"), ("32.0.16.2101", "621.01"), (" R535", "535")],
)
def test_driver_spellings(text, version):
    assert parse_driver(text) == version

"""No accepted plan breaks a rule. The rules are restated here, apart from the catalogue, from NVIDIA's tables."""

import random

import pytest

from conda_gpu.catalogue.ranges import contains
from conda_gpu.errors import Refusal
from conda_gpu.solver.request import items_of

CARDS = ["3.0", "3.5", "3.7", "5.0", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]
#: Linux, Windows, and the CUDA that they report.
DRIVERS = [
    ("390.157", "391.35", (9, 1)),
    ("418.39", "419.17", (10, 1)),
    ("450.80.02", "452.39", (11, 0)),
    ("470.256.02", "472.12", (11, 4)),
    ("535.104.05", "537.13", (12, 2)),
    ("560.35.05", "561.17", (12, 6)),
    ("580.95.05", "581.15", (13, 0)),
    ("610.43.02", "610.47", (13, 3)),
]
REQUESTS = [
    ["", "", "", "tensorflow", "tensorflow=1", "tensorflow<2.11", "tensorflow>=2.13", "tensorflow=2.8", "keras"],
    ["", "", "", "python=3.7", "python>=3.10", "python=3.9"],
    ["", "", "", "pandas", "numpy<2", "tqdm"],
]
#: By release: CUDA, cuDNN, the cards with whole machine code, the oldest PTX, and the CUDA whose driver compiles it.
WHEELS = {
    "1.15": ("10.0", ">=7.6,<8", ">=3.5,<4|>=5.2,<8", "3.5", (10, 0)),
    "2.3": ("10.1", ">=7.6,<8", ">=3.5,<4|>=5.2,<8", "7.0", (10, 1)),
    "2.4": ("11.0", "8.*", ">=3.5,<9", "8.0", (11, 0)),
    "2.8": (">=11.2,<12", ">=8.1,<9", ">=3.5,<8", "8.0", (11, 2)),
    "2.10": (">=11.2,<12", ">=8.1,<9", ">=3.5,<8", "8.0", (11, 2)),
    "2.13": ("11.8", ">=8.6,<9", ">=3.5,<8", "8.0", (11, 8)),
    "2.14": ("11.8", ">=8.7,<9", ">=3.5,<8", "8.0", (11, 8)),
    "2.16": (">=12.3,<13", "8.9.*", ">=5,<9", "9.0", (12, 1)),
    "2.20": (">=12.5,<13", ">=9.3,<10", ">=6,<9", "9.0", (12, 5)),
    "2.22": (">=12.5,<13", ">=9.10.2.21,<10", ">=6,<9", "9.0", (12, 5)),
}
CARDS_OF_CUDA = {
    "10.*": ">=3,<8",
    ">=11,<11.8": ">=3.5,<9",
    "11.8": ">=3.5,<10",
    ">=12,<12.8": ">=5,<10",
    ">=12.8,<13": ">=5",
}
CARDS_OF_CUDNN = {
    "7.*": "<8",
    ">=8,<8.6": ">=3.5,<9",
    "8.6.*": ">=3.5,<10",
    ">=8.7,<9.7": ">=5,<10",
    ">=9.7,<9.11": ">=5",
    ">=9.11": ">=7.5",
}


def check(plan, specs, cards, reported, platform):
    (stack,) = plan.lock.stacks
    release = stack.version.rsplit(".", 1)[0]
    cuda, cudnn, native, ptx, ptx_cuda = WHEELS[release]
    if stack.manager == "conda":
        native = ">=3.5,<10"
    assert contains(cuda, stack.cuda)
    assert contains(cudnn, stack.cudnn)
    toolkit = tuple(map(int, stack.cuda.split(".")))
    assert reported >= (toolkit if toolkit < (11, 0) else (toolkit[0], 0))
    assert platform == "linux-64" or contains("<2.11", stack.version)
    for card in cards:
        for table, version in ((CARDS_OF_CUDA, stack.cuda), (CARDS_OF_CUDNN, stack.cudnn)):
            assert any(contains(versions, version) and contains(served, card) for versions, served in table.items())
        if not contains(native, card):
            assert float(card) >= float(ptx)
            assert reported >= ptx_cuda
            assert not (release in ("2.16", "2.20") and float(card) >= 10)
    assert stack.kernels == "native" or any("PTX" in warning for warning in plan.warnings)

    held = {package.name: package.version for package in plan.lock.packages}
    assert len(held) == len(plan.lock.packages), "a package comes from both managers"
    assert contains(
        f"{stack.cuda}.*",
        next(held[name] for name in held if name in ("cudatoolkit", "cuda-version") or "cuda-runtime" in name),
    )
    assert [held[name] for name in held if "cudnn" in name] == [stack.cudnn]
    assert not any("cpu" in f"{package.name} {package.build}" for package in plan.lock.packages)
    assert contains(">=2.18", stack.version) or contains("<2", held["numpy"])
    assert contains(">=2.11", stack.version) or contains("<3.21", held["protobuf"])
    assert contains(">=2.11", stack.version) == any("nvcc" in name for name in held)
    for item in items_of(specs):
        assert contains(item.versions, stack.version if item.role == "framework" else held[item.name])


@pytest.mark.parametrize("seed", range(4))
def test_no_accepted_plan_and_no_alternative_breaks_a_rule(planner, seed):
    choose = random.Random(seed)
    accepted = 0
    for _ in range(25):
        cards = choose.sample(CARDS, choose.choice([1, 1, 2]))
        linux, windows, reported = choose.choice(DRIVERS)
        platform, driver = choose.choice([("linux-64", linux), ("linux-64", linux), ("win-64", windows)])
        specs = [spec for spec in map(choose.choice, REQUESTS) if spec]
        try:
            plan = planner(specs, cards, driver, platform)
        except Refusal as refusal:
            specs = next((alternative.specs for alternative in refusal.alternatives if alternative.specs), None)
            if specs is None:
                continue
            plan = planner(specs, cards, driver, platform)
        check(plan, specs, cards, reported, platform)
        accepted += 1
    assert accepted >= 6

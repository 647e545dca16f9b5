import pytest

from conda_gpu.catalogue.library_code import LibraryCode, Targets, exempt, needed_ptx, support
from conda_gpu.model import Capability


def library(fatbins, name="libnet.so"):
    return LibraryCode.of(name, {Targets.parse(text): count for text, count in fatbins.items()})


def verdicts(code, cards):
    return " ".join(support(code, Capability.parse(card)) for card in cards.split())


@pytest.mark.parametrize(
    ("targets", "cards", "expected"),
    [
        ("86", "8.0 8.6 8.9 9.0", "none native native none"),
        ("100", "10.3 12.0", "native none"),
        ("100a", "10.0 10.3", "native none"),
        ("100f", "10.0 10.3 11.0 12.0", "native native none none"),
        ("+75@6.4", "7.0 7.5 12.1", "none jit jit"),
        ("+90a@8.0", "9.0 10.0", "jit none"),
        ("+120f@8.8", "12.0 12.1 13.0", "jit jit none"),
        ("35,52,70+35@6.3", "3.0 3.7 5.0 6.1 7.5", "none native jit jit native"),
    ],
)
def test_which_cards_a_target_serves(targets, cards, expected):
    assert verdicts(library({targets: 1}), cards) == expected
    assert str(Targets.parse(targets)) == targets


def test_a_library_without_gpu_code_runs_anywhere():
    assert verdicts(library({}), "3.0 12.0") == "native native"


def test_the_driver_needs_only_the_ptx_that_the_card_uses():
    code = library({"60,80+90@8.3": 80, "60,80,90+90@8.10": 20, "90a+90a@9.0": 5})
    assert verdicts(code, "5.0 8.6 9.0 12.0") == "none native partial jit"
    assert [needed_ptx(code, Capability(major, 0)) for major in (5, 8, 9, 12)] == [None, None, "8.3", "8.10"]


def test_tuned_kernels_neither_condemn_a_card_nor_vouch_for_one():
    code = library({"100": 2000, "90a,120f": 900, "35": 40, "+86@7.2": 300, "50,60,70,80,90,100,120": 20})
    assert verdicts(code, "3.5 5.0 7.5 11.0 12.0") == "none native native none native"


def test_linked_in_code_does_not_vouch_for_a_framework_but_nvidias_libraries_choose():
    fatbins = {"37,50,60,70": 200, "35,50,60,70+70@6.5": 300}
    assert verdicts(library(fatbins, "libtorch_cuda.so"), "3.5 3.7 8.0") == "none native none"
    assert verdicts(library(fatbins, "cudnn64_7.dll"), "3.5 3.7 8.0") == "native native jit"


def test_linked_in_code_does_not_condemn_a_build_for_one_card():
    assert verdicts(library({"120": 300, "50,60,70,80,90": 10}), "12.0") == "native"


def test_a_minority_of_ptx_in_nvidias_library_asks_nothing_of_the_driver():
    fatbins = {"75,80,90,100,120+120@9.4": 100, "70,80,90,100+100@9.4": 34}
    assert needed_ptx(library(fatbins, "libcusparse.so.12"), Capability(12, 0)) is None
    assert needed_ptx(library(fatbins), Capability(12, 0)) == "9.4"


def test_a_fatbin_for_each_architecture():
    code = library({"75": 300, "80": 400, "100,120": 30, "52": 1, "+80@9.0": 4000})
    assert verdicts(code, "5.2 7.5 8.6 9.0") == "none native native jit"


@pytest.mark.parametrize(
    ("name", "stem", "is_exempt"),
    [
        ("lib/libcudnn_ops.so.9.10.2", "cudnn_ops", False),
        (r"Library\bin\cudnn_engines_runtime_compiled64_9.dll", "cudnn_engines_runtime_compiled", True),
        ("nvrtc64_112_0.dll", "nvrtc", False),
        ("libcusparse.so.12", "cusparse", False),
        ("torch/lib/libcusparseLt-f80c68d1.so.0", "cusparseLt", True),
        ("libtorch_cuda.so", "torch_cuda", False),
        ("torch_cuda_linalg.dll", "torch_cuda_linalg", True),
        ("core.cpython-311-x86_64-linux-gnu.so", "core", False),
    ],
)
def test_names(name, stem, is_exempt):
    assert (library({}, name).stem, exempt(library({}, name))) == (stem, is_exempt)

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.catalogue.cards import _cards, identify
from conda_gpu.errors import Cause, Refusal

NAMES = {
    "2.0": ["Quadro 4000", "Tesla M2090"],
    "2.1": ["GT 540M", "NVS 4200M", "2.1"],
    "3.0": ["GRID K520", "gtx 780 laptop", "Quadro K2000"],
    "3.5": ["GeForce GTX 780", "Tesla K40m", "GTX TITAN", "920M", "GeForce GTX 780 Ti"],
    "3.7": ["k80"],
    "5.0": ["GTX 960M", "GTX 960 (notebook)", "Quadro K2200", "920MX", "Quadro M2000 Mobile", "GeForce GTX 750..."],
    "5.2": ["gtx980ti", "GTX 960", "GeForce GTX TITAN X", "GRID M60-2Q", "Tesla M40 24GB", "Quadro M2000"],
    "5.3": ["Jetson Nano Developer Kit", "NVIDIA Tegra X1"],
    "6.0": ["Tesla P100-PCIE-16GB", "Tesla P100-PCIE..."],
    "6.1": [
        *("TITAN X (Pascal)", "titan xp", "GeForce GTX 1050 Ti with Max-Q Design", "GTX 1060 6GB", "1060 3g"),
        *("GeForce GTX 108...", "P106-100", "ＧＴＸ　１０８０", "gtx1060m", "NVIDIA® GeForce® MX 150"),
    ],
    "7.0": ["Tesla V100-SXM2-16GB", "Tesla V100S-PCI...", "GRID V100DX-8Q", "GRID V100D-1...", "v100", "TITAN V"],
    "7.5": ["T4", "NVIDIA Tesla T4", "RTX 8000", "2070s", "RTX Titan", "NVIDIA T1000 8GB", "GRID RTX6000P-24Q"],
    "8.0": ["NVIDIA A100 80GB PCIe", "NVIDIA A100 80G...", "Tesla A100", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "A800"],
    "8.6": [
        *("3060", "RTX3050Ti Laptop", "A10G", "NVIDIA A10-24Q", "a6000", "Quadro RTX A4000", "RTX 2050", "MX570"),
        *("8.6", "sm_86", "英伟达 RTX 3060 显卡", "NVIDIA RTX A200...", "NVIDIA GeForce RTX 3050 6GB Laptop GPU"),
    ],
    "8.7": ["Orin (nvgpu)", "Jetson AGX Orin 64GB"],
    "8.9": ["RTX 4090D", "L40S", "RTX 4000 SFF Ada Generation", "NVIDIA RTX 6000 Ada Gene...", "RTX 5880"],
    "9.0": ["NVIDIA H100 80GB HBM3", "H200 NVL", "NVIDIA GH200 480GB", "H20", "sm_90a", "NVIDIA H100 80G…"],
    "10.0": ["B200", "sm_100"],
    "12.0": [
        *("RTX 5090 D v2", "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "rtx pro 6000"),
        *("NVIDIA RTX PRO 6000 Blac...", "RTX 5070 Ti Laptop GPU"),
    ],
    "13.0": ["13.0"],
}


@pytest.mark.parametrize(("name", "capability"), [(name, key) for key, names in NAMES.items() for name in names])
def test_names_as_people_and_drivers_write_them(name, capability):
    assert str(identify(name).capability) == capability


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("RTX 6000", "RTX 6000 Ada"),
        ("Titan X", "TITAN X (Pascal)"),
        ("GT 730", "--gpu 3.5"),
        ("GTX 860M", "--gpu 5.0"),
        ("GeForce GTX TIT...", "TITAN Z"),
        ("NVIDIA GeForce ...", "nvidia-smi -L"),
        ("GTX 3060", "GeForce RTX 3060"),
        ("RTX 3065", "GeForce RTX 3060"),
        ("Radeon RX 580", "--gpu"),
        ("GTX 680 Mega", "--gpu"),
        ("4.2", "--gpu"),
        ("", "--gpu"),
        ("...", "--gpu"),
    ],
)
def test_ambiguous_and_unknown_names_get_near_matches(name, offered):
    with pytest.raises(Refusal) as caught:
        identify(name)
    assert caught.value.cause is Cause.UNKNOWN_CARD
    assert offered in str(caught.value)


def test_every_listed_name_finds_itself_unless_it_is_listed_twice():
    names = [card.name for card in _cards()]
    for card in _cards():
        if names.count(card.name) == 1:
            assert identify(card.name).capability == card.capability, card.name


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(_cards()), st.sampled_from(["", " Laptop GPU", "-SXM4-80GB", " 12GB"]), st.integers(1, 30))
def test_a_cut_name_is_never_taken_for_a_card_of_another_capability(card, suffix, length):
    if "Laptop" in suffix and card.capability < (6, 0):
        return
    try:
        found = identify(f"NVIDIA {(card.name + suffix)[:length]}...")
    except Refusal:
        return
    assert found.capability == card.capability


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_is_a_card_or_a_refusal(name):
    try:
        identify(name)
    except Refusal as refusal:
        assert refusal.cause is Cause.UNKNOWN_CARD

"""From a card's name, as people and drivers write it, to its compute capability."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ..errors import Alternative, Cause, Refusal
from ..model import Capability, Gpu
from .drivers import is_jetson
from .tables import table

# Words that people leave out. Longer ones come first, as the name is searched with its spaces removed.
_SERIES = re.compile("geforce|quadro|tesla|grid|jetson|tegra|gtx|gts|gt|rtx|nvs|cmp|pro|ada|blackwell|pascal")
# Drivers print the same card with and without these, so their absence says nothing.
_IMPLIED = frozenset({"geforce", "tesla"})
_LAPTOP = re.compile(r"\b(?:laptop|mobile|notebook)\b|笔记本")
_NOISE = re.compile(
    r"""
    \b(?:sxm\d?|pci\ ?e|nvl\d*|dgxs|fhhl|hbm\d?e?|mig|(?<=a100\ )pg50\d)\b.*  # a form factor, and whatever follows it
    | \b\d{1,3}\ ?(?:g|gb|gib)\b | \bg?ddr\dx?\b | \b\d{3}\ bit\b
    | \b(?:with\ )?max\ ?q(?:\ design)?\b
    | \b(?:workstation|server|founders|collectors|ceo|mac|sff)\ edition\b | \brev\ \w\b | \blite\ hash\ rate\b
    | \b(?:generation|gen|lovelace|gpu|graphics|card|embedded|oem|lhr|fe|sff|v2|cores|nvgpu|active|hgx|cnx|refresh)\b
    | \b(?:developer|dev)\ ?kit\b
    """,
    re.VERBOSE,
)
# A virtual GPU is named after its card: GRID V100DX-8Q, NVIDIA A10-24Q, GRID A100D-1-10C, GRID RTX6000-8Q.
_VGPU = re.compile(r"(?:(?<=00)(?:dx|[dxpl]))?(?:-\d)?-\d{1,3}[abcq]$")
_CAPABILITY = re.compile(r"(?:(?:cc|compute(?: capability)?) ?)?(\d\d?)\.(\d)|(?:sm|compute)[_ ]?(\d\d?)(\d)[af]?")
_PASCAL = Capability(6, 0)


class _Card(NamedTuple):
    name: str
    capability: Capability
    series: frozenset[str]
    model: str


def identify(name: str) -> Gpu:
    """The card that `name` means. It may be a capability (`8.6`, `sm_86`), or cut short with `...`."""
    text = _plain(name)
    if number := _CAPABILITY.fullmatch(text):
        capability = Capability(*(int(part) for part in number.groups() if part))
        # A capability beyond the table may be a card newer than we are. One inside it must exist.
        known = {card.capability for card in _cards()}
        if capability in known or capability > Capability(8, 7):
            return Gpu(f"compute {capability} card", capability)
        raise _refusal(f"No card from Fermi (2.0) on has compute capability {capability}.", ())
    cut = text.endswith("...")
    found = _completions(text.removesuffix("...")) if cut else _matches(text)
    if not found:
        raise _refusal(f'"{name}" is not the name of an NVIDIA CUDA card that conda-gpu knows.', _near(text))
    if len({card.capability for card in found}) > 1:
        if cut:
            problem = f'The name "{name}" is cut short, and could be several cards. `nvidia-smi -L` prints it whole.'
        else:
            problem = f'"{name}" could be several cards, with different compute capabilities.'
        raise _refusal(problem, found if len(found) <= 8 else ())
    card = found[0]
    if len(found) > 1:
        return Gpu(name.strip(), card.capability)
    laptop = _LAPTOP.search(text) and not card.model.endswith(("m", "mx"))
    return Gpu(f"{card.name} Laptop GPU" if laptop else card.name, card.capability)


def capability_of_device(device_id: int) -> Capability | None:
    """The capability of the NVIDIA chip with this PCI device id, if we know it."""
    runs = [capability for first, capability in table("cards")["pci"].items() if int(first, 16) <= device_id]
    return Capability.parse(runs[-1]) if runs and runs[-1] else None


def needs_arm(gpu: Gpu) -> bool:
    """Whether this card exists only beside an Arm processor."""
    words = f" {_words(_plain(gpu.name))} "
    return is_jetson(gpu.capability) or any(f" {name.lower()} " in words for name in table("cards")["arm"])


@cache
def _cards() -> tuple[_Card, ...]:
    cards = []
    for capability, families in table("cards")["cards"].items():
        for series, models in families.items():
            for model in models.split(","):
                name = f"{series} {model.strip()}".strip()
                cards.append(_Card(name, Capability.parse(capability), *_split(_plain(name))))
    return tuple(cards)


def _plain(name: str) -> str:
    name = re.sub(r"[™®]|\((?:tm|r)\)", " ", name.lower())
    name = re.sub(r"nvidia(?: corporation)?|英伟达", " ", unicodedata.normalize("NFKC", name).lower())
    return " ".join(name.split()).strip("\"'")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", text))


def _split(text: str) -> tuple[frozenset[str], str]:
    """A name's series words and its model: {geforce, gtx} and `980ti`."""
    if (card := _VGPU.sub("", text)) != text:
        text = card.replace("grid rtx", "quadro rtx").replace("grid", "")
    joined = _NOISE.sub("", _words(_LAPTOP.sub(" ", text))).replace(" ", "")
    return frozenset(_SERIES.findall(joined)), _SERIES.sub("", joined)


def _matches(text: str) -> list[_Card]:
    series, model = _split(text)

    def named(model: str) -> list[_Card]:
        # Shops put Quadro and Tesla before cards that came after NVIDIA retired those words.
        fitting = [
            card
            for card in _cards()
            if card.model == model
            and series - ({"quadro", "tesla"} if model[:1].isalpha() and card.capability > _PASCAL else set())
            <= card.series
        ]
        return [card for card in fitting if card.series - _IMPLIED == series - _IMPLIED] or fitting

    # Before Pascal a laptop card is another chip, marked M. Since then people add the M, and NVIDIA does not.
    if _LAPTOP.search(text) and (laptops := named(model + "m")):
        return laptops
    if found := named(model):
        return found
    spelled_out = re.sub(r"(?<=\d0)s$|(?<=ti)s$", "super", model.removesuffix("m"))
    return [card for card in named(spelled_out) if card.capability >= _PASCAL]


def _completions(stem: str) -> list[_Card]:
    """The cards whose names a driver could have cut to `stem`."""
    start = _words(stem) + (" " if stem.endswith((" ", "-")) else "")
    found = [card for card in _cards() if f"{_words(card.name.lower())} ".startswith(start)]
    # Otherwise the cut fell after the model, in words that the table leaves out.
    words = start.split()
    while not found and len(words) > 1:
        # The cut may have taken a vGPU profile, so one is put back.
        found = _matches(" ".join(words)) or _matches(" ".join(words) + "-1q")
        words.pop()
    return found or _matches(" ".join(words))


def _near(text: str) -> list[_Card]:
    series, model = _split(text[:100])

    def likeness(card: _Card) -> float:
        return difflib.SequenceMatcher(None, model, card.model).ratio() + 0.4 * bool(series & card.series - _IMPLIED)

    # Among equally close names, the newer card is the likelier one.
    ranked = sorted(_cards(), key=lambda card: (likeness(card), card.capability), reverse=True)
    return [card for card in ranked[:4] if likeness(card) >= 0.6]


def _refusal(problem: str, candidates: Sequence[_Card]) -> Refusal:
    names = [card.name for card in candidates]
    options = [
        f"--gpu {card.capability} (one kind of {card.name})"
        if names.count(card.name) > 1
        else f'--gpu "{card.name}" (compute {card.capability})'
        for card in candidates
    ]
    advice = "Give the card's full name, or its compute capability (such as 8.6), with --gpu."
    return Refusal(Cause.UNKNOWN_CARD, f"{problem} {advice}", map(Alternative, options))

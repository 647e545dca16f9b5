"""Finds a card's compute capability from its name, as people and drivers write it."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Annotated, NamedTuple

import msgspec

from ..errors import Alternative, Cause, Refusal
from ..model import Capability, Gpu
from .drivers import is_jetson
from .tables import MajorMinor, Row, load

# The words of a name that people often leave out. A name is searched without its spaces, so gtx must precede gt.
_SERIES = re.compile("geforce|quadro|tesla|grid|jetson|tegra|gtx|gts|gt|rtx|nvs|cmp|pro|ada|blackwell|pascal")
# Drivers print the same card with and without these words, so they do not tell two cards apart.
_IMPLIED = frozenset({"geforce", "tesla"})
_LAPTOP = re.compile(r"\b(?:laptop|mobile|notebook)\b|笔记本")
# The words of a name that never change the compute capability.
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
# A capability above this one is accepted even if the table lacks it, since the card may be newer than the table.
_TABLE_COMPLETE_UP_TO = Capability(8, 7)
# A refusal lists the cards that an ambiguous name could mean only if there are at most this many.
_MAX_LISTED = 8

_PciId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{4}$")]
_CapabilityOrEmpty = Annotated[str, msgspec.Meta(pattern=r"^(\d+\.\d)?$")]


class _CardsFile(Row, frozen=True):
    """The model of data/cards.toml, whose comments explain each key."""

    arm: tuple[str, ...]
    pci: dict[_PciId, _CapabilityOrEmpty]
    #: Maps a capability, then a series such as "GeForce RTX", to its models, separated by commas.
    cards: dict[MajorMinor, dict[str, str]]


class _Card(NamedTuple):
    name: str
    capability: Capability
    #: The series words of the name, such as {"geforce", "gtx"}.
    series: frozenset[str]
    #: The rest of the name, in lower case and without spaces, such as "980ti".
    model: str


def identify(name: str) -> Gpu:
    """Return the card that `name` means, or refuse an unknown or ambiguous name.

    `name` may also be a compute capability (`8.6`, `sm_86`), or a name that nvidia-smi cut short with `...`.
    """
    text = _normalize(name)
    number = _CAPABILITY.fullmatch(text)
    if number:
        return _from_capability(Capability(*(int(part) for part in number.groups() if part)))
    truncated = text.endswith("...")
    found = _completions(text.removesuffix("...")) if truncated else _matches(text)
    if not found:
        raise _refusal(f'"{name}" is not the name of an NVIDIA CUDA card that conda-gpu knows.', _suggestions(text))
    if len({card.capability for card in found}) > 1:
        raise _ambiguous(name, found, truncated=truncated)
    card = found[0]
    if len(found) > 1:
        return Gpu(name.strip(), card.capability)
    if _LAPTOP.search(text) and not card.model.endswith(("m", "mx")):
        return Gpu(f"{card.name} Laptop GPU", card.capability)
    return Gpu(card.name, card.capability)


def capability_of_device(device_id: int) -> Capability | None:
    """Return the capability of the NVIDIA chip with this PCI device id, or None if it is unknown."""
    capability = ""
    for first_id, capability_from_there in _data().pci.items():
        if int(first_id, 16) <= device_id:
            capability = capability_from_there
    return Capability.parse(capability) if capability else None


def needs_arm(gpu: Gpu) -> bool:
    """Return whether this card exists only in computers with an Arm processor."""
    words = f" {_words(_normalize(gpu.name))} "
    return is_jetson(gpu.capability) or any(f" {name.lower()} " in words for name in _data().arm)


@cache
def _data() -> _CardsFile:
    return load("cards", _CardsFile)


@cache
def _cards() -> tuple[_Card, ...]:
    cards = []
    for capability, models_by_series in _data().cards.items():
        for series, models in models_by_series.items():
            for model in models.split(","):
                name = f"{series} {model.strip()}".strip()
                cards.append(_Card(name, Capability.parse(capability), *_split(_normalize(name))))
    return tuple(cards)


def _from_capability(capability: Capability) -> Gpu:
    if capability > _TABLE_COMPLETE_UP_TO or any(card.capability == capability for card in _cards()):
        return Gpu(f"compute {capability} card", capability)
    raise _refusal(f"No card from Fermi (2.0) on has compute capability {capability}.", ())


def _normalize(name: str) -> str:
    """Return a name in lower case, without "NVIDIA", trademark signs, quotes or repeated spaces."""
    name = re.sub(r"[™®]|\((?:tm|r)\)", " ", name.lower())
    name = re.sub(r"nvidia(?: corporation)?|英伟达", " ", unicodedata.normalize("NFKC", name).lower())
    return " ".join(name.split()).strip("\"'")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", text))


def _split(text: str) -> tuple[frozenset[str], str]:
    """Split a normalized name into its series words and its model, such as {"geforce", "gtx"} and "980ti"."""
    without_profile = _VGPU.sub("", text)
    if without_profile != text:
        text = without_profile.replace("grid rtx", "quadro rtx").replace("grid", "")
    joined = _NOISE.sub("", _words(_LAPTOP.sub(" ", text))).replace(" ", "")
    return frozenset(_SERIES.findall(joined)), _SERIES.sub("", joined)


def _matches(text: str) -> list[_Card]:
    """Return the cards that a whole, normalized name could mean."""
    series, model = _split(text)
    # Before Pascal, a laptop card is a different chip, whose name ends in M.
    if _LAPTOP.search(text):
        laptop_cards = _lookup(series, model + "m")
        if laptop_cards:
            return laptop_cards
    found = _lookup(series, model)
    if found:
        return found
    # From Pascal on, people add an M that NVIDIA's name does not have, and shorten SUPER to S.
    official = re.sub(r"(?<=\d0)s$|(?<=ti)s$", "super", model.removesuffix("m"))
    return [card for card in _lookup(series, official) if card.capability >= _PASCAL]


def _lookup(series: frozenset[str], model: str) -> list[_Card]:
    """Return the cards of this model whose names have these series words. Prefer those that have no others."""
    found = []
    for card in _cards():
        if card.model != model:
            continue
        required = series
        # Shops put Quadro and Tesla before cards, such as the A100, that came after NVIDIA retired those words.
        if model[:1].isalpha() and card.capability > _PASCAL:
            required = series - {"quadro", "tesla"}
        if required <= card.series:
            found.append(card)
    exact = [card for card in found if card.series - _IMPLIED == series - _IMPLIED]
    return exact or found


def _completions(stem: str) -> list[_Card]:
    """Return the cards whose names a driver could have cut short to `stem`."""
    start = _words(stem)
    if stem.endswith((" ", "-")):
        start += " "
    found = [card for card in _cards() if f"{_words(card.name.lower())} ".startswith(start)]
    # If none starts so, the name was cut after the model, in words that the table leaves out.
    words = start.split()
    while not found and len(words) > 1:
        # A virtual GPU's name may have lost its profile, so try it with one too.
        found = _matches(" ".join(words)) or _matches(" ".join(words) + "-1q")
        words.pop()
    return found or _matches(" ".join(words))


def _suggestions(text: str) -> list[_Card]:
    """Return up to four cards whose names resemble `text`."""
    series, model = _split(text[:100])

    def similarity(card: _Card) -> float:
        ratio = difflib.SequenceMatcher(None, model, card.model).ratio()
        same_series = series & (card.series - _IMPLIED)
        return ratio + 0.4 if same_series else ratio

    # Among equally close names, the newer card is the likelier one.
    ranked = sorted(_cards(), key=lambda card: (similarity(card), card.capability), reverse=True)
    return [card for card in ranked[:4] if similarity(card) >= 0.6]


def _ambiguous(name: str, candidates: Sequence[_Card], *, truncated: bool) -> Refusal:
    if truncated:
        problem = f'The name "{name}" is cut short, and could be several cards. `nvidia-smi -L` prints it whole.'
    else:
        problem = f'"{name}" could be several cards, with different compute capabilities.'
    return _refusal(problem, candidates if len(candidates) <= _MAX_LISTED else ())


def _refusal(problem: str, candidates: Sequence[_Card]) -> Refusal:
    names = [card.name for card in candidates]
    options = []
    for card in candidates:
        if names.count(card.name) > 1:
            options.append(f"--gpu {card.capability} (one kind of {card.name})")
        else:
            options.append(f'--gpu "{card.name}" (compute {card.capability})')
    advice = "Give the card's full name, or its compute capability (such as 8.6), with --gpu."
    return Refusal(Cause.UNKNOWN_CARD, f"{problem} {advice}", map(Alternative, options))

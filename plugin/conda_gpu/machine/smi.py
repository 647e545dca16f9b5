"""Parses the output of nvidia-smi: its tables, `-L`, `-q`, `-q -x`, `--query-gpu` and its error messages."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..catalogue.drivers import numbered_for_windows
from ..model import Capability

System = Literal["linux", "windows", "wsl"]


@dataclass(frozen=True)
class Card:
    """A card as it was printed. Its name may be cut short."""

    name: str
    capability: Capability | None = None
    memory_mib: int | None = None


@dataclass(frozen=True)
class Listing:
    """What nvidia-smi's output says about one computer."""

    cards: tuple[Card, ...]
    driver: str | None
    cuda: str | None
    #: The operating system, or None if the text does not show it.
    system: System | None
    #: A line that says that the driver, or one card, does not answer.
    fault: str | None
    #: A line that says that there is no card, or no driver.
    absence: str | None


@dataclass(frozen=True)
class QueryRow:
    """One row of `--query-gpu`."""

    values: dict[str, str]
    #: The index of the row's line.
    line: int
    #: The index of the header or command line that names the fields. None if they were guessed from the values.
    header: int | None

    @property
    def identity(self) -> str | None:
        """Return a value that distinguishes this card from the computer's other cards."""
        return self.values.get("index") or self.values.get("uuid") or self.values.get("pci.bus_id")


_VERSION = r"[1-9]\d\d\.\d{1,3}(?:\.\d{1,3})?"
_DRIVER = re.compile(rf"(?:driver|kmd)[ _]version *[:>] *({_VERSION})", re.IGNORECASE)
_TOOL = re.compile(rf"NVIDIA-SMI (?:version *: *)?({_VERSION})")
_CUDA = re.compile(r"cuda[ _](?:umd[ _])?version *[:>] *(\d\d?\.\d\d?)\b", re.IGNORECASE)
# The bus id tells a card's row from the rows of the process and MIG tables. Jetson prints N/A there.
_ROW = re.compile(
    r"\| ?(\d{1,3})\.? ([A-Za-z][^|]{0,80}?) ?(?:(?<=[ .])(On|Off|WDDM|TCC|MCDM|N/A|ERR!) ?)?\| ?(?:[0-9A-Fa-f]+:|N/A)"
)
_ROW_MEMORY = re.compile(r"\dMi?B ?/ ?(\d{1,7})Mi?B")
_LISTED = re.compile(r"\bGPU (\d{1,3}): (.{1,100}?) ?(?:\((?:UUID|S/N)|$)")
_FIELD = re.compile(r"^<(\w+)[^<>]*>([^<>]*)|^([A-Za-z][\w ]*?)(?: ?: ?(.*))?$")
_MEMORY = re.compile(r"(\d{1,7})(?: ?Mi?B)?")
_CAPABILITY = re.compile(r"\d\d?\.\d")
_CARD_NAME = re.compile(r"(?:NVIDIA|GeForce|Tesla|Quadro|TITAN|GRID|NVS|RTX|Orin)(?: [\w ().-]+)|[AHT]\d+-[\w-]+")
_FAULT = re.compile(
    r"Failed to initialize NVML.*|NVIDIA-SMI has failed.*?(?:\.|$)|NVIDIA-SMI couldn.t find \S+ library"
    r"|Unable to determine the device handle.*|Segmentation fault",
    re.MULTILINE,
)
_ABSENCE = re.compile(
    r"No devices (?:were )?found|^.*nvidia-smi.*(?:not found|not recognized|No such file|不是内部或外部命令|识别为).*"
    r"|^.*(?:not found|无法将).*nvidia-smi.*",
    re.MULTILINE,
)
_MAX_LINE_LENGTH = 1000


def clean_lines(text: str) -> list[str]:
    """Split pasted text into lines, without colours, quoting, blank lines or runs of spaces."""
    # Pasting through a browser or a chat changes the spaces, and turns three dots into one character.
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\ufeff", "", unicodedata.normalize("NFKC", text)).replace("><", ">\n<")
    lines = (re.sub(r"[^\S\t]+", " ", line).lstrip("> \t").rstrip() for line in text.splitlines())
    return [line[:_MAX_LINE_LENGTH] for line in lines if line]


def position_in_output(line: str) -> tuple[str, str | None] | None:
    """Return the layout that a line belongs to, and its place in that layout. Return None for any other line.

    A place, such as a card's number, occurs only once in one run of nvidia-smi. It is None for a line that can repeat.
    """
    line = " ".join(line.split())
    if "|" in line and _TOOL.search(line):
        return "table", "start"
    row = _ROW.search(line)
    if row:
        return "table", row[1]
    listed = _listed_card(line)
    if listed:
        return "list", listed[1]
    if re.match(r"=+NVSMI LOG=+|<nvidia_smi_log", line):
        return "report", "start"
    for key, _ in _fields([line]):
        if key in ("timestamp", "driver_version", "kmd_version") and (":" in line or "<" in line):
            return "report", key
        if key == "product_name":
            return "report", None
    return None


def read_listing(text: str) -> Listing | None:
    """Parse the output for one computer, ignoring any text around it. Return None if none is from nvidia-smi."""
    with_tabs = clean_lines(text)
    lines = [" ".join(line.split()) for line in with_tabs]
    text = "\n".join(lines)

    rows = list(query_rows(with_tabs))
    versions = (row.values.get("driver_version", "") for row in rows)
    driver = _first(_DRIVER, text) or next((version for version in versions if re.fullmatch(_VERSION, version)), None)
    layouts = [*_query_cards(rows), _report_cards(lines), _listed_cards(lines), _table_cards(lines)]
    fault, absence = _first(_FAULT, text), _first(_ABSENCE, text)
    if not (any(layouts) or driver or fault or absence):
        return None
    return Listing(_merged(layouts), driver, _first(_CUDA, text), _system(text, driver), fault, absence)


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    """Return the last group of the first match, or the whole match if the pattern has no group."""
    match = pattern.search(text)
    return match[pattern.groups] if match else None


def _merged(layouts: list[list[Card]]) -> tuple[Card, ...]:
    """Merge the cards from several pasted commands. The longest list wins, and equally long ones fill its gaps."""
    cards = max(layouts, key=len)
    for others in layouts:
        if len(others) == len(cards):
            cards = [
                Card(card.name or other.name, card.capability or other.capability, card.memory_mib or other.memory_mib)
                for card, other in zip(cards, others, strict=True)
            ]
    return tuple(cards)


def _table_cards(lines: list[str]) -> list[Card]:
    # The cards are keyed by their index, because `nvidia-smi -l` prints the table again and again.
    cards = {}
    for line, below in zip(lines, [*lines[1:], ""], strict=False):
        row = _ROW.search(line)
        if row:
            memory = _first(_ROW_MEMORY, below)
            cards[row[1]] = Card(row[2], memory_mib=int(memory) if memory else None)
    return list(cards.values())


def _listed_cards(lines: list[str]) -> list[Card]:
    cards = {match[1]: Card(match[2]) for match in map(_listed_card, lines) if match}
    return list(cards.values())


def _listed_card(line: str) -> re.Match[str] | None:
    match = _LISTED.search(line)
    # Error messages start with "GPU 0:" too.
    if match and ("(UUID" in match[0] or "(S/N" in match[0] or _CARD_NAME.match(match[2])):
        return match
    return None


def _report_cards(lines: list[str]) -> list[Card]:
    """Read the cards from `-q` or its XML form, which have the same fields. A partial paste works too."""
    cards: list[Card] = []
    previous = ""
    for key, value in _fields(lines):
        if key in ("nvidia_smi_log", "timestamp"):
            cards = []
        elif key == "product_name":
            cards.append(Card(value))
        elif cards and (previous, key) == ("fb_memory_usage", "total"):
            memory = _memory(value)
            # MIG instances report their own, smaller, memory under the same key.
            if memory and memory > (cards[-1].memory_mib or 0):
                cards[-1] = replace(cards[-1], memory_mib=memory)
        previous = key
    return cards


def _fields(lines: list[str]) -> Iterable[tuple[str, str]]:
    """Yield the key and the value of each `Some Key : value` or `<some_key>value` line."""
    for line in lines:
        field = _FIELD.match(line)
        if field:
            yield (field[1] or field[3]).lower().replace(" ", "_"), (field[2] or field[4] or "").strip()


def query_rows(lines: list[str]) -> Iterator[QueryRow]:
    """Yield the rows of `--query-gpu`. The header or the command names their fields, or else they are guessed."""
    header: list[str] = []
    header_line = None
    for number, line in enumerate(lines):
        command = re.search(r"--query-gpu[= ]\"?([\w.,]+)", line)
        if command:
            header = [field.removeprefix("gpu_") for field in command[1].split(",")]
            header_line = number
            continue
        if line.startswith(("|", "+", "<")):
            continue
        cells = _cells(line)
        fields = [re.sub(r" ?\[.*\]$", "", cell).lower().replace(" ", "_").removeprefix("gpu_") for cell in cells]
        if {"name", "compute_cap", "driver_version"} & set(fields):
            header = fields
            header_line = number
            continue
        if len(header) == len(cells):
            row = QueryRow(dict(zip(header, cells, strict=True)), number, header_line)
        else:
            row = QueryRow(_guess_fields(cells), number, None)
        if _is_row(row.values):
            yield row


def _cells(line: str) -> list[str]:
    # A spreadsheet may have saved it again, with semicolons or tabs, and with quotes.
    separator = max(",;\t", key=line.count)
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # The line has a NUL or a huge cell, so nvidia-smi did not write it.
        return []
    return [" ".join(cell.split()) for cell in cells]


def _guess_fields(cells: list[str]) -> dict[str, str]:
    """Name the cells of a row with no header by what they look like. The result is empty if none is a card's name."""
    patterns = {"name": _CARD_NAME.pattern, "driver_version": _VERSION, "compute_cap": _CAPABILITY.pattern}
    row = {}
    for field, pattern in patterns.items():
        for cell in cells:
            if re.fullmatch(pattern, cell):
                row[field] = cell
    # The total memory is larger than the used and the free memory.
    total = max((_memory(cell) or 0 for cell in cells if cell.endswith("MiB")), default=0)
    if total:
        row["memory.total"] = str(total)
    return row if "name" in row else {}


def _is_row(row: dict[str, str]) -> bool:
    """Distinguish a row from a prompt or a remark that has as many commas as the header."""
    return bool(
        re.fullmatch(_VERSION, row.get("driver_version", ""))
        or _CAPABILITY.fullmatch(row.get("compute_cap", ""))
        or _CARD_NAME.fullmatch(row.get("name", ""))
        or (len(row) > 1 and re.fullmatch(r"[A-Za-z][\w ().-]*\d[\w ().-]*", row.get("name", "")))
    )


def _query_cards(rows: list[QueryRow]) -> list[list[Card]]:
    """Return one list of cards for each set of fields that was asked for."""
    queries: dict[tuple[str, ...], dict[object, Card]] = defaultdict(dict)
    for row in rows:
        name = row.values.get("name", "")
        stated = row.values.get("compute_cap", "")
        capability = Capability.parse(stated) if _CAPABILITY.fullmatch(stated) else None
        if name or capability:
            fields = () if row.header is None else tuple(row.values)
            card = Card(name, capability, _memory(row.values.get("memory.total", "")))
            queries[fields][row.identity or row.line] = card
    return [list(cards.values()) for cards in queries.values()]


def _memory(text: str) -> int | None:
    match = _MEMORY.fullmatch(text)
    return int(match[1]) if match else None


def _system(text: str, driver: str | None) -> System | None:
    """Infer the operating system from the output and from any prompt around it."""
    is_windows_driver = numbered_for_windows(driver) if driver else None
    # These are the driver models of Windows.
    windows_model = re.search(r"\b(?:WDDM|TCC|MCDM)\b", text)
    # Only the Linux program has a persistence mode. Prompts are weaker evidence: people run ssh from both systems.
    if re.search(r"Persistence-M|persistence[ _]mode ?[:>] ?(?:Enabled|Disabled)", text, re.IGNORECASE):
        linux = True
    elif windows_model or is_windows_driver is False:
        linux = not windows_model
    elif re.search(r"^(?:\(.*?\) )?(?:PS )?[A-Za-z]:\\|nvidia-smi\.exe|MINGW64", text, re.MULTILINE):
        linux = False
    elif re.search(r"[$#] (?:sudo )?nvidia-smi|!nvidia-smi", text):
        linux = True
    else:
        return None
    if not linux:
        return "windows"
    # Under WSL2 the Linux program, with a version of its own, reports the Windows driver.
    versions_differ = driver and is_windows_driver is None and _first(_TOOL, text) not in (None, driver)
    return "wsl" if is_windows_driver or windows_model or versions_differ else "linux"

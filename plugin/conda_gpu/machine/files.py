"""Finds the computers that a --machine file describes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from ..documents import from_document
from ..errors import Cause, Refusal
from ..model import Machine
from .hosts import split_by_host
from .smi import Listing, read_listing
from .smi_runs import read_listings

_JSON_START = r'(?=\{\s*["}]|\{\s*\Z|\[\s*\{)'
# A saved terminal session has the command, and perhaps a prompt, around a document.
_JSON_ON_A_LINE = re.compile(rf"^[ \t]*{_JSON_START}", re.MULTILINE)
_JSON_RIGHT_HERE = re.compile(rf"[ \t,]*{_JSON_START}")


@dataclass(frozen=True)
class Computer:
    #: The file's name. If the file describes several computers, it also says which one this is.
    name: str
    description: Machine | Listing


def read_computers(name: str, text: str) -> tuple[list[Computer], list[str]]:
    """Return at least one computer, and a note for each host in the file that did not answer."""
    found: list[tuple[str, Machine | Listing]] = []
    notes = []
    # Files that were joined keep their byte-order marks.
    for host, part in split_by_host(text.replace("\ufeff", ""), _describes_a_machine).items():
        source = f"{name} ({host})" if host else name
        documents, rest = _split_off_json(part, source)
        described: list[tuple[str, Machine | Listing]] = [_parse_document(document, source) for document in documents]
        described += [("", listing) for listing in read_listings(rest)]
        found += [(host or label, description) for label, description in described]
        if host and not described:
            notes.append(f"{source} is left out, as it shows no output of nvidia-smi.")
    if not found:
        problem = "is not in a format that --machine reads" if text.strip() else "is empty"
        advice = "Save the output of `conda gpu-info --json` or of `nvidia-smi` on that machine."
        raise Refusal(Cause.BAD_INPUT, f"{name} {problem}. {advice}")
    if len(found) == 1:
        return [Computer(name, found[0][1])], notes
    computers = [
        Computer(f"{name} ({label or f'computer {number}'})", description)
        for number, (label, description) in enumerate(found, start=1)
    ]
    return computers, notes


def _describes_a_machine(text: str) -> bool:
    return bool(_JSON_ON_A_LINE.search(text) and '"format"' in text) or read_listing(text) is not None


def _split_off_json(text: str, source: str) -> tuple[list[object], str]:
    """Return the JSON documents in the text, with lists of machines unpacked, and the text around them."""
    documents: list[object] = []
    around = []
    position = 0
    while True:
        start = _JSON_RIGHT_HERE.match(text, position) or _JSON_ON_A_LINE.search(text, position)
        if not start:
            break
        around.append(text[position : start.start()])
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise Refusal(Cause.BAD_INPUT, f"{source} is not valid JSON: {error}.") from None
        if isinstance(document, dict) and "format" not in document and isinstance(document.get("machines"), list):
            document = document["machines"]
        documents += document if isinstance(document, list) else [document]
    return documents, "\n".join([*around, text[position:]])


def _parse_document(document: object, source: str) -> tuple[str, Machine]:
    """Return a JSON document's label, which may be empty, and its machine."""
    fields = document if isinstance(document, dict) else {}
    if "exception_name" in fields:
        raise Refusal(Cause.BAD_INPUT, f"{source} holds an error, not a machine: {fields.get('message')}")
    label = fields.get("label")
    if not (isinstance(label, str) and label.isprintable()):
        label = ""
    return label, from_document(document, source)

"""Runs the plugin's self-test and its scanner on the frameworks that are installed."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conda_gpu import fit
from conda_gpu.errors import Refusal
from conda_gpu.explain.conflicts import sentence
from conda_gpu.facts.binaries import library_facts
from conda_gpu.model import Libraries, Machine
from conda_gpu.scanner import LibraryCode, exempt, scan_files, support

from .children import Finished, run
from .output import Report
from .privacy import anonymise
from .product import CHECKOUT

SELF_TEST = CHECKOUT / "plugin/conda_gpu/environment/scripts/selftest.py"
RUNTIME = "NVIDIA's libraries"
#: Where each part keeps its libraries, under a folder of Python packages or under a conda environment.
LIBRARIES = {
    "tensorflow": ("tensorflow/**/*", "tensorflow_core/**/*"),
    "torch": ("torch/lib/*", "lib/libtorch_cuda*", "Library/bin/torch_cuda*"),
    "jax": ("jaxlib/**/*", "jax_plugins/**/*", "jax_cuda*_plugin/*"),
    "cupy": ("cupy/**/*",),
    RUNTIME: ("nvidia/**/*", "lib/libcu[bdfrs]*", "Library/bin/cu[bdfrs]*"),
}
#: The report names at most this many libraries that fit, the largest first.
SHOWN = 4


def self_test(report: Report, python: str, module: str, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        finished = run([python, SELF_TEST, module], seconds, Path(folder))
        events = finished.documents()
        if any(event.get("cause") == "shadowed-package" for event in events):
            # The framework lies outside its Python's own folder, as after `pip install --user`. Test that copy.
            settings = Path(folder, "settings.json")
            log = Path(folder, "log")
            settings.write_text(json.dumps({"module": module, "any_copy": True, "measure": True}))
            log.touch()
            finished = run([python, SELF_TEST, settings, log], seconds, Path(folder))
            events = [json.loads(line) for line in log.read_text().splitlines()]
    _report_steps(report, module, [event for event in events if "step" in event], finished)


def _report_steps(report: Report, module: str, events: Sequence[dict[str, Any]], finished: Finished) -> None:
    for event in events:
        title = f"{module}: {anonymise(event['step'])}"
        if event["result"] == "started" or event["kind"] == "end":
            continue
        if event["result"] == "passed":
            report.passed(f"{title}: {anonymise(event['facts'])}" if event.get("facts") else title)
        elif event["result"] == "failed":
            report.failed(title, event.get("message"))
        else:
            report.not_run(title, event.get("message") or event["result"])
    if not events or events[-1]["kind"] != "end":
        step = anonymise(events[-1]["step"]) if events else "starting"
        report.failed(f"{module}: {step}", finished.ending)


def scan(report: Report, part: str, folders: Sequence[Path], machine: Machine | None) -> None:
    """Report the GPU code in the libraries of one part and, if there is a machine, whether it fits the cards."""
    libraries = _libraries_with_gpu_code(report, part, folders)
    needed = sorted((each for each in libraries if not exempt(each)), key=_fatbin_count, reverse=True)
    report.say(f"{part}: {len(libraries)} libraries hold GPU code, and {len(needed)} of them must fit")
    for position, library in enumerate(needed):
        line = f"{library.filename}: {_fatbin_count(library)} fatbins, mostly {library.fatbins[0][0]}"
        if not machine:
            if position < SHOWN:
                report.say(f"{'':8}{line}")
            continue
        facts = library_facts([library], is_runtime=part == RUNTIME)
        objections = list(fit.conflicts(facts, Libraries(), [machine]))
        if objections:
            report.failed(line, sentence(objections[0]))
        elif position < SHOWN:
            cards = sorted({gpu.capability for gpu in machine.gpus})
            report.passed(f"{line}; " + ", ".join(f"{support(library, card)} on {card}" for card in cards))


def _libraries_with_gpu_code(report: Report, part: str, folders: Sequence[Path]) -> list[LibraryCode]:
    files = []
    for folder in folders:
        for pattern in LIBRARIES[part]:
            files += [path.resolve() for path in folder.glob(pattern) if path.is_file()]
    libraries = []
    for path in dict.fromkeys(files):
        try:
            libraries += [library for library in scan_files([path]) if library.fatbins]
        except Refusal as refusal:
            report.failed(f"{part}: reading {path.name}", refusal.message)
    return libraries


def _fatbin_count(library: LibraryCode) -> int:
    return sum(count for _, count in library.fatbins)

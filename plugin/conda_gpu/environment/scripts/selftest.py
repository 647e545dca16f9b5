"""Checks the environment of the Python that runs it. Needs nothing of conda-gpu's, and runs on Python 3.5 and up.

    python selftest.py MODULE                  tensorflow, torch, jax, cupy, or a GPU package such as onnxruntime
    python selftest.py SETTINGS.json REPORT

The report, on standard output by default, has a line of JSON when each step starts and one when it ends, so that
it still names the step after a library has aborted the process.
"""

import collections
import importlib
import json
import os
import sys
import traceback
from functools import partial

# Python leaves the script's folder out under -I and PYTHONSAFEPATH.
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

import listing
import loading
import timing
import wheel_loading
import wheel_work
from outcomes import Fault, Unproven

if False:  # For the type checker only: typing is incomplete in Python 3.5.
    from collections.abc import Iterator
    from typing import Any, TextIO

DEFAULTS = {
    "libraries": [],
    "libdevice": False,
    "ptxas_for": [],
    "use_gpu": True,
    "cards": 1,
    "only": None,
    "measure": False,
    "any_copy": False,
    "links_driver": False,
    "wheel": None,
    "titles": {"gpu": "working", "cpu": "working with no GPU"},
}  # type: dict[str, Any]

# The test stops if a vital step does not pass. A step of the kind "extra" can only give a warning.
Step = collections.namedtuple("Step", ["kind", "title", "work", "vital"])


def steps(settings: "dict[str, Any]") -> "Iterator[Step]":
    """Yield each step once the one before it has run."""
    if settings["module"]:
        yield Step("import", "importing " + settings["module"], partial(loading.import_framework, settings), True)
    wheel = settings["wheel"]
    if wheel:
        for module in wheel["modules"]:
            title = "importing {} from {}".format(module, wheel["title"])
            yield Step("import", title, partial(wheel_loading.import_module, module, settings), True)
    for library in settings["libraries"]:
        work = partial(loading.load_library, library, settings["use_gpu"])
        yield Step("library", "loading " + library["name"], work, False)
    if settings["ptxas_for"]:
        work = partial(loading.check_compiler, settings["ptxas_for"])
        yield Step("library", "finding libdevice and ptxas", work, False)
    elif settings["libdevice"]:
        yield Step("library", "finding libdevice", loading.check_libdevice, False)
    if wheel:
        yield from steps_of_wheel(wheel, settings)
    elif settings["module"]:
        yield from steps_on_cards(settings) if settings["use_gpu"] else steps_on_cpu(settings)


def steps_of_wheel(wheel: "dict[str, Any]", settings: "dict[str, Any]") -> "Iterator[Step]":
    """Yield the steps that follow the import of a GPU package."""
    for binary in wheel["binaries"]:
        path = os.path.join(wheel["site_packages"], binary)
        name = os.path.basename(binary) if os.path.isabs(binary) else binary
        work = partial(wheel_loading.load_binary, path, wheel["site_packages"], settings["use_gpu"])
        yield Step("library", "loading {} from {}".format(name, wheel["title"]), work, False)
    for names in wheel.get("opens", ()):
        title = "opening {} for {}".format(" or ".join(names), wheel["title"])
        yield Step("library", title, partial(wheel_loading.open_by_name, names), False)
    if not (settings["use_gpu"] and wheel["uses_gpu"]):
        return
    module = next((name for name in wheel["modules"] if name in wheel_work.WORK), None)
    if module is None:
        yield Step("gpu", "running {} on the GPU".format(wheel["title"]), wheel_work.unknown, False)
        return
    cards = []  # type: list[str]
    yield Step("gpu", "listing the cards", lambda: cards.extend(listing.card_names()), True)
    if len(cards) < settings["cards"]:
        work = partial(listing.explain_missing_cards, len(cards), settings["cards"], None)
        yield Step("gpu", "using every card", work, False)
    for index in range(len(cards)):
        title = "running {} on {}".format(wheel["title"], card_title(cards, index))
        yield Step("gpu", title, partial(wheel_work.run, module, index), False)


def training(settings: "dict[str, Any]") -> "Any":
    """Import the framework's own script. That can fail, so the first call is inside a step."""
    return importlib.import_module("train_" + settings["module"])


def steps_on_cpu(settings: "dict[str, Any]") -> "Iterator[Step]":
    yield Step("cpu", settings["titles"]["cpu"], lambda: training(settings).train(None), True)
    yield from extras(training(settings), None, "the CPU")


def steps_on_cards(settings: "dict[str, Any]") -> "Iterator[Step]":
    cards = []  # type: list[str]

    def list_cards() -> None:
        cards.extend(training(settings).cards())
        if not cards:
            listing.explain_missing_cards(0, settings["cards"], training(settings))

    yield Step("gpu", "listing the cards", list_cards, True)
    script = training(settings)
    if len(cards) < settings["cards"]:
        work = partial(listing.explain_missing_cards, len(cards), settings["cards"], script)
        yield Step("gpu", "using every card", work, False)

    chosen = [index for index in range(len(cards)) if settings["only"] in (None, index)]
    for index in chosen:
        name = card_title(cards, index)
        yield Step("gpu", settings["titles"]["gpu"] + " on " + name, partial(script.train, index), False)
        if settings["measure"]:
            yield Step("measure", "timing " + name, partial(timing.measure, script, index), False)
    # These come last, so that a crash in one costs no other step.
    for index in chosen:
        yield from extras(script, index, card_title(cards, index))


def card_title(cards: "list[str]", index: int) -> str:
    name = cards[index]
    return name if cards.count(name) == 1 else "{} (card {})".format(name, index)


def extras(script: "Any", card: "int | None", place: str) -> "Iterator[Step]":
    """Yield the optional steps, which test features that a program can train without."""
    if hasattr(script, "extras"):
        for title, work in script.extras(card):
            yield Step("extra", title + " on " + place, partial(work, card), False)


def run_step(step: Step) -> "dict[str, Any]":
    """Do a step's work, and describe how it ended."""
    try:
        return {"result": "passed", "facts": step.work()}
    except Unproven as reason:
        return {"result": "unproven", "reason": str(reason)}
    except Fault as fault:
        return {"result": "failed", "message": str(fault), "cause": fault.cause, "fix": fault.fix}
    except Exception as error:
        # The output is searched for the cause of a failure, so an optional step's traceback stays out of it.
        if step.kind != "extra":
            traceback.print_exc()
        return {"result": "failed", "message": "{}: {}".format(type(error).__name__, error)}


def run(settings: "dict[str, Any]", report: "TextIO") -> bool:
    def say(**event: object) -> None:
        report.write(json.dumps(event) + "\n")
        report.flush()

    passed = True
    for step in steps(settings):
        if step.kind == "extra" and not passed:
            break
        say(kind=step.kind, step=step.title, result="started")
        outcome = run_step(step)
        say(kind=step.kind, step=step.title, **outcome)
        if outcome["result"] == "failed" and step.kind != "extra":
            passed = False
        if step.vital and outcome["result"] != "passed":
            break
    say(kind="end", step="ending", result="passed")
    return passed


def settings_for(module: str) -> "dict[str, Any]":
    """Return the settings for a run that names only a module."""
    if os.path.isfile(os.path.join(sys.path[0], "train_{}.py".format(module))):
        return dict(DEFAULTS, module=module, measure=True)
    wheel = {"title": module, "modules": [module], "binaries": [], "uses_gpu": True}
    return dict(DEFAULTS, module=None, wheel=wheel, any_copy=True)


def main(arguments: "list[str]") -> int:
    if len(arguments) < 2:
        return int(not run(settings_for((arguments or ["tensorflow"])[0]), sys.stdout))
    with open(arguments[0]) as settings, open(arguments[1], "w") as report:
        return int(not run(dict(DEFAULTS, **json.load(settings)), report))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Import what a project's code names, and write the outcome of each import to a report.

    python try_imports.py REQUEST REPORT

REQUEST is a JSON list of [dotted name, how many of its leading parts are modules]. REPORT gets a line of JSON for each.
"""

import importlib
import json
import os
import sys


def load(name: str, modules: int) -> None:
    """Do what the code's `import` or `from` statement does, or read an attribute where `modules` is 0."""
    parts = name.split(".")
    count = max(modules, 1)
    value = importlib.import_module(".".join(parts[:count]))
    for position, part in enumerate(parts[count:], count + 1):
        try:
            value = getattr(value, part)
        except AttributeError as error:
            try:
                value = importlib.import_module(".".join(parts[:position]))
            except ImportError as inner:
                is_absent = inner.name in (".".join(parts[:position]), ".".join(parts[: position - 1]))
                raise (error if is_absent else inner) from None


def main() -> None:
    # This folder holds scripts whose names a project may import, such as `timing`.
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    with open(sys.argv[1]) as request:
        wanted = json.load(request)
    report_path = sys.argv[2]
    del sys.argv[1:]  # Some packages read the command line as they are imported.
    with open(report_path, "w") as report:
        for name, modules in wanted:
            outcome = {"error": "", "missing": ""}
            try:
                load(name, modules)
            except (Exception, SystemExit) as error:
                outcome["error"] = "{}: {}".format(type(error).__name__, error)
                if isinstance(error, ImportError) and str(error).startswith("No module named"):
                    outcome["missing"] = error.name or ""
            report.write(json.dumps(outcome) + "\n")
            report.flush()
    os._exit(0)  # An import may have started a thread that never ends.


if __name__ == "__main__":
    main()

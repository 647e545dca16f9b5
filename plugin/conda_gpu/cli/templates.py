"""conda gpu-templates: list the templates, print one, or copy one to a file."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import Alternative, Cause, Refusal, as_typed
from ..projects import templates
from . import output


def run(args: Namespace) -> int:
    if args.template is None:
        if args.template_output is not None:
            raise Refusal(Cause.BAD_INPUT, f"Name the template to copy: {', '.join(templates.names())}.")
        return _list_templates()
    document = {"success": True, **_describe(args.template), "text": templates.text(args.template)}
    if args.template_output is None:
        output.say(document["text"].rstrip("\n"))
        return output.result(document)
    copy = _write_copy(document["text"], Path(args.template_output))
    output.say(f"Wrote {copy}. Edit it, then run: {as_typed(['conda', 'gpu-create', '-f', str(copy)])}")
    return output.result(document | {"output": str(copy.absolute())})


def _describe(name: str) -> dict[str, Any]:
    path = templates.path(name)
    return {"name": path.stem, "summary": templates.summary(name), "unserved": templates.unserved(name)}


def _list_templates() -> int:
    described = [_describe(name) for name in templates.names()]
    rows = []
    for each in described:
        rows.append((each["name"], each["summary"]))
        rows += [("", f"Not for {platform}: {reason}") for platform, reason in each["unserved"].items()]
    output.say(
        *output.table(rows),
        "",
        "Use one:   conda gpu-create -n dl --template NAME",
        "Copy one:  conda gpu-templates NAME -o environment.yml",
    )
    return output.result({"success": True, "templates": described})


def _write_copy(text: str, target: Path) -> Path:
    """Write a template to a new file and return its path. In a folder, the file is named environment.yml."""
    try:
        if target.is_dir():
            target = target / "environment.yml"
        file = target.open("x", encoding="utf-8")
        try:
            with file:
                file.write(text)
        except OSError:
            # Leave no half-written file behind.
            with suppress(OSError):
                target.unlink()
            raise
    except FileExistsError:
        other = Alternative("Name another file with -o.")
        raise Refusal(Cause.BAD_INPUT, f"{target} already exists. It was not changed.", [other]) from None
    except OSError as error:
        raise Refusal(Cause.BAD_INPUT, f"Cannot write {target}: {error.strerror}.") from None
    return target

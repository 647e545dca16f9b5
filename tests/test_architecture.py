import ast
import subprocess
import sys
from pathlib import Path

import conda_gpu

PACKAGE = Path(conda_gpu.__file__).parent
#: A part imports only from the rows below its own.
ROWS = [
    {"plugin"},
    {"cli"},
    {"workflows"},
    {"projects", "doctor"},
    {"explain"},
    {"solver", "builder", "environment"},
    {"facts", "sources"},
    {"fit"},
    {"conflicts", "logs"},
    {"machine", "conda_api", "wheels", "lockfile", "scanner"},
    {"catalogue", "documents", "inputs", "leases"},
    {"model"},
    {"errors", "storage"},
    {"scrubbing"},
    {"__init__", "__version__"},
]
RANK = {part: rank for rank, row in enumerate(ROWS) for part in row}
#: What any part may use of conda. The rest is for conda_api.
STABLE = (
    "conda.models.",
    "conda.plugins",
    "conda.base.context",
    "conda.cli",
    "conda.reporters",
    "conda.utils",
    "conda.common.configuration",
)


def imports(path):
    here = ["conda_gpu", *path.relative_to(PACKAGE).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(here[: len(here) - node.level + 1] if node.level else []), *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)


def test_parts_import_only_from_the_rows_below():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(path):
            top, _, rest = name.partition(".")
            other = rest.split(".")[0]
            upward = top == "conda_gpu" and other != part and RANK[other] <= RANK[part]
            unstable = (
                top == "conda"
                and part != "conda_api"
                and not name.startswith((*STABLE, "conda.CondaError", "conda.__version__"))
            )
            if upward or unstable:
                wrong.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert wrong == []


#: What the judge and the solver may take from the parts that own an outside thing. These are data and pure functions.
WITHOUT_IO = (
    *("conda_api.dependencies.", "conda_api.records.", "conda_api.solver.Unsolvable"),
    *("wheels.DistFile", "wheels.Target", "wheels.Unresolvable", "wheels.Wanted"),
    *(
        "facts.builds.",
        "facts.packages.",
        "solver.",
        "catalogue.",
        "conflicts.",
        "fit",
        "model.",
        "errors.",
        "scrubbing.",
    ),
)


def test_the_judge_and_the_solver_import_nothing_that_does_io():
    wrong = []
    for path in (PACKAGE / "fit.py", *PACKAGE.glob("solver/*.py")):
        for name in imports(path):
            top, _, rest = name.partition(".")
            ours_with_io = top == "conda_gpu" and not rest.startswith(WITHOUT_IO)
            if ours_with_io or top in ("os", "pathlib", "requests", "subprocess") or "context" in rest:
                wrong.append(f"{path.name} imports {name}")
    assert wrong == []


def test_workflows_neither_parse_arguments_nor_print():
    for path in PACKAGE.glob("workflows/*.py"):
        assert not [name for name in imports(path) if name.startswith(("argparse", "conda.reporters"))], path
        assert "print(" not in path.read_text(encoding="utf-8"), path


def test_other_conda_commands_load_only_the_hooks():
    code = """
import sys, conda.cli.helpers, conda.plugins.types
before = set(sys.modules)
import conda_gpu.plugin
print(*sorted(set(sys.modules) - before))
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert loaded == ["conda_gpu", "conda_gpu.cli", "conda_gpu.cli.options", "conda_gpu.plugin"]

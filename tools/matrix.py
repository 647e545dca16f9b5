"""Writes docs/support-matrix.md from the catalogue. `python dev.py matrix`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from conda_gpu.catalogue.code import Code
from conda_gpu.catalogue.frameworks import Framework, frameworks
from conda_gpu.catalogue.ranges import ANY, overlap
from conda_gpu.catalogue.tables import table

PAGE = Path(__file__).parents[1] / "docs" / "support-matrix.md"
INTRODUCTION = """\
# Support matrix

Written from the catalogue by `python dev.py matrix`. `conda gpu-info FRAMEWORK` applies it to one machine.

Machine code for a compute capability also serves the later ones of its major version. A capability in brackets has
machine code for only some kernels, and PTX for the rest. PTX serves its own capability and every later one, after the
driver has compiled it. "Measured" names the files that were scanned: the rest of that row's range is inferred from
them. [The catalogue](catalogue.md) gives the method.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for framework in frameworks().values():
        lines += [f"## {framework.title}\n", *_table(_wheels(framework)), ""]
        builds = (
            {
                "conda build": f"`{row.build}`",
                "versions": "any" if row.versions == ANY else row.versions,
                "CUDA": row.cuda,
            }
            | _code(row.code, row.evidence)
            for row in framework.conda_build_rows
        )
        lines += [*_table(builds), ""]
    for title, kind in (("CUDA's libraries", "toolkit"), ("cuDNN", "cudnn")):
        rows = (
            {**({"versions": r["versions"]} if "versions" in r else {}), "CUDA": r["cuda"]}
            | _code(Code.parse(r["sass"]), r["evidence"])
            for r in table("cuda")[kind]
        )
        lines += [f"## {title}\n", "The first row that matches holds.\n", *_table(rows), ""]
    return "\n".join(lines)


def _wheels(framework: Framework) -> Iterator[dict[str, str]]:
    for row in framework.wheel_rows:
        releases = [each for each in reversed(framework.releases) if overlap(row.versions, f"{each.series}.*")]
        cuda = dict.fromkeys(row.cuda or release.cuda for release in releases)
        variant = f"+{row.local}" if row.local else (*row.selects, "default")[0]
        platforms = ", ".join(row.platforms)
        yield {"wheel": variant, "versions": row.versions, "platforms": platforms, "CUDA": "; ".join(cuda)} | _code(
            row.code, row.evidence
        )


def _code(code: Code, evidence: str) -> dict[str, str]:
    sass = " ".join([*map(str, code.sass), *(f"({each})" for each in code.partial)])
    return {"machine code": sass, "PTX": " ".join(map(str, code.ptx)), "evidence": evidence}


def _table(rows: Iterator[dict[str, str]]) -> Iterator[str]:
    every = list(rows)
    columns = [name for name in every[0] if any(row[name] for row in every)]
    for cells in (columns, ["---"] * len(columns), *([row[name] for name in columns] for row in every)):
        yield "| " + " | ".join(cell.replace("*", r"\*") if "`" not in cell else cell for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")

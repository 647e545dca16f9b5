"""The command lines. conda builds these on every run, so nothing heavy is imported here."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Sequence

from conda.cli import helpers


def create(parser: ArgumentParser) -> None:
    _planning(parser, "Default: the newest TensorFlow that fits.")
    _installing(parser)
    helpers.add_parser_default_packages(parser)
    parser.add_argument(
        "--lockfile",
        action="append",
        default=[],
        metavar="FILE",
        help="Install exactly this lock. Of several, the one that fits.",
    )
    parser.add_argument(
        "--download-only",
        dest="download_folder",
        metavar="FOLDER",
        help="Install nothing: put the lock and its files in FOLDER.",
    )


def lock(parser: ArgumentParser) -> None:
    _planning(parser, "Default: those of the lock that is there, or else the newest TensorFlow that fits.")
    group = parser.add_argument_group("The lock")
    group.add_argument(
        "-o", "--output", dest="lock_output", default="conda-lock.yml", metavar="FILE", help="Default: conda-lock.yml."
    )
    group.add_argument(
        "--from", dest="other_lock", metavar="FILE", help="Lock this lock's whole request again. Specs override it."
    )
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--update", nargs="*", action="extend", metavar="NAME", help="Move these pins, or with no name all of them."
    )
    either.add_argument(
        "--check", action="store_true", help="Only tell whether it matches the request and the machines."
    )
    group.add_argument("--export", metavar="FOLDER", help="Also write files for plain conda and pip there.")


def _installing(parser: ArgumentParser) -> None:
    parser.add_argument("--no-check", action="store_true", help="Skip the self-test after installing.")
    parser.add_argument("--kernel", action="store_true", help="Register a Jupyter kernel named after the environment.")


def install(parser: ArgumentParser) -> None:
    _planning(parser, "With none, the environment is refitted to this machine.")
    _installing(parser)
    instead = parser.add_argument_group("Instead of installing packages").add_mutually_exclusive_group()
    instead.add_argument(
        "--lift-guard", action="store_true", help="Let conda and pip change the GPU stack from now on."
    )
    instead.add_argument(
        "--revision", dest="gpu_revision", type=int, metavar="N", help="Go back to an earlier state, wheels included."
    )
    instead.add_argument(
        "--list-revisions", action="store_true", help="List the earlier states, and what each changed."
    )


def update(parser: ArgumentParser) -> None:
    _changing(parser, "The packages or frameworks to update. Default: all.")


def remove(parser: ArgumentParser) -> None:
    _changing(parser, "The conda packages, wheels or frameworks to remove.")


def _changing(parser: ArgumentParser, about_packages: str) -> None:
    parser.add_argument("gpu_packages", nargs="*", metavar="PACKAGE", help=about_packages)
    _accept_later_specs(parser)
    parser.add_argument("--no-check", action="store_true", help="Skip the self-test after the change.")
    _sources(parser)
    _fitting(parser)
    _machine(parser)
    _condas_options(parser)


def _planning(parser: ArgumentParser, without_specs: str) -> None:
    parser.add_argument(
        "gpu_specs",
        nargs="*",
        metavar="SPEC",
        help=f"conda specs, such as tensorflow=2.10, python=3.9 or pandas. {without_specs}",
    )
    _accept_later_specs(parser)
    what = parser.add_argument_group("What to install")
    what.add_argument(
        "--pip",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="A requirement, folder, archive or git address, as pip takes it. Repeatable.",
    )
    what.add_argument(
        "-f",
        "--file",
        dest="project_files",
        action="append",
        default=[],
        metavar="FILE",
        help="A project's folder, or its environment.yml, requirements.txt, pyproject.toml or setup.py. Repeatable.",
    )
    what.add_argument(
        "--extra", dest="extras", action="append", default=[], metavar="NAME", help="A project's extra. Repeatable."
    )
    what.add_argument(
        "--group",
        dest="dependency_groups",
        action="append",
        default=[],
        metavar="NAME",
        help="A project's dependency group. Repeatable.",
    )
    what.add_argument(
        "--template",
        dest="templates",
        action="append",
        default=[],
        metavar="NAME",
        help="One of the files that `conda gpu-templates` lists. Repeatable.",
    )
    what.add_argument("--nvcc", action="store_true", help="Add nvcc and a host compiler, to build CUDA extensions.")
    _sources(what)
    _fitting(what)
    _machine(parser)
    _condas_options(parser)


def _fitting(parser: _ActionsContainer) -> None:
    parser.add_argument("--cpu", action="store_true", help="Make an environment that does not use the GPU.")
    parser.add_argument(
        "--allow-unsupported", action="store_true", help="Install a stack that the rules refuse, with a warning."
    )


def _condas_options(parser: ArgumentParser) -> None:
    helpers.add_parser_prefix(parser)
    helpers.add_parser_channels(parser)
    helpers.add_parser_solver(parser)
    helpers.add_parser_networking(parser)
    helpers.add_output_and_prompt_options(parser)


def _accept_later_specs(parser: ArgumentParser) -> None:
    """Keep the specs that follow an option, which argparse would reject if other specs came before."""
    parse = parser.parse_known_args

    def parse_known_args(words: Sequence[str], namespace: Namespace | None = None) -> tuple[Namespace, list[str]]:
        parsed, unknown = parse(words, namespace or Namespace())
        has_unknown_option = any(word.startswith("-") for word in unknown)
        parsed.later_specs = [] if has_unknown_option else unknown
        parsed.words_after_pip = _words_after_pip(words)
        return parsed, unknown if has_unknown_option else []

    parser.parse_known_args = parse_known_args  # type: ignore[method-assign,assignment]


def _words_after_pip(words: Sequence[str]) -> list[str]:
    """Return the words that directly follow a --pip requirement: `b` and `c` in `--pip a b c`."""
    found = []
    option, values = "", 0
    for word in words:
        if word.startswith("-"):
            option, separator, _ = word.partition("=")
            values = 1 if separator else 0
            continue
        values += 1
        if option == "--pip" and values > 1:
            found.append(word)
    return found


def info(parser: ArgumentParser) -> None:
    parser.add_argument("framework", nargs="?", metavar="PACKAGE", help="Show this package release by release.")
    _machine(parser)
    helpers.add_parser_json(parser)


def cache(parser: ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="Remove what no environment or running command uses.")
    helpers.add_output_and_prompt_options(parser)


def templates(parser: ArgumentParser) -> None:
    parser.add_argument("template", nargs="?", metavar="NAME", help="Show this template.")
    parser.add_argument("-o", "--output", dest="template_output", metavar="FILE", help="Copy it to FILE.")
    helpers.add_parser_json(parser)


def doctor(parser: ArgumentParser) -> None:
    helpers.add_parser_prefix(parser)
    parser.add_argument("--python", dest="doctor_python", metavar="PATH", help="The Python of a venv, or its folder.")
    parser.add_argument("--log", dest="doctor_log", metavar="FILE", help="Explain a saved error. - is standard input.")
    parser.add_argument(
        "-f",
        "--file",
        dest="doctor_folders",
        action="append",
        default=[],
        metavar="FOLDER",
        help="Also try the imports of a project's code. Repeatable.",
    )
    parser.add_argument("--fix", action="store_true", help="Show a plan that mends the environment, ask, and apply it.")
    parser.add_argument("--no-check", action="store_true", help="Skip the self-test, which imports the framework.")
    parser.add_argument("--report", metavar="FILE", help="Also write a report for a bug tracker. - is standard output.")
    _sources(parser)
    _machine(parser)
    helpers.add_parser_channels(parser)
    helpers.add_parser_solver(parser)
    helpers.add_parser_networking(parser)
    helpers.add_output_and_prompt_options(parser)


def _sources(parser: _ActionsContainer) -> None:
    parser.add_argument("-i", "--index-url", metavar="URL", help="The wheel index. Default: pip's configuration.")
    parser.add_argument(
        "--vendor-index", action="store_true", help="Also look in PyTorch's own index, for +cuXYZ builds."
    )


def _machine(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("Which machine (default: this one)")
    group.add_argument(
        "--gpu",
        action="append",
        default=[],
        metavar="NAME",
        help='A card by name ("RTX 3060") or compute capability (8.6). Repeatable.',
    )
    group.add_argument("--driver", metavar="VERSION", help="The driver. Default with --gpu: the newest for the card.")
    # conda would take an argument named `platform` for its own setting, before we have checked it.
    group.add_argument("--platform", dest="gpu_platform", metavar="SUBDIR", help="linux-64, linux-aarch64 or win-64.")
    group.add_argument("--glibc", metavar="VERSION", help="The glibc of another Linux machine. Default: 2.28.")
    group.add_argument(
        "--machine",
        action="append",
        default=[],
        metavar="FILE",
        help="The output of `conda gpu-info --json`, or of nvidia-smi. Repeatable.",
    )
    cluster = parser.add_argument_group("A Slurm cluster")
    cluster.add_argument(
        "--slurm",
        dest="slurm_partition",
        nargs="?",
        const="",
        metavar="PARTITION",
        help="Probe one node of each kind through srun. Default: every partition.",
    )
    cluster.add_argument("--account", dest="slurm_account", metavar="NAME", help="The account that srun charges.")
    cluster.add_argument("--time", dest="slurm_time", metavar="LIMIT", help="The time limit of each job, as for srun.")
    cluster.add_argument(
        "--srun-option",
        dest="slurm_options",
        action="append",
        default=[],
        metavar="OPTION",
        help="One more option for srun, written as --srun-option=--qos=debug. Repeatable.",
    )
    cluster.add_argument("--slurm-wait", metavar="SECONDS", help="How long to wait for a node. Default: 60.")

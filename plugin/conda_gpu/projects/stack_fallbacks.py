"""Fallbacks for a file's lines on the frameworks, their companions, Python, CUDA and cuDNN."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.ranges import ANY, overlap, without_labels
from ..solver.request import names_a_build
from .context import Context, as_spec, item_of, versions_of
from .fallbacks import Fallbacks, Option, left_out, only
from .files import Entry

GETS_ITS_OWN_CUDA = "since the framework gets the CUDA libraries that fit it and this machine"
_REFITTED = Option("nothing", change="Replaced by a CUDA and cuDNN that fit the framework and this machine")
_OTHER_BUILD = "Taken in another build of the same version, since this one does not fit or is not available"
_FOR_THE_GPU = "These ask for a CPU build, and get a GPU one (--cpu keeps to the CPU)"


def stack_fallbacks(context: Context, entries: Sequence[Entry], stack_is_overridden: bool) -> Iterator[Fallbacks]:
    has_framework = bool(context.command_line.frameworks) or any(item_of(entry.name).framework for entry in entries)
    stated_cuda = next((versions_of(entry) for entry in entries if entry.name in cuda.CUDA_PACKAGES), None)
    for entry in entries:
        role = item_of(entry.name).role
        if entry.archive:
            yield only(entry, Option("conda", entry.text))
        elif framework := framework_of(entry.name):
            yield from _framework(context, entry, framework, entries)
        elif role == "companion":
            soft = entry.exported or stack_is_overridden
            yield Fallbacks(entry, _companion_options(context, entry, soft), soft)
        elif role == "python":
            if not (has_framework or overlap(versions_of(entry), ">=3.5")):
                raise entry.place.wrong(f"{entry.text} is older than Python 3.5, the oldest that conda-gpu builds for.")
            yield Fallbacks(entry, _python_options(context, entry), part="python")
        else:
            yield from _runtime(context, entry, has_framework, stated_cuda)


def _runtime(context: Context, entry: Entry, has_framework: bool, stated_cuda: str | None) -> Iterator[Fallbacks]:
    """Translate a line on CUDA, cuDNN or CUDA's compiler. `stated_cuda` is the range that the project gives CUDA."""
    role = item_of(entry.name).role
    if context.command_line.cpu:
        yield left_out(entry, "for --cpu")
    elif entry.name.startswith("nvidia-") and has_framework:
        yield left_out(entry, GETS_ITS_OWN_CUDA)
    elif entry.name.startswith("nvidia-"):
        yield only(entry, Option("pip", entry.text))
    elif role == "cudnn":
        yield Fallbacks(entry, _cudnn_options(context, entry), part="cudnn")
    elif role == "cuda":
        # With no framework to choose a runtime for, the package itself is what is wanted.
        name = "cudatoolkit" if entry.name == "cudatoolkit" and not has_framework else "cuda-version"
        yield Fallbacks(entry, iter([_cuda(name, versions_of(entry)), _REFITTED]), part="cuda")
    else:
        yield from _compiler(entry, stated_cuda)


def _framework(context: Context, entry: Entry, framework: Framework, stack: Sequence[Entry]) -> Iterator[Fallbacks]:
    cpu = context.command_line.cpu
    if entry.name == "cpuonly":
        yield only(entry, Option("nothing", change="" if cpu else _FOR_THE_GPU))
        return
    leader = _leading_entry(framework, stack)
    if entry.exported and entry is not leader:
        agrees = overlap(_public_versions(entry), _public_versions(leader))
        yield left_out(entry, "" if agrees else f"in favour of {leader.text}")
        return
    if entry.kind == "pip":
        yield Fallbacks(entry, _wheel_framework_options(context, entry, framework), part="build")
    else:
        yield Fallbacks(entry, _conda_framework_options(context, entry, framework), part="build")
    label = re.search(r"\+cu(\d+)(\d)\b", versions_of(entry))
    if label and not cpu:
        options = [_cuda("cuda-version", f"{label[1]}.{label[2]}.*"), Option("nothing")]
        yield Fallbacks(entry, iter(options), part="cuda")


def _leading_entry(framework: Framework, stack: Sequence[Entry]) -> Entry:
    """Choose, among an export's lines for one framework, the one whose files were really imported."""
    own = [entry for entry in stack if framework_of(entry.name) is framework and entry.name != "cpuonly"]
    # pip's copy lies on top of conda's, and the package with the GPU code on top of the one without.
    return max(
        own, key=lambda each: (each.kind == "pip", each.name.endswith("-gpu"), each.name == framework.conda_core)
    )


def _wheel_framework_options(context: Context, entry: Entry, framework: Framework) -> Iterator[Option]:
    cpu = context.command_line.cpu
    requirement = Requirement(entry.text)
    asks_cpu = entry.name in framework.cpu_names or "+cpu" in entry.text or "cpu" in requirement.extras
    known = set() if cpu else {*framework.runtime_extras, *framework.selectors}
    extras = {extra.replace("_", "-") for extra in requirement.extras}
    requirement.extras = {extra for extra in extras if extra in known or not re.search("cuda|cpu|tpu", extra)}
    is_particular = bool(
        requirement.extras or "+cu" in entry.text or entry.name in framework.selectors or entry.address
    )
    change = _FOR_THE_GPU if asks_cpu and not cpu else ""
    if is_particular and not (asks_cpu or cpu):
        yield Option("pip", str(requirement))
        change = _OTHER_BUILD
    if context.is_tied(entry.name):
        # Only a wheel can come from that index.
        yield Option("pip", _without_label(entry), change)
    else:
        yield _any_build(framework, entry, change)


def _conda_framework_options(context: Context, entry: Entry, framework: Framework) -> Iterator[Option]:
    cpu = context.command_line.cpu
    build = MatchSpec(entry.text).get_raw_value("build") or "*"
    asks_cpu = entry.name in framework.cpu_names or "+cpu" in entry.text or bool(re.search("cpu|^mkl|^eigen", build))
    change = _FOR_THE_GPU if asks_cpu and not cpu else ""
    if _author_named_a_build(entry) and asks_cpu == cpu:
        yield Option("conda", entry.text)
        change = _OTHER_BUILD
    yield _any_build(framework, entry, change)


def _any_build(framework: Framework, entry: Entry, change: str) -> Option:
    """Name only the version, and leave the solver to find a build of it that fits."""
    return Option("conda", as_spec(framework.name, _public_versions(entry)), change)


def _public_versions(entry: Entry) -> str:
    return without_labels(versions_of(entry))


def _without_label(entry: Entry) -> str:
    return f"{entry.name}{without_labels(str(Requirement(entry.text).specifier))}"


def _companion_options(context: Context, entry: Entry, soft: bool) -> Iterator[Option]:
    """Ask for a companion's version only. Its variant follows the framework's."""
    moved = "Moved to the version that goes with the framework"
    if entry.kind == "pip" and (context.is_tied(entry.name) or (entry.address and "+" not in entry.text)):
        yield Option("pip", _without_label(entry))
        if soft and not entry.address:
            yield Option("pip", entry.name, moved, unpinned=True)
        return
    name = item_of(entry.name).key
    change = "Taken in the build that goes with the framework's" if _author_named_a_build(entry) else ""
    yield Option("conda", as_spec(name, _public_versions(entry)), change)
    if soft and _public_versions(entry) != ANY:
        yield Option("conda", name, moved, unpinned=True)


def _author_named_a_build(entry: Entry) -> bool:
    """Say whether a person, and not an exporting tool, asked for a particular channel or build string."""
    return entry.kind == "conda" and not entry.exported and names_a_build(MatchSpec(entry.text))


def _python_options(context: Context, entry: Entry) -> Iterator[Option]:
    if not _author_named_a_build(entry):
        yield from _python_versions(context, entry)
        return
    if context.channels.matching(entry.text):
        yield Option("conda", entry.text)
    for option in _python_versions(context, entry):
        yield replace(option, change=option.change or _OTHER_BUILD)


def _python_versions(context: Context, entry: Entry) -> Iterator[Option]:
    # No one who writes python==3.7 means 3.7.0.
    versions = re.sub(r"^==(\d+(\.\d+)?)$", r"\1.*", versions_of(entry))
    spec = as_spec("python", versions)
    patch = re.fullmatch(r"(?:==)?(\d+\.\d+)\.\d+(\.\*)?", versions)
    if not patch or context.channels.matching(spec):
        yield Option("conda", spec)
    if patch:
        yield Option("conda", f"python={patch[1]}", "Taken at another patch release")


def _cuda(name: str, versions: str) -> Option:
    """Ask for a CUDA by `major.minor` only. The channels differ in the rest of the version."""
    return Option("conda", as_spec(name, re.sub(r"^(?:==)?(\d+\.\d+)(\.\d+)*(\.\*)?$", r"\1.*", versions)))


def _cudnn_options(context: Context, entry: Entry) -> Iterator[Option]:
    spec = as_spec("cudnn", re.sub(r"^==([\d.]+)$", r"\1.*", versions_of(entry)))
    if context.channels.matching(spec):
        yield Option("conda", spec)
    yield _REFITTED


def _compiler(entry: Entry, stated_cuda: str | None) -> Iterator[Fallbacks]:
    version = _cuda("cuda-version", versions_of(entry))
    if stated_cuda is None:
        yield Fallbacks(entry, iter([version, _REFITTED]), part="cuda")
    if entry.kind != "conda":
        return  # On the wheel index these names are runtimes.
    options = []
    toolkits = cuda.toolkits(stated_cuda or str(MatchSpec(version.text).version or ANY))
    if any(cuda.family(toolkit).compiler for toolkit in toolkits):
        options.append(Option("nvcc"))
    options.append(Option("nothing", change="Left out, since the channels have no nvcc for this stack's CUDA"))
    yield Fallbacks(entry, iter(options), part="nvcc")

"""What a file means by its lines on the frameworks, their companions, Python, CUDA and cuDNN."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.ranges import ANY, overlap, without_labels
from ..projects.files import Entry
from .search import Search
from .ties import is_tied
from .wishes import Way, Wish, as_spec, item_of, key_of, left_out, versions_of

_REFITTED = Way("nothing", change="Replaced by a CUDA and cuDNN that fit the framework, this machine and the channels")
_OTHER_BUILD = "Taken in another build of the same version, since this one does not fit or is not on offer"
_FOR_THE_GPU = "These ask for a CPU build, and get a GPU one (--cpu keeps to the CPU)"


def stack_wishes(search: Search, entries: Sequence[Entry], restacked: bool) -> Iterator[Wish]:
    frameworks = [entry for entry in entries if framework_of(entry.name)]
    has_framework = bool(search.request.frameworks) or any(item_of(entry.name).framework for entry in entries)
    stated = next((versions_of(entry) for entry in entries if entry.name in cuda.CUDA_PACKAGES), None)
    for entry in entries:
        role, soft = item_of(entry.name).role, entry.exported or restacked
        if entry.archive:
            yield Wish(entry, iter([Way("conda", entry.text)]))
        elif framework := framework_of(entry.name):
            yield from _framework(search, entry, framework, frameworks)
        elif role == "companion":
            yield Wish(entry, _companion(search, entry, soft), soft)
        elif role == "python" and not (has_framework or overlap(versions_of(entry), ">=3.5")):
            raise entry.place.wrong(f"{entry.text} is older than Python 3.5, the oldest that conda-gpu builds for.")
        elif role == "python":
            yield Wish(entry, _python(search, entry), part="python")
        elif search.request.cpu:
            yield left_out(entry, "for --cpu")
        elif entry.name.startswith("nvidia-") and has_framework:
            yield left_out(entry, "since the framework gets the CUDA libraries that fit it and this machine")
        elif entry.name.startswith("nvidia-"):
            yield Wish(entry, iter([Way("pip", entry.text)]))
        elif role == "cudnn":
            yield Wish(entry, _cudnn(search, entry), part="cudnn")
        elif role == "cuda":
            # With no framework to choose a runtime for, the package itself is what is wanted.
            name = "cudatoolkit" if entry.name == "cudatoolkit" and not has_framework else "cuda-version"
            yield Wish(entry, iter([_cuda(name, versions_of(entry)), _REFITTED]), part="cuda")
        else:
            yield from _compiler(entry, stated)


def _framework(search: Search, entry: Entry, framework: Framework, among: Sequence[Entry]) -> Iterator[Wish]:
    cpu = search.request.cpu
    if entry.name == "cpuonly":
        yield Wish(entry, iter([Way("nothing", change="" if cpu else _FOR_THE_GPU)]))
        return
    own = [each for each in among if framework_of(each.name) is framework and each.name != "cpuonly"]
    # pip's copy lies on top of conda's, and the package with the GPU code on top of the one without.
    leader = max(own, key=lambda e: (e.kind == "pip", e.name.endswith("-gpu"), e.name == framework.data["conda_core"]))
    if entry.exported and entry is not leader:
        agrees = overlap(_public(entry), _public(leader))
        yield left_out(entry, "" if agrees else f"in favour of {leader.text}")
        return
    yield Wish(entry, _framework_ways(search, entry, framework), part="build")
    if not cpu and (label := re.search(r"\+cu(\d+)(\d)\b", versions_of(entry))):
        yield Wish(entry, iter([_cuda("cuda-version", f"{label[1]}.{label[2]}.*"), Way("nothing")]), part="cuda")


def _framework_ways(search: Search, entry: Entry, framework: Framework) -> Iterator[Way]:
    """The last way names only the version, and leaves the planner to find a build of it that fits."""
    cpu, data = search.request.cpu, framework.data
    asks_cpu, particular = entry.name in data["cpu_names"] or "+cpu" in entry.text, False
    selects = framework.selectors
    if entry.kind == "pip":
        requirement = Requirement(entry.text)
        asks_cpu |= "cpu" in requirement.extras
        known = set() if cpu else {*data.get("runtime_extras", ()), *selects}
        requirement.extras = {
            extra
            for extra in (each.replace("_", "-") for each in requirement.extras)
            if extra in known or not re.search("cuda|cpu|tpu", extra)
        }
        particular = bool(requirement.extras or "+cu" in entry.text or entry.name in selects or entry.address)
        particular &= not (asks_cpu or cpu)
        if particular:
            yield Way("pip", str(requirement))
        if is_tied(search, entry.name):
            # Only a wheel can come from that index.
            change = _OTHER_BUILD if particular else ""
            yield Way("pip", _without_label(entry), _FOR_THE_GPU if asks_cpu and not cpu else change)
            return
    else:
        spec = MatchSpec(entry.text)
        build = spec.get_raw_value("build") or "*"
        asks_cpu |= bool(re.search("cpu|^mkl|^eigen", build))
        particular = (build != "*" or "channel" in spec) and not entry.exported and asks_cpu == cpu
        if particular:
            yield Way("conda", entry.text)
    change = _OTHER_BUILD if particular else ""
    yield Way("conda", as_spec(framework.name, _public(entry)), _FOR_THE_GPU if asks_cpu and not cpu else change)


def _public(entry: Entry) -> str:
    return without_labels(versions_of(entry))


def _without_label(entry: Entry) -> str:
    return f"{entry.name}{without_labels(str(Requirement(entry.text).specifier))}"


def _companion(search: Search, entry: Entry, soft: bool) -> Iterator[Way]:
    """Its variant follows the framework's."""
    name, moved = key_of(item_of(entry.name)), "Moved to the version that goes with the framework"
    if entry.kind == "pip" and (is_tied(search, entry.name) or (entry.address and "+" not in entry.text)):
        yield Way("pip", _without_label(entry))
        if soft and not entry.address:
            yield Way("pip", entry.name, moved, loose=True)
        return
    change = "Taken in the build that goes with the framework's" if _names_a_build(entry) else ""
    yield Way("conda", as_spec(name, _public(entry)), change)
    if soft and _public(entry) != ANY:
        yield Way("conda", name, moved, loose=True)


def _names_a_build(entry: Entry) -> bool:
    """Say whether a person asked for a particular channel or build string."""
    if entry.kind != "conda" or entry.exported:
        return False
    spec = MatchSpec(entry.text)
    return "channel" in spec or (spec.get_raw_value("build") or "*") != "*"


def _python(search: Search, entry: Entry) -> Iterator[Way]:
    if not _names_a_build(entry):
        yield from _python_versions(search, entry)
        return
    if search.channels.matching(entry.text):
        yield Way("conda", entry.text)
    for way in _python_versions(search, entry):
        yield replace(way, change=way.change or _OTHER_BUILD)


def _python_versions(search: Search, entry: Entry) -> Iterator[Way]:
    # No one who writes python==3.7 means 3.7.0.
    versions = re.sub(r"^==(\d+(\.\d+)?)$", r"\1.*", versions_of(entry))
    if patch := re.fullmatch(r"(?:==)?(\d+\.\d+)\.\d+(\.\*)?", versions):
        if search.channels.matching(as_spec("python", versions)):
            yield Way("conda", as_spec("python", versions))
        yield Way("conda", f"python={patch[1]}", "Taken at another patch release")
    else:
        yield Way("conda", as_spec("python", versions))


def _cuda(name: str, versions: str) -> Way:
    """Only `major.minor` tells one CUDA from another. The channels differ in the rest."""
    versions = re.sub(r"^(?:==)?(\d+\.\d+)(\.\d+)*(\.\*)?$", r"\1.*", versions)
    return Way("conda", as_spec(name, versions))


def _cudnn(search: Search, entry: Entry) -> Iterator[Way]:
    versions = re.sub(r"^==([\d.]+)$", r"\1.*", versions_of(entry))
    if search.channels.matching(as_spec("cudnn", versions)):
        yield Way("conda", as_spec("cudnn", versions))
    yield _REFITTED


def _compiler(entry: Entry, stated: str | None) -> Iterator[Wish]:
    """`stated` is the range of CUDA that other entries give."""
    version = _cuda("cuda-version", versions_of(entry))
    if stated is None:
        yield Wish(entry, iter([version, _REFITTED]), part="cuda")
    # On the wheel index these names are runtimes.
    if entry.kind == "conda":
        toolkits = cuda.toolkits(stated or str(MatchSpec(version.text).version or ANY))
        ways = [Way("nvcc")] * any(cuda.family(toolkit).compiler for toolkit in toolkits)
        lacking = Way("nothing", change="Left out, since the channels have no nvcc for this stack's CUDA")
        yield Wish(entry, iter([*ways, lacking]), part="nvcc")

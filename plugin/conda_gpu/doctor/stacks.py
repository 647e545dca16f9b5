"""Each installed framework with the libraries that would really load under it. Where the catalogue and the binaries
disagree, the binaries hold.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue import cuda, filenames
from ..catalogue.frameworks import Build, Framework, frameworks, listed_for
from ..catalogue.ranges import ANY, lowest_version, order, series
from ..environment.layout import Layout, cudnn_parts
from ..facts.binaries import scan_libraries
from ..facts.builds import builds_in
from ..facts.locks import runtime_in
from ..model import Lock
from ..scanner import LibraryCode
from ..scanner.elf import read_dynamic_section
from .inventory import Inventory
from .loader import Loader
from .subject import Subject

_LINKED = re.compile(r"lib(cu(?!da\.|rl|ps)|nccl|nvrtc|nvJitLink)")
_STATED_CUDA = re.compile(r"\+cu(?:da)?(\d\d)\.?(\d?)|cuda(?:_version)?\b[^\d\n,]{1,25}(?:64_)?(\d\d?)\.?(\d)\b")


@dataclass(frozen=True)
class Stack:
    build: Build
    layout: Layout
    loader: Loader
    #: The framework's binaries, and the GPU code in them.
    binaries: list[Path]
    code: list[LibraryCode]
    on_gpu: bool
    #: The CUDA that it was built with, as `major.minor`, if that is known.
    built_with: str | None
    #: By file name, what it asks for and the file that answers.
    libraries: Mapping[str, Path | None]
    #: The versions of the files that answer.
    cuda: str | None = None
    cudnn: str | None = None

    @property
    def framework(self) -> Framework:
        return self.build.framework

    def library(self, stem: str) -> Path | None:
        pattern = rf"(lib)?{stem}(64_|\.so|-)"
        return next((path for name, path in self.libraries.items() if re.match(pattern, name)), None)


def stacks(subject: Subject, inventory: Inventory, held: Lock) -> Iterator[Stack]:
    """`held` lists what is installed."""
    for build in builds_in(held.packages, held.platform):
        framework = build.framework
        copies = list(filter(None, map(inventory.own, framework.all_names)))
        # TensorFlow 2.12 requires JAX, for a converter that runs on the CPU.
        if build.code or not _required_by_another(framework, inventory):
            layout = Layout(subject.prefix, held, subject.python, copies[0].info.parent if copies else None)
            yield _stack(subject, build, layout, copies[0].version if copies else build.version)


def _required_by_another(framework: Framework, inventory: Inventory) -> bool:
    names = [name for other in frameworks().values() if other is not framework for name in other.all_names]
    copies = filter(None, map(inventory.own, names))
    return any(each.name in framework.all_names for copy in copies for each in copy.requirements)


def _stack(subject: Subject, build: Build, layout: Layout, label: str) -> Stack:
    binaries = layout.binaries(build.framework.binaries)
    code = scan_libraries(binaries)
    on_gpu = any(library.fatbins for library in code) if binaries else bool(build.code)
    built_with = (
        min(cuda.toolkits(build.cuda), key=order, default=None) if build.code else _stated(layout, build, label)
    )
    around = [*layout.library_folders, *(path.parent for path in binaries)]
    if root := subject.view.variables.get("CUDA_PATH"):
        around += [Path(root, "bin"), Path(root, "lib64")]
    loader = Loader(subject.python, subject.view, around if build.framework.finds_runtime else ())
    names = _wanted(build, binaries, built_with, layout.windows) if on_gpu else []
    stack = Stack(
        build, layout, loader, binaries, code, on_gpu, built_with, {n: loader.find(n, binaries) for n in names}
    )
    return _with_versions(subject, stack)


def _stated(layout: Layout, build: Build, label: str) -> str | None:
    """The CUDA of a build that the catalogue does not know, by its version's label or its own word."""
    if build.framework.build_info:
        with suppress(OSError):
            label += "\n" + (layout.site_packages / build.framework.build_info).read_text(errors="replace")
    if not (match := _STATED_CUDA.search(label)):
        return None
    major, minor = match.group(1, 2) if match[1] else match.group(3, 4)
    return min(cuda.toolkits(f"{major}.{minor}.*" if minor else f"{major}.*"), key=order, default=None)


def _wanted(build: Build, binaries: list[Path], toolkit: str | None, windows: bool) -> list[str]:
    names = [name for binary in binaries for name in read_dynamic_section(binary).needed if _LINKED.match(name)]
    cudnn = lowest_version(build.cudnn) if build.cudnn else None
    for library in cuda.libraries(toolkit, cudnn) if toolkit else ():
        if toolkit and library.name in listed_for(build.framework.opens, build.version):
            spell, version = (filenames.of_cudnn, cudnn) if library.name == "cudnn" else (filenames.of_toolkit, toolkit)
            names.append(spell(library.name, version or "", windows=windows))
    return list(dict.fromkeys(names))


def _with_versions(subject: Subject, stack: Stack) -> Stack:
    """And with the parts that its cuDNN goes on to ask for."""
    toolkit, cudnn = runtime_in(stack.layout.lock.packages, [stack.build])
    runtime = stack.library("cudart") or stack.library("nvrtc")
    if runtime and not subject.holds(runtime):
        toolkit = None
    if runtime and (full := re.search(r"\.so\.(\d+\.\d+)\.\d", runtime.resolve().name)):
        toolkit = full[1]
    toolkit = series(toolkit) if toolkit and cuda.toolkits(f"{series(toolkit)}.*") else None
    if not (main := stack.library("cudnn")):
        return replace(stack, cuda=toolkit, cudnn=cudnn if stack.build.brings_runtime else None)
    cudnn = subject.cudnn_version(main) or (cudnn if subject.holds(main) else None)
    major = re.findall(r"\d+", main.name)[-1]
    parts = [each.name for each in cuda.libraries(stack.built_with or cuda.toolkits(ANY)[0], major)]
    names = [filenames.of_cudnn(part, major, windows=stack.layout.windows) for part in parts if "cudnn_" in part]
    names += [path.name for path in cudnn_parts(main).values()]
    libraries = {name: stack.loader.find(name, [main]) for name in names} | dict(stack.libraries)
    return replace(stack, libraries=dict(sorted(libraries.items())), cuda=toolkit, cudnn=cudnn)

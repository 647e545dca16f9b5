"""Finds the package in which an error arose, and the arguments that install that package properly."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

from ..catalogue.frameworks import frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.tested_packages import tested_package, tested_packages, without_build

#: A traceback's last frame is looked for in this many characters before the error. The blocks overlap by more.
_REACH = 2000
#: The first group is the module that a file in site-packages belongs to, and the second is the rest of its path.
_INSTALLED_FILE = re.compile(r"(?:site|dist)-packages[\\/]+([A-Za-z]\w{0,60})([\\/.][\w\\/.]{0,40})")
#: These files only pass on the call of another package.
_GO_BETWEEN = re.compile(
    r"torch/(_ops|_library|library|_classes|nn/|autograd/|utils/|_dynamo/|amp/)"
    r"|(pip|setuptools|wheel|pkg_resources|IPython|ipykernel|numpy|cffi)[/.]"
)


def culprit_before(text: str, position: int) -> str | None:
    """Return the package of the last installed file that is named before a position."""
    for module, rest in reversed(_INSTALLED_FILE.findall(text, max(position - _REACH, 0), position)):
        if not _GO_BETWEEN.match(module + re.sub(r"\\+", "/", rest)):
            return _project_of(module)
    return None


def _project_of(module: str) -> str:
    """Return the known project that has a module. flash-attn also has flash_attn_2_cuda."""
    for name, row in tested_packages().items():
        if module == row.module or re.fullmatch(rf"{row.module}_(\d_cuda|libs|bindings|cuda)", module):
            return name
    return next((each.name for each in frameworks().values() if each.module == module), module)


def install_arguments(package: str) -> str | None:
    """Return the arguments of gpu-install for a package's GPU build. Return None for an unknown name.

    An unknown name may be that of the user's own project, and the index's package of that name is another thing.
    """
    name = canonicalize_name(package)
    for framework in frameworks().values():
        if name == framework.name:
            return name
        if any(companion.name == name for companion in framework.companions):
            return f"{framework.name} {name}"
    row = tested_package(name)
    if row:
        return row.conda if row.conda_only else f"--pip {row.gpu_wheel or without_build(name)}"
    return f"--pip {name}" if gpu_package(name) else None

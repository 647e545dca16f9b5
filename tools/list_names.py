"""Print the names that some modules have in this Python. measure_names.py runs it, on Python 3.6 and up.

Standard input is JSON: for each module, the names that older releases had. A name that `dir` hides may still work.
"""

import importlib
import importlib.util
import json
import pkgutil
import sys
import sysconfig
import types
import warnings
from pathlib import Path


def standard_modules():
    library = Path(sysconfig.get_path("stdlib"))
    found = pkgutil.iter_modules([str(library), str(library / "lib-dynload")])
    return {*sys.builtin_module_names, *(name for _, name, _ in found)}


def has(module, name):
    try:
        # Reading a lazy name may fail for want of an optional package, so a listed name counts as it is.
        return name in vars(module).get("_class_to_module", ()) or getattr(module, name) is not Ellipsis
    except Exception:
        return False


def is_incidental(module, name, standard):
    """Say whether a name is only something that the module itself imports from Python."""
    value = vars(module).get(name)
    if isinstance(value, types.ModuleType):
        # Much code has np.math.factorial.
        return value.__name__.partition(".")[0] in standard - {"math"}
    return type(value).__module__ in ("__future__", "typing")


def names_of(module_name, earlier, standard):
    top, *rest = module_name.split(".")
    try:
        module = importlib.import_module(top)
        for part in rest:
            module = getattr(module, part, None) or importlib.import_module(module.__name__ + "." + part)
    except ImportError:
        if not rest:
            raise
        return set()
    # TensorFlow's path reaches into other packages, so its files say nothing.
    path = [] if top == "tensorflow" else list(getattr(module, "__path__", []))
    submodules = {name for _, name, _ in pkgutil.iter_modules(path)}
    listed = {name for name in {*dir(module), *earlier} if name in earlier or not is_incidental(module, name, standard)}
    return submodules | {name for name in listed if not name.startswith("_") and has(module, name)}


def main():
    warnings.simplefilter("ignore")
    standard = standard_modules()
    answer = {}
    for module_name, earlier in json.load(sys.stdin).items():
        names = names_of(module_name, set(earlier), standard) if module_name else standard
        answer[module_name] = sorted(name for name in names if name.isidentifier() and not name.startswith("_"))
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()

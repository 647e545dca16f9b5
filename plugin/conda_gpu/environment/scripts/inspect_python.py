"""Prints, as JSON, what this Python would import and load. It imports no framework, and runs on Python 3.5 and up.

python inspect_python.py modules NAME...
python inspect_python.py cudnn PATH
"""

import importlib.util
import json
import os
import site
import sys
import sysconfig


def modules(names: "list[str]") -> object:
    def origin(name: str) -> "str | None":
        spec = importlib.util.find_spec(name)
        return spec.origin if spec and spec.has_location else None

    wiring = [finder for finder in sys.meta_path if type(finder).__module__ == "_conda_gpu"]
    toolkits = [finder.toolkit for finder in wiring if hasattr(finder, "toolkit")]
    return {
        "version": "{}.{}.{}".format(*sys.version_info),
        "prefix": sys.prefix,
        "path": sys.path,
        "site_packages": os.path.realpath(sysconfig.get_path("platlib")),
        "user_site": getattr(site, "USER_SITE", None),
        "variables": dict(os.environ),
        "origins": {name: origin(name) for name in names},
        "preloaded": [path for finder in wiring for path in getattr(finder, "libraries", ())],
        "toolkit": toolkits[0] if toolkits else None,
    }


def cudnn(path: str) -> object:
    import ctypes

    windows_order = {"winmode": 8} if sys.platform == "win32" and sys.version_info >= (3, 8) else {}
    return ctypes.CDLL(path, **windows_order).cudnnGetVersion()  # type: ignore[arg-type]


if __name__ == "__main__":
    del sys.path[0]
    print("\n" + json.dumps(modules(sys.argv[2:]) if sys.argv[1] == "modules" else cudnn(sys.argv[2])))

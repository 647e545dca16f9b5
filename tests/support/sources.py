"""Small projects to build. Their backend stands in for nvcc, and writes a fatbin for the cards that it is given."""

import json
import subprocess
import tarfile
from pathlib import Path

from .binaries import Make

BACKEND = """
import json, os, re, sys, zipfile

def build(folder, settings, editable):
    project = json.load(open("project.json"))
    name, version = project["name"], project["version"]
    with open(project["journal"], "a") as journal:
        print(json.dumps({"name": name, "settings": settings, "variables": dict(os.environ)}), file=journal)
    print("[1/1] compiling")
    if project["imports"]:
        __import__(project["imports"])
    exec(project["runs"])
    if project["fails"]:
        sys.exit(project["fails"])
    files = {}
    if os.path.exists("kernel.cu") and os.environ.get(project["switch"]):
        cards = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "").replace(";", " ")
        files[name + "/libkernels.so"] = bytes.fromhex(project["binaries"][cards])
    if editable:
        for path, content in files.items():
            open(path, "wb").write(content)
        files = {name + ".pth": os.getcwd()}
    else:
        files[name + "/__init__.py"] = open(name + "/__init__.py").read()
    info = "{}-{}.dist-info/".format(name, version)
    lines = ["Metadata-Version: 2.1", "Name: " + name, "Version: " + version]
    files[info + "METADATA"] = "\\n".join(lines + ["Requires-Dist: " + each for each in project["requires"]])
    files[info + "WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n"
    files[info + "top_level.txt"] = name
    files[info + "RECORD"] = "".join(path + ",,\\n" for path in [*files, info + "RECORD"])
    filename = "{}-{}-py3-none-any.whl".format(name, version)
    with zipfile.ZipFile(os.path.join(folder, filename), "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return filename

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return build(folder, config_settings, False)

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build(folder, config_settings, True)
"""


def binary_for(cards: str) -> bytes:
    return Make.elf(Make().fatbin(cards))


class Projects:
    """Writes projects below a folder, and tells which builds have run."""

    def __init__(self, folder: Path):
        self.folder = folder
        self._journal = folder / "builds.jsonl"

    def write(self, name, version="1.0", *, folder=None, requires=(), declared=True, setup="", **behaviour) -> Path:
        """Write a project. Unless it is `declared`, only its build tells its name, version and requirements.

        A `setup` is only read, and never run. With CUDAExtension in it, the project has a CUDA source.
        """
        project = {"name": name, "version": version, "requires": list(requires), "journal": str(self._journal)}
        project |= {"fails": "", "imports": "", "runs": "", "switch": "FORCE_CUDA", **behaviour}
        project["binaries"] = {cards: binary_for(cards).hex() for cards in ("75", "86", "89", "75 86")}
        pyproject = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        if declared:
            pyproject += f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}\n'
        files = {"backend.py": BACKEND, "project.json": json.dumps(project), "pyproject.toml": pyproject}
        files[f"{name}/__init__.py"] = f"VERSION = {version!r}\n"
        if setup:
            files["setup.py"] = setup
        if "CUDAExtension" in setup:
            files["kernel.cu"] = "#include <cublas_v2.h>\n"
        return Make.folder(self.folder / (folder or name), {path: text.encode() for path, text in files.items()})

    def sdist(self, into: Path, name, version="1.0", **options) -> Path:
        project = self.write(name, version, folder=f"unpacked/{name}-{version}", **options)
        into.mkdir(parents=True, exist_ok=True)
        with tarfile.open(into / f"{project.name}.tar.gz", "w:gz") as archive:
            archive.add(project, project.name)
        return into / f"{project.name}.tar.gz"

    def builds(self) -> list[dict]:
        return list(map(json.loads, self._journal.read_text().splitlines())) if self._journal.exists() else []


def commit(folder: Path) -> str:
    """Commit all of a folder's files, and return the commit."""
    author = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "more"], ["rev-parse", "HEAD"]):
        done = subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()

"""Which framework symbols and which NumPy a binary needs. The libraries are compiled and linked for real."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.errors import Cause, Refusal
from conda_gpu.facts.linkage import missing_symbols, module_for_numpy_1
from conda_gpu.scanner.symbols import exported_among, imported_symbols

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compiles ELF libraries")

MINGW = "x86_64-w64-mingw32-gcc"
FORMATS = ["elf", pytest.param("pe", marks=pytest.mark.skipif(not shutil.which(MINGW), reason="needs mingw"))]
TORCH = frameworks()["pytorch"]
ADD, OLD, NEW = "_ZN2at3addEv", "_ZN3c103oldEv", "aoti_torch_new"
NUMPY_1 = "numpy.core._multiarray_umath\\0module compiled against ABI version 0x%x"


class Compiler:
    def __init__(self, folder, kind):
        self.folder, self.kind = folder, kind
        self.torch_name = "torch_cpu.dll" if kind == "pe" else "libtorch_cpu.so"

    def library(self, name, source, *links):
        path = self.folder / str(len(list(self.folder.iterdir()))) / name
        path.parent.mkdir()
        command = [MINGW, "-Wl,-e,0"] if self.kind == "pe" else ["cc", "-fPIC", f"-Wl,-soname,{name}"]
        command += ["-shared", "-nostdlib", "-s", "-o", path, "-x", "c", "-", "-x", "none", *links]
        subprocess.run(command, input=source.encode(), check=True)
        return path

    def torch(self, *symbols):
        source = "".join(f"void {symbol}(void) {{}}" for symbol in symbols)
        return {f"torch/lib/{self.torch_name}": self.library(self.torch_name, source)}

    def extension(self, torch, *symbols, more=""):
        source = "".join(f"void {symbol}(void);" for symbol in symbols)
        source += "void run(void) {" + "".join(f"{symbol}();" for symbol in symbols) + "}"
        return self.library("_C.pyd" if self.kind == "pe" else "_C.so", source + more, *torch.values())


@pytest.fixture(params=FORMATS)
def cc(request, tmp_path):
    return Compiler(tmp_path, request.param)


def test_an_extension_lacks_what_another_release_of_the_framework_has_dropped_or_not_yet_added(cc):
    old, new = cc.torch(ADD, OLD), cc.torch(ADD, NEW)
    for_old = {"net/_C.so": cc.extension(old, ADD, OLD)}
    for_new = {"net/_C.so": cc.extension(new, ADD, NEW)}
    assert [missing_symbols(for_old, TORCH, [each]) for each in (old, new)] == [[], [OLD]]
    assert [missing_symbols(for_new, TORCH, [each]) for each in (old, new)] == [[NEW], []]


def test_a_library_for_one_release_among_several_rules_nothing_out(cc):
    old, new = cc.torch(OLD), cc.torch(NEW)
    files = {"net/addon_torch27.so": cc.extension(old, OLD), "net/addon_torch28.so": cc.extension(new, NEW)}
    assert missing_symbols(files, TORCH, [new]) == []


def test_weak_symbols_those_of_other_libraries_and_those_of_another_extension_are_not_missing(tmp_path):
    cc = Compiler(tmp_path, "elf")
    weak = f"__attribute__((weak)) void {OLD}(void); void maybe(void) {{ {OLD}(); }}"
    torch = cc.torch(ADD)
    extension = {"net/_C.so": cc.extension(torch, ADD, NEW, "PyLong_FromLong", more=weak)}
    other = {"other/libother.so": cc.library("libother.so", f"void {NEW}(void) {{}}")}
    assert missing_symbols(extension, TORCH, [torch]) == [NEW]
    assert missing_symbols(extension, TORCH, [torch, other]) == []


@pytest.mark.parametrize(
    ("strings", "expected"),
    [(NUMPY_1, "net/_net.so"), (f"numpy._core._multiarray_umath\\0{NUMPY_1}", None), ("numpy.core.multiarray", None)],
)
def test_only_a_module_with_the_headers_of_numpy_1_needs_numpy_1(cc, strings, expected):
    module = cc.library("_net.so", f'const char text[] = "{strings}";')
    assert module_for_numpy_1({"net/_net.so": module, "net/notes.so": Path(__file__)}) == expected


def test_the_symbols_are_those_that_pyelftools_reads():
    for path in [*Path(sys.prefix).glob("lib/libz*.so.*"), *Path(sys.prefix).glob("lib/libbz2.so.*")]:
        with path.open("rb") as stream:
            symbols = [each for each in ELFFile(stream).get_section_by_name(".dynsym").iter_symbols() if each.name]
            defined = {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"}
            needed = {each.name for each in symbols if each["st_info"]["bind"] != "STB_WEAK"} - defined
            assert imported_symbols(stream, lambda *_: True) == needed
            assert exported_among(stream, defined | needed) == defined


def test_random_damage_gives_an_answer_or_a_refusal(cc):
    torch = cc.torch(ADD, OLD)
    extension = {"net/_C.so": cc.extension(torch, ADD, OLD)}
    chance = random.Random(0)
    outcomes = set()
    for path in [*torch.values(), *extension.values()] * 400:
        whole = path.read_bytes()
        used = [position for position, byte in enumerate(whole) if byte]
        damaged = bytearray(whole)
        for position in chance.sample(used, chance.randint(1, 8)):
            filler = chance.choice([bytes(4), b"\xff" * 4, chance.randbytes(4), chance.randbytes(1)])
            damaged[position : position + len(filler)] = filler
        path.write_bytes(damaged)
        try:
            missing_symbols(extension, TORCH, [torch])
            module_for_numpy_1(extension)
            outcomes.add("read")
        except Refusal as refusal:
            outcomes.add(refusal.cause)
        path.write_bytes(whole)
    assert outcomes == {"read", Cause.BAD_INPUT}

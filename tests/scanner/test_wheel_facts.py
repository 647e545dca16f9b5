"""What is read from made-up wheels, whose libraries are compiled and linked for real."""

import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from conda_gpu.errors import Cause, Refusal
from conda_gpu.facts.wheels import cuda_tag, read_wheel
from conda_gpu.model import BuiltFor, Capability
from conda_gpu.scanner.elf import read_dynamic_section
from conda_gpu.scanner.imports import linked_libraries
from conda_gpu.wheels import sha256_of
from conda_gpu.wheels.unpacked import UnpackedWheels
from support.binaries import Make
from support.wheel_index import make_wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compiles ELF libraries")

MINGW = "x86_64-w64-mingw32-gcc"
needs_mingw = pytest.mark.skipif(not shutil.which(MINGW), reason="needs mingw")


def fatbin(sass, ptx="", isa=(8, 4)):
    """The default version of PTX is that of CUDA 12.4."""
    entries = [Make.entry("sass", arch) for arch in sass.split()]
    entries += [Make.entry("ptx", arch, isa=isa) for arch in ptx.split()]
    return Make.container(*entries)


GENERAL = fatbin("70 75 80 90", "90")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Compile a library that holds `code`, links to the libraries in `links`, and has the names in `opens`."""
    folder = tmp_path_factory.mktemp("libraries")
    gcc = shlex.split(os.environ.get("CC", "")) or [shutil.which("cc") or "gcc"]

    def build(name, source, inputs=()):
        command = [MINGW, "-Wl,-e,0"] if name.endswith(".dll") else [*gcc, "-fPIC", f"-Wl,-soname,{name}"]
        command += ["-shared", "-nostdlib", "-s", "-o", folder / name, "-x", "c", "-", "-x", "none", *inputs]
        subprocess.run(command, input=source.encode(), check=True)
        return folder / name

    def function(name):
        return f"in_{name.encode().hex()}"

    def library(code=b"", links="", opens="", dll=False):
        for name in links.split():
            if not (folder / name).exists():
                build(name, f"void {function(name)}(void) {{}}")
        data = b"\0".join([code, *opens.encode().split(), b""])
        source = f"const unsigned char data[] = {{{','.join(map(str, data))}}};"
        source += "".join(f"void {function(name)}(void);" for name in links.split())
        source += "void run(void) {" + "".join(f"{function(name)}();" for name in links.split()) + "}"
        return build("made.dll" if dll else "made.so", source, [folder / name for name in links.split()]).read_bytes()

    return library


@pytest.fixture
def unpack(tmp_path):
    def unpack(files):
        wheel = make_wheel(tmp_path, "net", "1.0", files={"net/__init__.py": "", **files})
        return UnpackedWheels(tmp_path / "cache").put(wheel, sha256_of(wheel), threading.Event())

    return unpack


@pytest.fixture
def read(unpack):
    return lambda files: read_wheel("net 1.0", unpack(files))


def serves(facts, card):
    return all(code.support(Capability.parse(card)) != "none" for code in facts.code)


def test_a_wheel_that_only_names_cuda_libraries_needs_nothing(library, read):
    assert read({"net/_net.so": library(opens="libcuda.so.1 libcublas.so.12 libcudnn.so.9")}) is None


def test_a_profiler_and_the_libraries_of_tests_do_not_make_a_gpu_package(library, read):
    files = {
        "net/libcupti.so.12": library(GENERAL),
        "net/tests/kernels.so": library(GENERAL, "libcudart.so.12"),
        "net/tests/truncated.so": b"\x7fELF",
        "net/linker_script.so": b"INPUT(libc.so.6)",
    }
    assert read(files) is None


def test_a_linked_runtime_must_be_as_new_as_the_compiler(library, read):
    facts = read({"net/_net.so": library(GENERAL, "libcudart.so.12 libcudnn.so.9")})
    assert (tuple(facts.needs), facts.static_cuda) == (("12.*,>=12.4", "9.*"), None)
    assert (facts.modules, facts.binaries, facts.built_for) == (("net",), ("net/_net.so",), None)
    assert [serves(facts, card) for card in ("6.1", "7.0", "12.0")] == [False, True, True]


def test_a_linked_library_outranks_the_names_of_others(library, read):
    facts = read({"net/_net.so": library(GENERAL, "libcublas.so.12", opens="libcublas.so.11 libnvrtc.so.13")})
    assert facts.needs.cuda == "12.*"


@pytest.mark.parametrize(
    ("opens", "cuda"), [("", None), ("libcublas.so.12", "12.*"), ("libcublas.so.12 libcublas.so.13", "12.*|13.*")]
)
def test_with_the_runtime_linked_in_only_what_is_opened_by_name_is_needed(library, read, opens, cuda):
    facts = read({"net/_net.so": library(GENERAL, opens=opens)})
    assert (facts.needs.cuda, facts.static_cuda) == (cuda, "12.4")


def test_ptx_that_is_newer_than_the_catalogue_still_tells_the_major_version(library, read):
    facts = read({"net/_net.so": library(fatbin("75 80 90", "90", isa=(9, 9)))})
    assert facts.static_cuda.startswith("13.")


@pytest.mark.parametrize("name", ["libcudart.so.12", "libcudart-0123abcd.so.12.4.127"])
def test_a_bundled_runtime_needs_only_the_driver(library, read, name):
    facts = read({"net/_net.so": library(GENERAL, name), f"net.libs/{name}": library(opens="libcudart.so.12")})
    assert (facts.needs.cuda, facts.static_cuda) == (None, "12.4")


def test_a_renamed_copy_or_a_module_of_the_same_name_is_not_the_linked_library(library, read):
    kernels = {"net/_net.so": library(GENERAL, "libcublas.so.12")}
    for name in "net.libs/libcublas.0123abcd.so.12", "net/cublas.cpython-312-x86_64-linux-gnu.so":
        assert read({**kernels, name: library()}).needs.cuda == "12.*"
    assert read({**kernels, "net.libs/libcublas.so.12.4.5": library()}).needs.cuda is None


def test_a_stray_module_is_not_among_those_to_import(library, read):
    assert read({"net/_net.so": library(GENERAL), "build_backend.py": ""}).modules == ("net",)


def test_the_front_of_cudnn_alone_needs_the_rest_from_the_environment(library, read):
    front = "libcudnn-0123abcd.so.9.1.0"
    files = {
        "net/_net.so": library(GENERAL, front),
        f"net.libs/{front}": library(opens="libcudnn.so.9 libcudnn_ops.so"),
    }
    assert read(files).needs.cudnn == "9.*"
    assert read({**files, "net/_net.so": library(GENERAL)}).needs.cudnn is None
    assert read({**files, "net.libs/libcudnn_ops.so.9": library(GENERAL)}).needs.cudnn is None


def test_a_bundled_library_of_nvidias_does_not_stand_for_the_wheels_own_code(library, read):
    files = {"net/_net.so": library(GENERAL), "net.libs/libnvjpeg-0123abcd.so.12": library(fatbin("50 60 70 80 90"))}
    assert not serves(read(files), "6.1")


@pytest.mark.parametrize(
    ("runtimes", "cuda"),
    [
        ({"old": "11.0", "new": "12"}, "11.*|12.*"),
        ({"cuda121": "12", "cuda128": "12"}, "12.*"),
    ],
)
def test_one_library_for_each_cuda_needs_any_of_them(library, read, runtimes, cuda):
    facts = read({f"net/libnet_{tag}.so": library(GENERAL, f"libcudart.so.{each}") for tag, each in runtimes.items()})
    assert (facts.needs.cuda, facts.code, facts.binaries) == (cuda, (), ())


@pytest.mark.parametrize(
    ("path", "tag"),
    [("a/libb_cuda124.so", "12.4"), ("a/cu13/b.dll", "13"), ("a/libicu12.so", None), ("a/cuda/b.so.12", None)],
)
def test_the_cuda_in_a_librarys_path(path, tag):
    assert cuda_tag(path) == tag


def test_a_library_for_hopper_beside_a_general_one_rules_out_no_card(library, read):
    facts = read({"net/_net.so": library(GENERAL), "net/_fast.so": library(fatbin("90a"))})
    assert ([code.filename for code in facts.code], serves(facts, "7.5")) == (["_net.so"], True)
    assert not serves(read({"net/_fast.so": library(fatbin("90a"))}), "7.5")


def test_some_kernels_for_newer_cards_rule_out_no_card_but_most_do(library, read):
    newer = fatbin("80 90 100", "100")
    assert serves(read({"net/_net.so": library(GENERAL * 7 + newer * 3)}), "7.5")
    assert not serves(read({"net/_net.so": library(GENERAL * 3 + newer * 7)}), "7.5")


def test_a_little_code_for_more_cards_does_not_stand_for_the_main_library(library, read):
    wide = fatbin("35 50 60 70 80 90", "80")
    facts = read({"net/libmain.so": library(fatbin("61 70 80") * 100 + wide * 4), "net/libhelper.so": library(wide)})
    assert [serves(facts, card) for card in ("5.0", "8.6", "9.0")] == [False, True, False]


def test_a_tensorrt_provider_is_optional(library, read):
    provider = {"net/libprovider.so": library(links="libnvinfer.so.10 libcudart.so.13 libcudnn.so.9")}
    facts = read({**provider, "net/_net.so": library(GENERAL, "libcublas.so.12")})
    assert (tuple(facts.needs), facts.binaries) == (("12.*", None), ("net/_net.so",))
    assert read(provider) is None


def test_an_extension_of_pytorch_needs_only_its_major_version_of_cuda(library, read):
    facts = read({"net/_C.so": library(GENERAL, "libtorch_cuda.so libc10.so libcudart.so.12")})
    assert (facts.needs.cuda, facts.built_for, facts.cpu_build) == ("12.*", BuiltFor("pytorch", "*", True), False)


def test_an_extension_with_no_gpu_code_is_a_cpu_build(library, read):
    facts = read({"net/_C.so": library(links="libtorch_cpu.so")})
    assert (facts.built_for.framework, facts.cpu_build) == ("pytorch", True)
    assert not read({"net/flash_attn_2_cuda.so": library(GENERAL, "libtorch_cpu.so")}).cpu_build


def test_a_wheel_that_bundles_pytorchs_libraries_is_no_extension(library, read):
    assert read({"net/_C.so": library(links="libtorch_cpu.so"), "net/libtorch_cpu.so": library()}) is None


@needs_mingw
def test_a_dll_needs_what_it_imports(library, read):
    facts = read({"net/net.dll": library(GENERAL, "cudart64_12.dll cudnn64_9.dll", "cublas64_11.dll", dll=True)})
    assert (tuple(facts.needs), facts.static_cuda, serves(facts, "6.1")) == (("12.*,>=12.4", "9.*"), None, False)
    assert read({"net/_net.pyd": library(opens="cublas64_12.dll", dll=True)}) is None


@needs_mingw
def test_a_windows_extension_of_pytorch(library, read):
    facts = read({"net/_C.pyd": library(GENERAL, "c10.dll torch_cuda.dll cudart64_110.dll", dll=True)})
    assert (facts.needs.cuda, facts.built_for.framework) == ("11.*", "pytorch")


def test_a_dll_with_no_import_table(make, read):
    assert read({"net/net.dll": make.pe(GENERAL + b"cublas64_12.dll\0")}).needs.cuda == "12.*"


def test_the_needed_libraries_are_those_that_pyelftools_reads():
    for path in [Path(sys.executable), *Path(sys.prefix).glob("lib/lib[a-c]*.so.*")]:
        with path.open("rb") as stream:
            assert linked_libraries(stream) == read_dynamic_section(path).needed


def dynamic_segment(elf):
    """Return the offset and the size of a 64-bit file's dynamic segment."""
    table, size, count = struct.unpack_from("<32xQ14xHH", elf)
    segments = (struct.unpack_from("<I4xQ16xQ", elf, table + size * index) for index in range(count))
    return next((offset, length) for kind, offset, length in segments if kind == 2)


def test_a_damaged_library_is_refused_by_name(library, read):
    whole = library(GENERAL, "libcudart.so.12")
    wild_name = bytearray(whole)
    struct.pack_into("<Q", wild_name, dynamic_segment(whole)[0] + 8, 2**63)
    for damaged in whole[:-100], bytes(wild_name):
        with pytest.raises(Refusal, match=r"Cannot scan net/_net\.so: ") as caught:
            read({"net/_net.so": damaged})
        assert caught.value.cause == Cause.BAD_INPUT


@pytest.mark.parametrize("dll", [False, pytest.param(True, marks=needs_mingw)])
def test_random_damage_gives_facts_or_a_refusal(library, unpack, dll):
    whole = library(GENERAL, "cudart64_12.dll c10.dll" if dll else "libcudart.so.12 libc10.so", dll=dll)
    # The headers, the GPU code, and the table of needed libraries, which ends a DLL.
    regions = [(0, 1024), (whole.index(GENERAL), len(GENERAL))]
    regions.append((len(whole) - 512, 256) if dll else dynamic_segment(whole))
    wheel = unpack({"net/_net.so": whole})
    number = [member.name for member in wheel.members].index("net/_net.so")
    chance = random.Random(0)
    outcomes = set()
    for _ in range(1000):
        damaged = bytearray(whole)
        start, size = chance.choice(regions)
        for _ in range(chance.randint(1, 8)):
            position = start + chance.randrange(size)
            length = chance.choice([1, 4, 8])
            damaged[position : position + length] = chance.choice([bytes(8), b"\xff" * 8, chance.randbytes(8)])[:length]
        (wheel.folder / str(number)).write_bytes(damaged)
        try:
            read_wheel("net 1.0", wheel)
            outcomes.add("read")
        except Refusal as refusal:
            outcomes.add(refusal.cause)
    assert outcomes == {"read", Cause.BAD_INPUT}

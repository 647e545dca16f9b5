import io
import struct
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.catalogue.library_code import Arch, Targets
from conda_gpu.scanner import binary
from conda_gpu.scanner.binary import read_binary
from conda_gpu.scanner.window import Damaged, Window

QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=40)
NAMES = {
    "elf": ["libcuda.so.1", "libcudart.so.11.0", "libcudnn_engines_runtime_compiled.so.9.10.2", "libnvrtc.so"],
    "pe": ["nvcuda.dll", "cudart64_110.dll", "cudnn_engines_runtime_compiled64_9.dll", "nvrtc64_112_0.dll"],
}

entries = st.tuples(
    st.sampled_from(["sass", "ptx", "lto"]),
    st.sampled_from(["35", "61", "86", "90a", "100f", "120"]),
    st.binary(max_size=150),
    st.tuples(st.integers(5, 9), st.integers(0, 12)),
    st.sampled_from([48, 64, 80]),
)
pieces = st.one_of(
    st.tuples(st.just("fatbin"), st.lists(entries, min_size=1, max_size=3)),
    st.tuples(st.just("name"), st.integers(0, 3)),
    st.tuples(st.just("filler"), st.integers(0, 150)),
    st.tuples(st.just("stray magic"), st.integers(1, 8)),
)


def read(data, chunk=2**20, seek=False):
    return read_binary("x", Window(io.BytesIO(data), len(data), seek, chunk))


@pytest.fixture(scope="module", autouse=True)
def short_head():
    """Otherwise these small files would be read whole for their header, and meet no boundary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binary, "HEADER_SIZE", 128)
        yield


@QUICK
@given(kind=st.sampled_from(["elf", "pe"]), pieces=st.lists(pieces, max_size=6), seek=st.booleans())
def test_finds_what_was_written_wherever_the_chunks_end(make, kind, pieces, seek):
    body, fatbins, names = b"", Counter(), set()
    for what, value in pieces:
        if what == "fatbin":
            body += make.container(*(make.entry(*entry) for entry in value))
            sass, ptx = (tuple(sorted({Arch.parse(e[1]) for e in value if e[0] == k})) for k in ("sass", "ptx"))
            if sass or ptx:
                fatbins[Targets(sass, ptx, max((e[3] for e in value if e[0] == "ptx"), default=None))] += 1
        elif what == "name":
            body += b"\0" + NAMES[kind][value].encode() + b"\0"
            names.add(NAMES[kind][value])
        else:
            body += bytes(value) if what == "filler" else make.magic[:value] + b"\xff" * 24
    data = getattr(make, kind)(body)
    for chunk in range(1, len(data) + 1):
        library = read(data, chunk, seek)
        assert (dict(library.fatbins), set(library.needs)) == (fatbins, names), chunk


@settings(QUICK, max_examples=400)
@given(kind=st.sampled_from(["elf", "pe"]), data=st.data())
def test_a_mutated_file_is_read_or_found_damaged_whatever_the_chunk(make, kind, data):
    content = bytearray(getattr(make, kind)(make.fatbin("61 75", "75") + b"libcuda.so\0" + make.fatbin("90a")))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8) | st.just(make.magic))

    def outcome(*options):
        try:
            return read(bytes(content), *options)
        except Damaged as damage:
            return str(damage)

    assert outcome() == outcome(data.draw(st.integers(1, 200)), data.draw(st.booleans()))


@pytest.mark.parametrize("kind", ["elf", "pe"])
def test_a_file_cut_anywhere_is_damaged(make, kind):
    data = getattr(make, kind)(make.fatbin("61", "61"))
    for length in range(4, len(data)):
        with pytest.raises(Damaged):
            read(data[:length])


def test_a_fatbin_whose_entries_do_not_add_up_is_damaged(make):
    with pytest.raises(Damaged, match="at byte 64 breaks off at byte 148"):
        read(make.elf(make.container(make.entry("sass", "61"), b"\xff" * 64)))
    with pytest.raises(Damaged, match="runs past the end"):
        read(make.elf(make.magic + struct.pack("<Q", 2**63) + make.entry("sass", "61")))


def test_a_payload_is_not_searched(make):
    inner = make.fatbin("35") + b"libcudnn.so.7\0"
    library = read(make.elf(make.container(make.entry("sass", "80", inner))))
    assert (library.fatbins, library.needs) == (((Targets.parse("80"), 1),), ())


def test_other_libraries_are_not_taken_for_cuda(make):
    assert read(make.elf(b"libcurl.so.4\0libtorch_cuda.so\0libcudart.so.12\0")).needs == ("libcudart.so.12",)


def test_memory_does_not_grow_with_the_file(make):
    class Zeros(io.RawIOBase):
        start = make.elf(make.fatbin("80"))

        def read(self, size):
            data, self.start = self.start.ljust(size, b"\0"), b""
            return data

    tracemalloc.start()
    try:
        library = read_binary("x", Window(Zeros(), 2**27))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(library.fatbins) == 1
    assert peak < 2**23

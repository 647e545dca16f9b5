"""Download and unpack a lock's files in one pass, and do nothing else: `limit.py URLS FOLDER`.

No archive is written, no hash is checked and no environment is made. The decompressors are those of the plugin.
"""

from __future__ import annotations

import io
import struct
import sys
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED

import requests
from backports import zstd
from isal.igzip_lib import IgzipDecompressor

THREADS = 4
SESSION = requests.Session()
BLOCK = 256 * 1024
#: A zip entry's header: its signature, flags, method, packed size, and the lengths of its name and its extra field.
HEADER = struct.Struct("<4s2xHH8xI4xHH")
SIZES_FOLLOW_THE_DATA = 0x8


class Download:
    """A response's body, to which bytes that were read too early can be given back."""

    def __init__(self, response: requests.Response) -> None:
        self._raw = response.raw
        self.unread = memoryview(b"")

    def block(self, most: int = BLOCK) -> memoryview:
        data = self.unread or memoryview(self._raw.read(BLOCK))
        if not data:
            raise EOFError("the archive ends early")
        self.unread = data[most:]
        return data[:most]

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += self.block(size - len(data))
        return data


class Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks

    def read(self, _size: int = -1) -> bytes:
        return next(filter(None, self._blocks), b"")


def decompressed(download: Download, decompressor: object, size: int) -> Iterator[bytes]:
    """Yield an entry's content. Its packed `size` is 0 if the header does not state it."""
    packed = stored(download, size) if size else iter(download.block, None)
    while not decompressor.eof:
        yield decompressor.decompress(next(packed) if decompressor.needs_input else b"", BLOCK)
    if not size:
        download.unread = memoryview(decompressor.unused_data + download.unread)


def stored(download: Download, size: int) -> Iterator[bytes]:
    while size:
        block = download.block(size)
        size -= len(block)
        yield block


def unpack_zip(download: Download, folder: Path) -> None:
    """Unpack a wheel or a .conda from the headers of its entries. Each entry becomes a numbered file or folder."""
    for number in count():
        signature, flags, method, size, name_length, extra_length = HEADER.unpack(download.read(HEADER.size))
        if signature != b"PK\3\4":
            return
        name, extra = download.read(name_length), download.read(extra_length)
        is_zip64 = extra.startswith(b"\1\0")
        if is_zip64:
            size = int.from_bytes(extra[12:20], "little")
        if method == ZIP_DEFLATED:
            blocks = decompressed(download, IgzipDecompressor(), size)
        elif name.endswith(b".tar.zst"):
            blocks = decompressed(download, zstd.ZstdDecompressor(), size)
            unpack_tar(Blocks(blocks), "r|", folder / f"{number}.tar")
        else:
            blocks = stored(download, size)
        with (folder / str(number)).open("wb", 0) as file:
            file.writelines(blocks)
        if flags & SIZES_FOLLOW_THE_DATA:
            download.read(24 if is_zip64 else 16)


def unpack_tar(stream: object, mode: str, folder: Path) -> None:
    with tarfile.open(fileobj=stream, mode=mode, copybufsize=BLOCK) as tar:
        tar.extractall(folder, filter="fully_trusted")


def fetch(url: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    with SESSION.get(url, stream=True, timeout=60) as response:
        response.raise_for_status()
        if url.endswith((".whl", ".conda")):
            unpack_zip(Download(response), folder)
        else:
            unpack_tar(response.raw, "r|*", folder)


def main(urls: Path, folder: Path) -> None:
    addresses = urls.read_text().split()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fetch, addresses, (folder / str(number) for number in range(len(addresses)))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Download and unpack a lock's files, and do nothing else. No installer can take less: `limit.py URLS FOLDER`."""

from __future__ import annotations

import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from conda_package_streaming.extract import extract
from isal import isal_zlib

THREADS = 4


def fetch(url: str, folder: Path) -> None:
    archive = folder / url.rpartition("/")[2]
    with requests.get(url, stream=True, timeout=60) as response, archive.open("wb") as file:
        response.raise_for_status()
        shutil.copyfileobj(response.raw, file, 1 << 20)
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            wheel.extractall(folder / archive.stem)
    elif archive.suffix in (".conda", ".bz2"):
        extract(archive, folder / archive.stem)
    archive.unlink()


def main(urls: Path, folder: Path) -> None:
    # The plugin inflates with ISA-L too.
    zipfile.zlib = isal_zlib
    zipfile.crc32 = isal_zlib.crc32
    shutil.COPY_BUFSIZE = 1 << 20
    folder.mkdir()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda url: fetch(url, folder), urls.read_text().split()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Small wheels and source distributions, and a loopback index that serves them as mirrors do."""

from __future__ import annotations

import base64
import hashlib
import html
import io
import json
import os
import re
import socketserver
import ssl
import tarfile
import threading
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

JSON_TYPE = "application/vnd.pypi.simple.v1+json"


def make_wheel(
    folder: Path,
    name: str,
    version: str,
    *,
    requires: Iterable[str] = (),
    requires_python: str | None = None,
    tag: str = "py3-none-any",
    files: Mapping[str, str | bytes] | None = None,
    uploaded: datetime | None = None,
) -> Path:
    """Write a wheel that pip can install. Without `files` it holds one module named after the project."""
    module = _module_name(name)
    info = f"{module}-{version}.dist-info"
    interpreters, abi, platforms = tag.split("-")
    tags = "".join(f"Tag: {i}-{abi}-{p}\n" for i in interpreters.split(".") for p in platforms.split("."))
    members = _as_bytes(
        {
            **({f"{module}.py": f"__version__ = {version!r}\n"} if files is None else files),
            f"{info}/METADATA": _metadata(name, version, requires, requires_python),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\n{tags}",
        }
    )
    record = "".join(f"{path},sha256={_record_hash(data)},{len(data)}\n" for path, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{module}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if data.startswith((b"#!", b"\x7fELF")) else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return _dated(wheel, uploaded)


def make_sdist(
    folder: Path,
    name: str,
    version: str,
    *,
    requires_python: str | None = None,
    files: Mapping[str, str | bytes] | None = None,
    uploaded: datetime | None = None,
) -> Path:
    """Write a source distribution of one module, which setuptools can build. `files` adds or replaces members."""
    module = _module_name(name)
    members = {
        f"{module}.py": f"__version__ = {version!r}\n",
        "setup.py": f"import setuptools\nsetuptools.setup(name={name!r}, version={version!r}, py_modules=[{module!r}])",
        "PKG-INFO": _metadata(name, version, (), requires_python),
        **(files or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    sdist = folder / f"{name}-{version}.tar.gz"
    with tarfile.open(sdist, "w:gz") as archive:
        for path, data in _as_bytes(members).items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(data)
            member.mtime = 1_600_000_000  # A wheel built from it cannot hold dates before 1980.
            archive.addfile(member, io.BytesIO(data))
    return _dated(sdist, uploaded)


def isolated_environ(environ: Mapping[str, str]) -> dict[str, str]:
    """Return `environ` without this machine's pip configuration, proxies, certificate bundles and netrc."""
    excluded = re.compile(r"PIP_.*|.*_PROXY|(REQUESTS|CURL)_CA_BUNDLE", re.IGNORECASE)
    kept = {name: value for name, value in environ.items() if not excluded.fullmatch(name)}
    # With no proxy variable at all, Python on Windows would take the proxy from the registry.
    return {**kept, "PIP_CONFIG_FILE": os.devnull, "NETRC": os.devnull, "NO_PROXY": "127.0.0.1"}


@dataclass
class Quirks:
    """How an index departs from the ideal one. A test may change them while it runs."""

    html_only: bool = False
    no_metadata: bool = False
    #: Advertise metadata files and answer 404 for them, as mirrors that copy only the listings do.
    lost_metadata: bool = False
    no_upload_times: bool = False
    no_hashes: bool = False
    md5_only: bool = False
    no_sizes: bool = False
    no_requires_python: bool = False
    ignores_ranges: bool = False
    #: Redirect every request to another path of this server.
    redirects: bool = False
    #: Redirect requests for files to the server with this origin.
    files_at: str | None = None
    credentials: tuple[str, str] | None = None
    #: Hang up halfway through this many answers for files.
    cuts: int = 0
    #: Change one byte in this many answers for files.
    corrupts: int = 0
    #: Answer everything with this status.
    status: int | None = None
    #: Answer the next requests with these statuses, one each.
    hiccups: list[int] = field(default_factory=list)
    #: The Retry-After header of those answers.
    retry_after: str | None = None
    #: The status for a project or file that it lacks.
    lacking: int = 404
    #: The status for a request without the right credentials.
    unauthorized: int = 401
    #: The names of the files to mark as yanked.
    yanked: Collection[str] = ()
    #: Stop halfway through every answer for a path with this ending, until the server closes.
    stalls: str | None = None
    #: A PEM file with a certificate and its key, to serve HTTPS.
    tls: Path | None = None


@dataclass(frozen=True)
class Request:
    #: The path as it was sent. It is a whole address if the client used this server as its proxy.
    path: str
    #: The header names are in lower case.
    headers: Mapping[str, str]
    status: int


@dataclass
class Index:
    folder: Path
    quirks: Quirks
    origin: str = ""
    requests: list[Request] = field(default_factory=list)
    closing: threading.Event = field(default_factory=threading.Event)

    @property
    def url(self) -> str:
        return f"{self.origin}/simple"

    @property
    def links_url(self) -> str:
        """Return the address of one page that links to every file, for find-links."""
        return f"{self.origin}/links/all.html"

    @property
    def downloads(self) -> list[str]:
        """Return the names of the files that were sent whole."""
        whole = (unquote(r.path) for r in self.requests if r.status == 200 and "/files/" in r.path)
        return [path.rpartition("/")[2] for path in whole if not path.endswith(".metadata")]


@contextmanager
def serve(folder: Path, **quirks: object) -> Iterator[Index]:
    """Serve the files in `folder` as a simple index, with the fields of `Quirks` as options.

    A file's upload time is its modification time. The server also answers as an HTTP proxy would, from its own files.
    """
    index = Index(folder, Quirks(**quirks))
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.index = index
        if index.quirks.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(index.quirks.tls)
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        index.origin = f"{'https' if index.quirks.tls else 'http'}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            index.closing.set()
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64
    index: Index

    def handle_error(self, request, client_address) -> None:
        """Stay silent, since tests make clients hang up or refuse our certificate on purpose."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def log_message(self, *args) -> None:
        """Print nothing. Requests are recorded in `Index.requests`."""

    def do_GET(self) -> None:
        quirks = self.server.index.quirks
        path = urlsplit(self.path).path
        if quirks.status:
            self._send(quirks.status)
        elif quirks.hiccups:
            headers = {"Retry-After": quirks.retry_after} if quirks.retry_after else {}
            self._send(quirks.hiccups.pop(0), headers=headers)
        elif not self._is_authorized():
            self._send(quirks.unauthorized, headers={"WWW-Authenticate": "Basic"})
        elif quirks.redirects and not path.startswith("/moved/"):
            self._send(302, headers={"Location": f"/moved{path}"})
        else:
            self._route(unquote(path).removeprefix("/moved"))

    def _is_authorized(self) -> bool:
        credentials = self.server.index.quirks.credentials
        if not credentials:
            return True
        expected = base64.b64encode(":".join(credentials).encode()).decode()
        return self.headers["Authorization"] == f"Basic {expected}"

    def _route(self, path: str) -> None:
        index = self.server.index
        section, _, name = path.strip("/").partition("/")
        files = {file.name: file for file in sorted(index.folder.glob("*-*")) if file.is_file()}
        if section == "links":
            self._send_listing(files.values(), "../files/", as_json=False)
        elif section == "simple":
            self._answer_for_project(name, files)
        elif section == "files":
            self._answer_for_file(name, files)
        else:
            self._send(index.quirks.lacking)

    def _answer_for_project(self, name: str, files: Mapping[str, Path]) -> None:
        quirks = self.server.index.quirks
        project_files = [file for file in files.values() if _project_of(file) == name]
        if project_files:
            as_json = JSON_TYPE in self.headers.get("Accept", "") and not quirks.html_only
            self._send_listing(project_files, "../../files/", as_json)
        else:
            self._send(quirks.lacking)

    def _answer_for_file(self, name: str, files: Mapping[str, Path]) -> None:
        """Send a file, or its metadata if `name` is the file's name followed by `.metadata`."""
        quirks = self.server.index.quirks
        described = files.get(name.removesuffix(".metadata"))
        if quirks.files_at:
            self._send(302, headers={"Location": f"{quirks.files_at}/files/{quote(name)}"})
        elif name in files:
            self._send_file(files[name].read_bytes())
        elif described and not (quirks.no_metadata or quirks.lost_metadata):
            self._send(200, _metadata_in(described))
        else:
            self._send(quirks.lacking)

    def _send_listing(self, files: Iterable[Path], base: str, as_json: bool) -> None:
        entries = [_entry(file, base, self.server.index.quirks) for file in files]
        if as_json:
            body = json.dumps({"meta": {"api-version": "1.1"}, "files": entries}).encode()
        else:
            body = f"<!DOCTYPE html><html><body>{''.join(map(_anchor, entries))}</body></html>".encode()
        headers = {"Content-Type": JSON_TYPE if as_json else "text/html", "ETag": f'"{_sha256(body)}"'}
        if self.headers["If-None-Match"] == headers["ETag"]:
            self._send(304)
        else:
            self._send(200, body, headers)

    def _send_file(self, body: bytes) -> None:
        quirks = self.server.index.quirks
        status = 200
        headers = {"ETag": f'"{_sha256(body)}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if asked and not quirks.ignores_ranges and self.headers["If-Range"] in (None, headers["ETag"]):
            first = int(asked[1])
            last = min(int(asked[2] or len(body)), len(body) - 1)
            if first > last:
                return self._send(416, headers={"Content-Range": f"bytes */{len(body)}"})
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            status = 206
            body = body[first : last + 1]
        if quirks.corrupts > 0:
            quirks.corrupts -= 1
            middle = len(body) // 2
            body = body[:middle] + bytes([body[middle] ^ 0xFF]) + body[middle + 1 :]
        cut = quirks.cuts > 0
        if cut:
            quirks.cuts -= 1
        return self._send(status, body, headers, cut)

    def _send(
        self, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None, cut: bool = False
    ) -> None:
        index = self.server.index
        index.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, status))
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        stall = bool(index.quirks.stalls and self.path.endswith(index.quirks.stalls))
        self.wfile.write(body[: len(body) // 2] if cut or stall else body)
        if stall:
            index.closing.wait()


def _entry(file: Path, base: str, quirks: Quirks) -> dict:
    """Return a file's entry in a JSON listing (PEP 691)."""
    data = file.read_bytes()
    algorithm = "md5" if quirks.md5_only else "sha256"
    entry = {
        "filename": file.name,
        "url": base + quote(file.name),
        "hashes": {} if quirks.no_hashes else {algorithm: hashlib.new(algorithm, data).hexdigest()},
        "yanked": file.name in quirks.yanked,
    }
    metadata = _metadata_in(file)
    if file.suffix == ".whl" and not quirks.no_metadata:
        entry["core-metadata"] = True if quirks.no_hashes else {"sha256": _sha256(metadata)}
    python = re.search(r"^Requires-Python: (.*)", metadata.decode(), re.M)
    if python and not quirks.no_requires_python:
        entry["requires-python"] = python[1]
    if not quirks.no_sizes:
        entry["size"] = len(data)
    if not quirks.no_upload_times:
        entry["upload-time"] = f"{datetime.fromtimestamp(file.stat().st_mtime, timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"
    return entry


def _anchor(entry: dict) -> str:
    """Return a file's link in an HTML listing (PEP 503), which has no size or upload time."""
    attributes = {"href": entry["url"] + "".join(f"#{name}={value}" for name, value in entry["hashes"].items())}
    metadata = entry.get("core-metadata")
    if metadata:
        attributes["data-core-metadata"] = "true" if metadata is True else f"sha256={metadata['sha256']}"
    if "requires-python" in entry:
        attributes["data-requires-python"] = entry["requires-python"]
    if entry["yanked"]:
        attributes["data-yanked"] = ""
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {text}>{entry['filename']}</a>\n"


def _project_of(file: Path) -> str:
    return canonicalize_name(file.name.split("-")[0] if file.suffix == ".whl" else file.name.rpartition("-")[0])


def _metadata_in(file: Path) -> bytes:
    """Return an archive's metadata, or no bytes for a file that a test damaged on purpose."""
    try:
        if file.suffix == ".whl":
            with zipfile.ZipFile(file) as wheel:
                return wheel.read("-".join(file.name.split("-")[:2]) + ".dist-info/METADATA")
        with tarfile.open(file) as sdist:
            return sdist.extractfile(file.name.removesuffix(".tar.gz") + "/PKG-INFO").read()
    except (KeyError, zipfile.BadZipFile, tarfile.TarError):
        return b""


def _metadata(name: str, version: str, requires: Iterable[str], requires_python: str | None) -> str:
    requires = list(requires)
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    if requires_python:
        lines.append(f"Requires-Python: {requires_python}")
    lines += [f"Provides-Extra: {extra}" for extra in sorted({e for text in requires for e in _extras_named(text)})]
    lines += [f"Requires-Dist: {text}" for text in requires]
    return "\n".join(lines) + "\n"


def _extras_named(requirement: str) -> list[str]:
    try:
        return re.findall(r'extra == "([^"]+)"', str(Requirement(requirement).marker))
    except InvalidRequirement:
        return []


def _module_name(name: str) -> str:
    return canonicalize_name(name).replace("-", "_")


def _as_bytes(members: Mapping[str, str | bytes]) -> dict[str, bytes]:
    return {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}


def _record_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _dated(file: Path, uploaded: datetime | None) -> Path:
    if uploaded:
        os.utime(file, (uploaded.timestamp(), uploaded.timestamp()))
    return file

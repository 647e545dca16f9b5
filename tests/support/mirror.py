"""A conda channel on loopback, with the faults of real mirrors."""

from __future__ import annotations

import base64
import re
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from .shards import INDEX, shards_of


@dataclass
class Mirror:
    """Serves `folder` under any path that ends in a subdir and a file, and answers as an HTTP proxy would too."""

    folder: Path
    #: Serve shards too, as conda-forge does. Most mirrors have only repodata.json.
    sharded: bool = True
    #: An HTTP status to answer every request for a shard with, or bytes to send in place of the shard.
    bad_shards: int | bytes | None = None
    credentials: str | None = None
    token: str | None = None
    #: How many package downloads are cut off halfway.
    cuts: int = 0
    #: How many package downloads have a byte changed.
    corrupts: int = 0
    tls: Path | None = None
    origin: str = ""
    #: The path and the Range header of each request.
    requests: list[tuple[str, str | None]] = field(default_factory=list)

    def authorizes(self, path: str, authorization: str | None) -> bool:
        if self.token and f"/t/{self.token}/" not in path:
            return False
        if self.credentials:
            return authorization == "Basic " + base64.b64encode(self.credentials.encode()).decode()
        return True

    def content(self, file: Path) -> bytes | int:
        """Return the bytes to send for a file, or the HTTP status of an error."""
        if self.sharded and file.name.endswith(".msgpack.zst"):
            if self.bad_shards and file.name != INDEX:
                return self.bad_shards
            return shards_of(file.with_name("repodata.json")).get(file.name, 404)
        return file.read_bytes() if file.is_file() else 404

    def damaged(self, package: bytes) -> bytes:
        """Apply the next cut or corruption to a package, if one is left."""
        if self.cuts > 0:
            self.cuts -= 1
            return package[: len(package) // 2]
        if self.corrupts > 0:
            self.corrupts -= 1
            return package[:-1] + bytes([package[-1] ^ 1])
        return package


@contextmanager
def serve_channel(folder: Path, **faults):
    mirror = Mirror(folder, **faults)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def do_GET(self):
            mirror.requests.append((self.path, self.headers["Range"]))
            if not mirror.authorizes(self.path, self.headers["Authorization"]):
                return self.send_error(401)
            file = folder.joinpath(*urlsplit(self.path).path.split("/")[-2:])
            data = mirror.content(file)
            if isinstance(data, int):
                return self.send_error(data)
            start = int(re.findall(r"\d+", self.headers["Range"] or "0")[0])
            self.send_response(206 if start else 200)
            self.send_header("Accept-Ranges", "bytes")
            self.send_header("Content-Length", str(len(data) - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
            self.end_headers()
            data = data[start:]
            if file.suffix == ".bz2":
                data = mirror.damaged(data)
            return self.wfile.write(data)

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # conda asks for many shards at once.

    with Server(("127.0.0.1", 0), Handler) as server:
        if mirror.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(mirror.tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        mirror.origin = f"{'https' if mirror.tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mirror
        finally:
            server.shutdown()

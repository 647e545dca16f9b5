"""Read pip's configuration, so that wheels come from where `pip install` would take them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from ..errors import Cause, Refusal
from .constraints import read_constraints

#: Each option with the older spellings that pip still accepts.
_OPTIONS = {
    "index-url": ("pypi-url",),
    "extra-index-url": (),
    "no-index": (),
    "find-links": (),
    "constraint": (),
    "cert": (),
    "client-cert": (),
    "proxy": (),
    "trusted-host": (),
    "timeout": ("default-timeout",),
    "retries": (),
}


@dataclass(frozen=True)
class IndexSettings:
    # Addresses keep their credentials here, so they stay out of the repr.
    index_url: str = field(repr=False)
    extra_index_urls: tuple[str, ...] = field(default=(), repr=False)
    no_index: bool = False
    find_links: tuple[str, ...] = field(default=(), repr=False)
    constraints: tuple[Requirement, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = field(default=None, repr=False)
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 15.0
    retries: int = 5
    #: An additional index for each of some projects. It is asked about that project alone.
    project_indexes: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    #: Among one version's files, a wheel with one of these addresses or sha256 digests is taken first.
    addresses: tuple[str, ...] = field(default=(), repr=False)
    hashes: frozenset[str] = frozenset()


def pip_settings(index_url: str | None = None) -> IndexSettings:
    """Return pip's effective settings. `index_url`, if given, replaces the configured main index."""
    options = _pip_options()

    def words(name: str) -> list[str]:
        return options.get(name, "").split()

    proxy = options.get("proxy")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    return IndexSettings(
        index_url=_address(index_url or options["index-url"], "-i" if index_url else "pip's index-url"),
        extra_index_urls=tuple(
            _address(url, "pip's extra-index-url", must_exist=False) for url in words("extra-index-url")
        ),
        no_index=_boolean(options.get("no-index", "no"), "no-index"),
        find_links=tuple(_address(url, "pip's find-links", must_exist=False) for url in words("find-links")),
        constraints=tuple(item for location in words("constraint") for item in read_constraints(location)),
        cert=_path(options.get("cert")),
        client_cert=_path(options.get("client-cert")),
        proxy=proxy,
        trusted_hosts=tuple(host.lower() for host in words("trusted-host")),
        timeout=_number(options, "timeout", IndexSettings.timeout, least=0.001),
        retries=int(_number(options, "retries", IndexSettings.retries, least=0)),
    )


def _pip_options() -> dict[str, str]:
    """Return the options as `pip install` would see them. This is the only use of pip's private API."""
    # pip's command parser gives the same answer, and takes four times as long to import.
    from pip._internal.configuration import Configuration
    from pip._internal.exceptions import ConfigurationError
    from pip._internal.models.index import PyPI

    configuration = Configuration(isolated=False)
    try:
        configuration.load()
    except ConfigurationError as error:
        # The parser's message goes on to quote the line, which may hold a password.
        problem = " ".join(line for line in str(error).splitlines() if not line.startswith(("\t", "'", '"')))
        raise Refusal(Cause.BAD_INPUT, f"pip's configuration cannot be read. {problem}") from None
    options = {"index-url": PyPI.simple_url}
    for section in ("global", "install", ":env:"):
        for name, aliases in _OPTIONS.items():
            for spelling in (*aliases, name):
                with suppress(ConfigurationError):
                    value = configuration.get_value(f"{section}.{spelling}").strip()
                    if value:
                        options[name] = value
    return options


def _address(text: str, origin: str, must_exist: bool = True) -> str:
    """Return an http, https or file address for an address or a path. `origin` names the setting in a refusal."""
    if "://" not in text and not text.startswith("file:"):
        with suppress(OSError, RuntimeError, ValueError):
            path = Path(text).expanduser()
            if path.exists() or not (must_exist or "@" in text):
                return path.absolute().as_uri()
    else:
        with suppress(ValueError):
            parts = urlsplit(text)
            # Reading `port` raises ValueError if it is not a number.
            if parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
                return text
    # In a malformed address, anything before an @ may be a password.
    shown = f"...@{text.rpartition('@')[2]}" if "@" in text else text
    raise Refusal(
        Cause.BAD_INPUT,
        f"{origin} must be a folder or an address such as https://example.org/simple, not {shown!r}.",
    )


def _path(text: str | None) -> str | None:
    if not text:
        return text
    try:
        return str(Path(text).expanduser())
    except RuntimeError:  # The user after the ~ is unknown.
        return text


def _boolean(text: str, name: str) -> bool:
    if text.lower() in ("1", "y", "yes", "t", "true", "on"):
        return True
    if text.lower() in ("0", "n", "no", "f", "false", "off"):
        return False
    raise Refusal(Cause.BAD_INPUT, f"pip's {name} setting must be yes or no, not {text!r}.")


def _number(options: dict[str, str], name: str, default: float, least: float) -> float:
    with suppress(ValueError):
        number = float(options.get(name, default))
        if least <= number < math.inf:
            return number
    raise Refusal(Cause.BAD_INPUT, f"pip's {name} setting must be a number from {least} up, not {options[name]!r}.")

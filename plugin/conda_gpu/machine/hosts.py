"""Splits the output of a command that ran on several hosts, using the host names that pdsh and its like add."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable

_NAME = r"\w[\w.@:,\[\]-]{0,200}"
_HEADING = re.compile(
    # dshbak and `clush -b`
    rf"^-{{8,}}\n({_NAME})(?: \(\d+\))?\n-{{8,}}$"
    # `head` and `tail` over several files
    r"|^==> (.{1,200}) <==$"
    # parallel-ssh
    rf"|^\[\d+\] [\d:]+ \[(?:SUCCESS|FAILURE)\] ({_NAME})"
    # Ansible
    rf"|^({_NAME}) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b",
    re.MULTILINE,
)
# pdsh, clush and `srun --label` start each line with the host. pdsh and clush put their own name before their errors.
_PREFIX = re.compile(r" *(?:(?:pdsh@[\w.-]+|clush): )?(\w[\w.@-]{0,200}):(?:\s|$)")
# These words look like a host's prefix, but begin an error message or a remark.
_NOT_A_HOST = re.compile(
    r"(?:ba|z|k|da|t?c)?sh|fish|sudo|srun|nvidia-smi|error|warning|note|gpu|card|name", re.IGNORECASE
)


def split_by_host(text: str, describes_a_machine: Callable[[str], bool]) -> dict[str, str]:
    """Return each host's part of the text. Text that belongs to no host is under the empty name.

    A split is used only if `describes_a_machine` accepts some host's part, since other text can look like host names.
    """

    def split_if_useful(split: Callable[[str], dict[str, str]], whole: str) -> dict[str, str]:
        parts = split(whole)
        found_a_host = any(host and describes_a_machine(part) for host, part in parts.items())
        return parts if found_a_host else {"": whole}

    hosts: dict[str, str] = {}
    for heading, section in split_if_useful(_by_heading, text).items():
        for prefix, part in split_if_useful(_by_prefix, section).items():
            host = ", ".join(filter(None, [heading, prefix]))
            hosts[host] = f"{hosts[host]}\n{part}" if host in hosts else part
    return hosts


def _by_heading(text: str) -> dict[str, str]:
    pieces = defaultdict(list)
    host = ""
    start = 0
    for heading in _HEADING.finditer(text):
        pieces[host].append(text[start : heading.start()])
        host = next(filter(None, heading.groups()))
        start = heading.end()
    pieces[host].append(text[start:])
    return {host: "\n".join(parts) for host, parts in pieces.items()}


def _by_prefix(text: str) -> dict[str, str]:
    """Group the lines by the host name that begins each. The hosts' lines may be interleaved."""
    lines = defaultdict(list)
    for line in text.split("\n"):
        prefix = _PREFIX.match(line)
        if prefix and not _NOT_A_HOST.fullmatch(prefix[1]):
            lines[prefix[1]].append(line[prefix.end() :])
        else:
            lines[""].append(line)
    return {host: "\n".join(parts) for host, parts in lines.items()}

"""Hold what a project's files ask for, whichever format they have."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.utils import canonicalize_name

from ...catalogue.variables import is_harmless
from ...errors import Cause, Refusal
from ...scrubbing import expand_pip_variables, scrubbed, without_credentials
from ..code import Code
from .optional import OptionalSets

#: The most bytes in one file.
SIZE_LIMIT = 1 << 20
MAX_ENTRIES = 2000
MAX_ENTRY_LENGTH = 1000

Kind = Literal["conda", "pip", "constraint", "source"]
#: pip's options, and three kinds of index that pip lacks. The primary indexes together replace the configured one.
#: A package comes from the first first-choice index that has it, and from a fallback index only if no other has it.
IndexOption = Literal[
    "--index-url",
    "--extra-index-url",
    "--find-links",
    "--trusted-host",
    "--no-index",
    "primary index",
    "first-choice index",
    "fallback index",
]
#: A marker that holds on none of the platforms that an environment can be planned for.
NOWHERE = "sys_platform == 'darwin'"


class Place(NamedTuple):
    """A line of a project file."""

    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def wrong(self, problem: str) -> Refusal:
        """Return the refusal of this line."""
        return Refusal(Cause.BAD_INPUT, f"{self}: {problem}")


@dataclass(frozen=True)
class Entry:
    """One package that a project file asks for or constrains."""

    #: A `source` is what only pip can install: a repository, a folder or an archive.
    kind: Kind
    #: The name is empty for a source that states none.
    name: str
    #: A conda spec, a requirement with no marker, or a source's address or absolute path. It may hold credentials.
    text: str = field(repr=False)
    place: Place
    #: A PEP 508 marker. Entries of every kind may have one.
    marker: str = ""
    #: The sha256 digests of the files that may be installed.
    hashes: tuple[str, ...] = ()
    #: The address of the wheel to take, which may hold credentials.
    address: str = field(default="", repr=False)
    editable: bool = False
    #: A source's extras, as in `[dev,test]`. A requirement has its extras in `text`.
    extras: str = ""
    #: The settings for its build backend, each as KEY=VALUE. With any, a release is built even if it has a wheel.
    settings: tuple[str, ...] = ()
    #: The entry is from a tool's export of a whole environment, so the project's author may never have chosen it.
    exported: bool = False
    #: The address of the conda package to take, which may hold credentials, and a hash after a `#`.
    archive: str = field(default="", repr=False)


class Index(NamedTuple):
    option: IndexOption
    #: The value is as written, except that a local path becomes an absolute file: address.
    value: str
    place: Place
    #: A flat index is one page or folder of files, like a --find-links location.
    flat: bool = False

    @property
    def address(self) -> str:
        """Return the value with its environment variables expanded."""
        return expand_pip_variables(self.value)

    def __str__(self) -> str:
        option = self.option if self.option.startswith("--") else f"the {self.option}"
        return scrubbed(f"{option} {self.value}".strip())


class Tie(NamedTuple):
    """Packages that may come from one index only."""

    #: A package's name, in which `*` stands for any text.
    pattern: str
    #: A source with an empty value stands for the index that pip is configured with.
    source: Index
    marker: str = ""
    #: The index is that of the framework's own vendor.
    vendor: bool = False


@dataclass
class Project:
    name: str | None = None
    entries: list[Entry] = field(default_factory=list)
    channels: list[str] = field(default_factory=list, repr=False)
    indexes: list[Index] = field(default_factory=list, repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    #: Warnings about what was read and is not acted on.
    notes: list[str] = field(default_factory=list)
    ties: list[Tie] = field(default_factory=list, repr=False)
    #: An override replaces every other requirement for its package.
    overrides: list[Entry] = field(default_factory=list)
    #: The packages that must not be built from source. `*` stands for all.
    wheels_only: set[str] = field(default_factory=set)
    #: A refusal for each setting that changes what is installed and cannot be followed.
    unsupported: list[Refusal] = field(default_factory=list)
    extras: OptionalSets = field(default_factory=lambda: OptionalSets("--extra"))
    groups: OptionalSets = field(default_factory=lambda: OptionalSets("--group"))
    #: What the code in the project's folders uses. None where only files were named.
    code: Code | None = field(default=None, repr=False)
    #: For each folder, a sentence on which of its files were read.
    choices: list[str] = field(default_factory=list)

    def add_wheels_only(self, values: Iterable[str]) -> None:
        """Add names as pip's --only-binary takes them."""
        names = [name.strip() for value in values for name in value.split(",")]
        for name in names:
            if name == ":none:":
                self.wheels_only.clear()
            else:
                self.wheels_only.add("*" if name == ":all:" else canonicalize_name(name))

    def add(self, entry: Entry) -> None:
        if len(self.entries) >= MAX_ENTRIES or len(entry.text) > MAX_ENTRY_LENGTH:
            raise entry.place.wrong(f"the limit is {MAX_ENTRIES:,} entries of {MAX_ENTRY_LENGTH:,} characters each.")
        self.entries.append(entry)

    def drop_channels(self) -> None:
        """Remove the project's channels, including those written as `channel::name` in a spec."""
        self.channels.clear()
        self.entries = [
            replace(entry, text=entry.text.rpartition("::")[2]) if entry.kind == "conda" else entry
            for entry in self.entries
        ]

    def digest(self) -> str:
        """Return a hash of what the files ask for. Location, encoding, comments, order and credentials do not count."""

        def portable(text: str, place: Place) -> str:
            folder = place.file.absolute().parent
            if Path(text).is_absolute() and Path(text).drive == folder.drive:
                return Path(os.path.relpath(text, folder)).as_posix()
            return without_credentials(text).replace(Path(os.path.normpath(folder)).as_uri(), ".")

        entries = []
        for entry in self.entries:
            text = " -C ".join([portable(entry.text, entry.place), *entry.settings])
            address = portable(entry.address or entry.archive, entry.place)
            entries.append((entry.kind, text, entry.marker, entry.hashes, address, entry.editable, entry.extras))
        indexes = [(index.option, portable(index.value, index.place)) for index in self.indexes]
        variables = {name: value if is_harmless(name, value) else "" for name, value in self.variables.items()}
        content = [sorted(set(entries)), list(map(without_credentials, self.channels)), indexes, variables]
        rules = [
            sorted((tie.pattern, portable(tie.source.value, tie.source.place), tie.marker) for tie in self.ties),
            sorted((entry.text, entry.marker) for entry in self.overrides),
            sorted(self.wheels_only),
        ]
        if any(rules):
            content.append(rules)
        if self.code:
            content.append(self.code.fingerprint())
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

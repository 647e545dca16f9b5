"""Keep track of the extras and dependency groups that the command line asks for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from ...errors import Cause, Refusal


@dataclass
class OptionalSets:
    """The extras of a project's files, or their dependency groups."""

    #: The option that asks for one, such as `--extra`.
    option: str
    wanted: tuple[str, ...] = ()
    defined: list[str] = field(default_factory=list)

    def choose(self, names: Iterable[str]) -> list[str]:
        """Take note of the sets that a file defines, and return those that are wanted."""
        names = list(dict.fromkeys(names))
        self.defined += names
        wanted = set(map(canonicalize_name, self.wanted))
        return [name for name in names if canonicalize_name(name) in wanted]

    def check(self) -> None:
        """Refuse a wanted name that no file defines."""
        defined = set(map(canonicalize_name, self.defined))
        for name in self.wanted:
            if canonicalize_name(name) not in defined:
                others = f"They define {', '.join(dict.fromkeys(self.defined))}." if defined else "They define none."
                message = f"The project's files have nothing for {self.option} {name[:80]}. {others}"
                raise Refusal(Cause.BAD_INPUT, message)

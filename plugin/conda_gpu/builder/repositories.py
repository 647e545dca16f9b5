"""Fetch git repositories. Each commit is checked out once, with its submodules."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from conda.base.context import context

from .. import leases
from ..conda_api import settings
from ..errors import Alternative, Cause, Refusal
from ..model import Source
from ..scrubbing import expand_scrubbed_variables, without_credentials
from ..storage import hashed_filename
from ..wheels.source_folders import REPOSITORIES
from .scratch import scratch_folder

_TIME_LIMIT = 3600
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Repository:
    #: The address has no credentials.
    url: str
    #: A branch, a tag or a commit.
    revision: str
    #: The address with its credentials.
    written: str

    @classmethod
    def of(cls, source: Source) -> Repository:
        parts = urlsplit(expand_scrubbed_variables(source.written or source.location).removeprefix("git+"))
        path, _, revision = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "HEAD")
        if not re.fullmatch(r"\w[\w./+-]*", revision):
            raise Refusal(Cause.BAD_INPUT, f"{source.location} does not name a branch, a tag or a commit after its @.")
        written = urlunsplit((parts.scheme, parts.netloc, path, parts.query, ""))
        return cls(without_credentials(written), revision, written)

    def checkout(self, commit: str | None = None) -> tuple[Path, str]:
        """Return the cached checkout of `commit`, or else of the revision as it now stands, and its commit."""
        commit = commit or self._advertised_commit()
        if commit and self._folder(commit).is_dir():
            return self._folder(commit), commit
        with scratch_folder() as scratch:
            draft = Path(scratch, "new")
            self._git("clone", "--quiet", "--no-checkout", "--filter=blob:none", "--", self.url, str(draft))
            if self.revision.startswith("refs/"):  # A clone leaves out the likes of pull requests.
                self._git("fetch", "--quiet", "origin", self.revision, folder=draft)
            self._git("checkout", "--quiet", commit or self.revision, "--", folder=draft)
            self._git("submodule", "update", "--quiet", "--init", "--recursive", folder=draft)
            commit = self._git("rev-parse", "HEAD", folder=draft).strip()
            with suppress(OSError):  # Another command may have been quicker.
                draft.rename(self._folder(commit))
        return self._folder(commit), commit

    def _folder(self, commit: str) -> Path:
        """Return the place of a commit's checkout, and keep it from being pruned."""
        folder = settings.cache_dir() / REPOSITORIES / hashed_filename(f"{self.url} {commit}")
        leases.take(settings.cache_dir(), [folder.name])
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            os.utime(folder)  # This is the time of its last use.
        return folder

    def _advertised_commit(self) -> str | None:
        """Ask the server which commit the revision is. Return None for a shortened commit."""
        if _COMMIT.fullmatch(self.revision):
            return self.revision
        lines = self._git("ls-remote", "--", self.url, self.revision, f"{self.revision}^{{}}").splitlines()
        commits = {name: commit for commit, name in map(str.split, lines)}
        names = [f"refs/heads/{self.revision}", f"refs/tags/{self.revision}^{{}}", f"refs/tags/{self.revision}"]
        return next((commits[name] for name in (*names, self.revision) if name in commits), None)

    def _git(self, *arguments: str, folder: Path | None = None) -> str:
        git = shutil.which("git")
        if not git:
            install = Alternative("Install it, for example with `conda install -n base git`.")
            raise Refusal(Cause.DOWNLOAD_FAILED, f"{self.url} is a repository, and there is no git.", [install])
        if context.offline and not self.url.startswith("file:"):
            raise Refusal(Cause.DOWNLOAD_FAILED, f"Cannot fetch {self.url}.", [Alternative("Drop --offline.")])
        try:
            done = subprocess.run(
                [git, *arguments],
                cwd=folder,
                env=self._variables(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            raise Refusal(Cause.DOWNLOAD_FAILED, f"Fetching {self.url} took more than an hour.") from None
        if done.returncode:
            said = "\n".join(done.stderr.decode(errors="replace").strip().splitlines()[-5:])
            raise Refusal(Cause.DOWNLOAD_FAILED, f"git could not fetch {self.revision} of {self.url}.\n{said}")
        return done.stdout.decode(errors="replace")

    def _variables(self) -> dict[str, str]:
        """Hand git the credentials in variables, which other users cannot see and the checkout does not keep."""
        # Inside a git hook, these would point every command at the user's own repository.
        variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
        if context.json:
            variables["GIT_TERMINAL_PROMPT"] = "0"
        if self.written != self.url:
            count = int(variables.get("GIT_CONFIG_COUNT") or 0)
            variables["GIT_CONFIG_COUNT"] = str(count + 1)
            variables[f"GIT_CONFIG_KEY_{count}"] = f"url.{self.written}.insteadOf"
            variables[f"GIT_CONFIG_VALUE_{count}"] = self.url
        return variables

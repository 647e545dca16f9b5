"""The folders of the cache that building from source uses."""

from __future__ import annotations

#: Each entry is one build. Its name starts with 32 digits of its source's sha256, by which it is leased.
BUILT = "built-v1"
#: Each entry is the checkout of one commit.
REPOSITORIES = "repositories-v1"
#: Temporary files. Whatever no running command has leased is a leftover.
SCRATCH = "building-v1"

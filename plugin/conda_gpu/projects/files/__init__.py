"""Read project files: environment.yml, requirements.txt, pyproject.toml, and the lists that conda and pip print."""

from .project import Entry, Index, Project, Tie
from .reading import read_project

__all__ = ["Entry", "Index", "Project", "Tie", "read_project"]

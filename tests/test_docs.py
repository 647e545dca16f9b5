"""The manual's links resolve, and its reference names every option."""

import re
from argparse import ArgumentParser
from pathlib import Path
from unittest import mock

import pytest

from conda_gpu import plugin
from conda_gpu.cli import options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    """Return a page's text without its code blocks."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub makes from a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    broken = []
    for link in relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in relative_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


@pytest.mark.parametrize("command", list(plugin.conda_subcommands()), ids=lambda command: command.name)
def test_the_reference_names_every_option(command):
    parser = ArgumentParser(add_help=False)
    # conda's own options differ between its versions, and conda documents them.
    with mock.patch.object(options, "helpers"):
        command.configure_parser(parser)
    names = {command.name}
    for action in parser._actions:
        names.update(action.option_strings)
    code_spans = re.findall(r"`([^`]+)`", prose(ROOT / "docs/reference.md"))
    assert names - set(" ".join(code_spans).split()) == set()

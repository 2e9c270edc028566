"""The manual's links lead somewhere."""

import re
from urllib.parse import urlsplit

import pytest

from tests.support.basics import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LINK = re.compile(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)')


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in LINK.findall(prose(page)):
        parts = urlsplit(link)
        target = page.parent / (parts.path or page.name)
        if not parts.scheme and (not target.exists() or (parts.fragment and parts.fragment not in anchors(target))):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_page_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## An estate's `jsonl`\n```sh\n# comment\n```\n"
        '[a](#an-estates-jsonl) [b](https://example.org/) [c](gone.md) [d](page.md#comment) <img src="gone.png">'
    )
    assert list(broken_links(page)) == ["gone.md", "page.md#comment", "gone.png"]

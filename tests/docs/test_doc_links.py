"""Links lead somewhere, and the README leads to every page."""

from urllib.parse import unquote, urlsplit

import pytest
from manual import PAGES, README, ROOT

ANCHORS = {page.path: page.anchors() for page in PAGES}


def targets(page):
    """For each link within the repository: the link, its file and its anchor."""
    for link in page.links:
        url = urlsplit(link)
        if not url.scheme:
            path = page.path.parent / unquote(url.path) if url.path else page.path
            yield link, path.resolve(), url.fragment


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_links_and_anchors_exist(page):
    broken = [
        link
        for link, path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in ANCHORS.get(path, ()))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for _, path, _ in targets(README)}
    assert [page for page in PAGES[1:] if page.path not in listed] == []


def test_every_picture_is_shown():
    shown = {path for page in PAGES for _, path, _ in targets(page)}
    assert set(ROOT.glob("docs/*.png")) - shown == set()

"""The pages of the manual, parsed.

A page's `python`, `sh` and `console` blocks run in order. In a `console` block, the lines after a
`$ ` command must be its output, where `...` matches any text. Every HOST:PORT becomes a free port
of loopback, and a command that ends in `&` is a server. A comment on the line before marks a block:

    <!-- needs: grpcurl -->     runs if these programs, separated by commas, are installed
    <!-- needs: GPU -->         runs with BINFLEET_TEST_DEVICE=cuda
    <!-- not run: REASON -->    only has its syntax checked
"""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE_LANGUAGES = {"python", "sh", "console"}
MARK = re.compile(r"<!-- (not run|needs): (\S.*) -->\s*")


@dataclass(frozen=True)
class Block:
    place: str
    language: str  # Empty for an indented block.
    text: str
    why_not_run: str
    needs: tuple[str, ...]


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.name = str(path.relative_to(ROOT))
        self._tokens = MarkdownIt("commonmark").enable("table").parse(self.text)
        self._inline = [child for token in self._tokens for child in token.children or ()]
        self.blocks = [
            self._block(token, before)
            for before, token in self._pairs()
            if token.type in ("fence", "code_block")
        ]
        self.examples = [block for block in self.blocks if block.language in EXAMPLE_LANGUAGES]
        self.code_spans = [token.content for token in self._inline if token.type == "code_inline"]
        self.links = [
            token.attrs.get("href") or token.attrs["src"]
            for token in self._inline
            if token.type in ("link_open", "image")
        ]

    def __repr__(self):
        return self.name

    def _pairs(self):
        return zip(self._tokens, self._tokens[1:], strict=False)

    def _block(self, token, before):
        found = MARK.fullmatch(before.content) if before.type == "html_block" else None
        mark = dict([found.groups()] if found else [])
        needs = tuple(mark["needs"].split(", ")) if "needs" in mark else ()
        place = f"{self.name}:{token.map[0] + 1}"
        return Block(place, token.info, token.content, mark.get("not run", ""), needs)

    def anchors(self):
        """As GitHub makes them of the headings."""
        anchors = set()
        for before, token in self._pairs():
            if before.type == "heading_open":
                title = "".join(child.content for child in token.children)
                anchor = stem = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
                repeats = 0
                while anchor in anchors:
                    repeats += 1
                    anchor = f"{stem}-{repeats}"
                anchors.add(anchor)
        return anchors


README = Page(ROOT / "README.md")
PAGES = [README, *map(Page, sorted(ROOT.glob("docs/*.md"))), Page(ROOT / "bench/README.md")]

"""The README and the pages under docs/, as their code blocks, code spans, links and headings."""

import re
from dataclasses import dataclass

import pytest
from markdown_it import MarkdownIt

from conftest import ROOT


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str  # An indented block is "sh".
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """Of a shell's block: each command, with the lines that it is shown to print."""
        lines = re.sub(r" *\\\n *", " ", self.text).splitlines()
        if not lines[0].startswith("$ "):
            return [(line, []) for line in lines]
        transcript = []
        for line in lines:
            if line.startswith("$ "):
                transcript.append((line[2:], []))
            else:
                transcript[-1][1].append(line)
        return transcript


class Page:
    def __init__(self, path):
        self.path = path
        self.blocks, self.spans, self.links, self.anchors = [], [], [], set()
        tokens = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.type in ("code_block", "fence"):
                language = token.info if token.type == "fence" else "sh"
                self.blocks.append(Block(path.name, token.map[0] + 1, language, token.content))
            for child in token.children or []:
                if child.type == "code_inline":
                    self.spans.append(child.content)
                if child.type in ("link_open", "image"):
                    self.links.append(child.attrGet("href") or child.attrGet("src"))
            if before and before.type == "heading_open":
                self.anchors.add(re.sub(r"[^\w -]", "", token.content.lower()).replace(" ", "-"))  # As GitHub does.


PAGES = {path.name: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(*languages):
    return [block for page in PAGES.values() for block in page.blocks if block.language in languages]


def find(page, words):
    """The page's one block that holds these words."""
    found = [block for block in PAGES[page].blocks if words in block.text]
    if len(found) != 1:
        pytest.fail(f"{len(found)} blocks of {page} hold {words!r}; name the example by words that only it has")
    return found[0]


class Examples:
    """Tells which blocks of some languages have a test."""

    def __init__(self, *languages):
        self.languages = languages
        self.tested = []

    def __call__(self, page, words):
        """Decorates a test, whose fixture `block` is then the page's block that holds these words."""
        self.tested.append((page, words))
        return pytest.mark.parametrize("block", [(page, words)], ids=[page], indirect=True)

    def untested(self):
        tested = {find(*example) for example in self.tested}
        return [str(block) for block in blocks(*self.languages) if block not in tested]

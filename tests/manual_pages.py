"""README.md and the manual, read as Markdown: their blocks, commands, code spans and links."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]

BY_PACS, BY_EXPORT = "# With reports and the PACS", "# With an export and a sheet"
"""The front page's two ways. A block that opens with one of these lines is for that way alone."""


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@dataclass(frozen=True)
class Block:
    """A fenced block. One that opens with ```csv title="labels.csv" is that file."""

    language: str
    title: str | None
    text: str

    @property
    def way(self):
        return next((way for way in (BY_PACS, BY_EXPORT) if self.text.startswith(way)), None)

    @property
    def commands(self):
        """Each with its comment, which may say that it `exits 1` or runs `until Ctrl-C`."""
        lines = self.text.replace("\\\n", "").splitlines() if self.language == "sh" else []
        return [line for line in map(str.strip, lines) if line and not line.startswith("#")]


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @cached_property
    def text(self):
        return self.path.read_text("utf-8")

    @cached_property
    def blocks(self):
        fences = (token for token in self._tokens if token.type == "fence")
        return [
            Block(*re.fullmatch(r'(\w*)(?: title="(.+)")?', fence.info).groups(), fence.content)
            for fence in fences
        ]

    @property
    def commands(self):
        return [command for block in self.blocks for command in block.commands]

    @property
    def spans(self):
        return [token.content for token in self._inline if token.type == "code_inline"]

    @property
    def links(self):
        """The relative ones, pictures included."""
        targets = (token.attrs.get("href") or token.attrs.get("src") for token in self._inline)
        return [target for target in targets if target and not re.match(r"\w+:", target)]

    @property
    def anchors(self):
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        headings = (words.content for token, words in pairs if token.type == "heading_open")
        return set(map(anchor_of, headings))

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    @property
    def _inline(self):
        return [child for token in self._tokens for child in token.children or ()]


README, FRONT = Page(ROOT / "README.md"), Page(ROOT / "docs" / "README.md")
MANUAL = [Page(path) for path in sorted(ROOT.glob("docs/*.md"))]
PAGES = [README, *MANUAL]

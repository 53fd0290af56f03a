"""The manual's pages and their fenced blocks. CONTRIBUTING.md says what the marks mean."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("CONTRIBUTING.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    mark: str
    """What follows the language: nothing, `not-run`, `output` or `file=NAME`."""
    text: str


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(page.read_text("utf-8"))]


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))

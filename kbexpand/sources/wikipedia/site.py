"""One wiki's rules for titles, and what a link's target points at."""

import html
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import regex

ARTICLE = 0
FILE = 6
TEMPLATE = 10
CATEGORY = 14

# These English names work on every wiki, and an export lists only the local ones.
_CANONICAL = {
    "media": -2, "special": -1, "talk": 1, "user": 2, "user talk": 3, "project": 4, "wp": 4, "file": FILE,
    "image": FILE, "mediawiki": 8, "template": TEMPLATE, "help": 12, "category": CATEGORY,
}  # fmt: skip
_SISTER_PROJECT = regex.compile(
    r"(?i)[bcdmnqsvw]|wikt|voy|mw|doi|commons|meta|species|wiktionary|wikipedia"
    r"|wiki(?:books|data|media|news|quote|source|species|versity|voyage)"
)
_LANGUAGES = frozenset(Path(__file__).with_name("languages.txt").read_text("utf-8").split())
"""The prefixes that lead to a Wikipedia in another language. `re` in `[[re:publica]]` is none."""
_MEDIA = regex.compile(r"(?i)\.(?:jpe?g|png|gif|svg|tiff?|webp|og[agv]|webm)$")
_SPACES = regex.compile(r"[\s_]+")
_DIRECTION_MARKS = regex.compile(r"[\u200e\u200f\u202a-\u202e]")

LinkKind = Literal["article", "label", "hidden"]
"""A link to an article; one that only shows its label; or an image, category or language: not shown."""


@dataclass(frozen=True)
class Site:
    """A wiki, as the head of its export describes it."""

    name: str = ""
    """Such as 'enwiki'. Old exports have none."""
    host: str = ""
    capitalises: bool = True
    namespaces: dict[str, int] = field(default_factory=dict)
    """By local name, in lower case."""

    def title(self, target: str) -> str:
        """Return the title that a link's target means, without its section."""
        text = _DIRECTION_MARKS.sub("", html.unescape(unquote(target))).partition("#")[0]
        text = _SPACES.sub(" ", text).strip(" ").removeprefix(":").lstrip()
        first = text[:1].upper()
        # Georgian has capitals, but does not begin words with them.
        keeps_case = not self.capitalises or len(first) != 1 or first != text[:1].title()
        return text if keeps_case else first + text[1:]

    def namespace(self, title: str) -> int:
        """Return the number of a title's namespace."""
        prefix, colon, _ = title.partition(":")
        name = prefix.strip().lower() if colon else ""
        return self.namespaces.get(name, _CANONICAL.get(name, ARTICLE))

    def link_kind(self, target: str) -> LinkKind:
        """Return how a link to this target is shown."""
        if target[:1].isalnum() and ":" not in target:
            return "article"
        title = self.title(target)
        target = target.strip()
        escaped = target.startswith(":")
        prefix, colon, rest = target.removeprefix(":").partition(":")
        if not title:
            return "label"
        if not colon:
            return "article"
        namespace = self.namespace(title)
        if _SISTER_PROJECT.fullmatch(prefix) and not rest.startswith(" "):
            return "label"
        another_language = prefix.lower() in _LANGUAGES and not rest.startswith(" ")
        if namespace in (FILE, CATEGORY) or _MEDIA.search(title) or another_language:
            return "label" if escaped else "hidden"
        return "article" if namespace == ARTICLE else "label"

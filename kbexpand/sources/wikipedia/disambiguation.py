"""Telling disambiguation pages from articles. An export does not mark them."""

from collections.abc import Set

import regex

from kbexpand.sources.wikipedia.export import WikiPage
from kbexpand.sources.wikipedia.markup import Marked

_MAGIC_WORD = "__DISAMBIG__"
# The word in the larger Wikipedias' languages. It names their templates, and qualifies their titles.
_WORDS = {
    "disambiguation", "begriffsklärung", "homonymie", "desambiguación", "desambiguação", "desambiguació",
    "disambigua", "doorverwijspagina", "ujednoznacznienie", "неоднозначность", "значения", "значення",
    "неоднозначність", "曖昧さ回避", "消歧义", "消歧義", "동음이의", "förgrening", "olika betydelser",
    "flertydig", "täsmennyssivu", "rozcestník", "egyértelműsítő lap", "dezambiguizare", "anlam ayrımı",
    "αποσαφήνιση", "توضيح", "ابهام‌زدایی", "פירושונים", "định hướng", "disambiguasi", "แก้ความกำกวม",
    "बहुविकल्पी शब्द", "peker",
}  # fmt: skip
_TEMPLATES = _WORDS | {
    "disambig", "disamb", "dab", "hndis", "geodis", "numberdis", "mathdab", "roaddis", "schooldis",
    "disambiguation cleanup", "aimai", "人名の曖昧さ回避", "地名の曖昧さ回避", "dp", "egyért",
    "многозначность",
}  # fmt: skip
_QUALIFIER = regex.compile(r"[(（]([^()（）]+)[)）]$")
_ENGLISH_FAMILY = regex.compile(r"(?!italic|about|other|for|redirect|needs|ambiguous).+ disambiguation")


def _name(template: str) -> str:
    return template.rpartition(":")[2].replace("_", " ").strip().lower()


class TemplateFinder:
    """Learns a wiki's own disambiguation templates from the template pages of its export."""

    def __init__(self) -> None:
        self._marking = set(_TEMPLATES)
        self._redirects: dict[str, str] = {}

    def add(self, template: WikiPage) -> None:
        """Take note of a template's page."""
        if template.redirect:
            self._redirects[_name(template.title)] = _name(template.redirect)
        elif _MAGIC_WORD in template.wikitext:
            self._marking.add(_name(template.title))

    def update(self, other: "TemplateFinder") -> None:
        """Add what another finder has learned."""
        self._marking |= other._marking
        self._redirects |= other._redirects

    def names(self) -> set[str]:
        """Return the names of the templates that mark a disambiguation page."""
        return self._marking | {name for name, target in self._redirects.items() if target in self._marking}


def is_disambiguation(title: str, page: Marked, templates: Set[str]) -> bool:
    """Return whether a page's title or one of its templates marks it as a disambiguation page."""
    qualifier = _QUALIFIER.search(title)
    if qualifier and qualifier[1].lower() in _WORDS:
        return True
    names = map(_name, page.templates)
    return _MAGIC_WORD in page.text or any(n in templates or _ENGLISH_FAMILY.fullmatch(n) for n in names)

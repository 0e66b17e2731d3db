"""Wikitext as text with marks, straight from mwparserfromhell's tokens.

Building its tree would take five times as long as tokenising, and most of it is citations, infoboxes and
tables, which never show as prose.
"""

import html.entities
import re
from collections.abc import Callable
from itertools import count
from typing import ClassVar

from mwparserfromhell.parser import CTokenizer, tokens

from kbexpand.sources.wikipedia.residue import literal, one_variant, restored, without_stray
from kbexpand.sources.wikipedia.site import Site

# Text is tidied with these marks in it, and offsets are counted last. XML cannot hold them.
OPEN = "\1"
TARGET = "\2"
CLOSE = "\3"
ITEM = "\4"
HEADING = "\5"
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_NOT_PROSE = {
    "ref", "references", "table", "gallery", "math", "chem", "ce", "timeline", "imagemap", "score", "graph",
    "syntaxhighlight", "source", "pre", "hiero", "mapframe", "maplink", "templatedata", "inputbox",
    "categorytree", "includeonly", "style", "script",
}  # fmt: skip
_INLINE_TEMPLATES = {
    "lang": "2", "nowrap": "1", "nobr": "1", "small": "1", "nihongo": "1", "abbr": "1", "ill": "1",
    "interlanguage link": "1", "仮リンク": "1", "読み仮名": "1", "読み仮名 ruby不使用": "1",
    "要出典範囲": "1", "citation needed span": "1",
}  # fmt: skip
"""The numbers of the arguments that each shows inside a sentence. Most templates show nothing."""
_QUANTITIES = ("convert", "cvt")
_RANGES = {"to": " to ", "and": " and ", "or": " or ", "by": " by ", "x": " × ", "×": " × ", "+/-": " ± "}
_RANGES |= dict.fromkeys("-–", "–") | {"to(-)": " to ", "and(-)": " and ", "±": " ± ", ",": ", "}
_CITATION = re.compile(r"<(?:(nowiki>(?s:.{0,2000}?)</nowiki>)|ref(?: [^<>]*[^<>/])?>[^<]*</ref>)")
"""A plain citation is not even tokenised."""
_ENDS = {
    tokens.TemplateOpen: [tokens.TemplateClose],
    tokens.ArgumentOpen: [tokens.ArgumentClose],
    tokens.WikilinkOpen: [tokens.WikilinkClose],
    tokens.HeadingStart: [tokens.HeadingEnd],
    tokens.CommentStart: [tokens.CommentEnd],
    tokens.TagOpenOpen: [tokens.TagCloseClose, tokens.TagCloseSelfclose],
}
_NESTING = dict.fromkeys(_ENDS, 1) | {end: -1 for ends in _ENDS.values() for end in ends}
_Kind = type[tokens.Token] | None


def _quantity(arguments: list[str]) -> str:
    """What `convert` is given, without what it converts to: 3|to|5|m|ft is '3 to 5 m'."""
    text = "".join(arguments[:1])
    rest = arguments[1:]
    while len(rest) > 2 and rest[0] in _RANGES:
        text = text + _RANGES[rest[0]] + rest[1]
        rest = rest[2:]
    while len(rest) > 2 and rest[1][:1].isdecimal() and rest[2][:1].isalpha():
        text = f"{text} {rest[0]} {rest[1]}"
        rest = rest[2:]
    return " ".join([text, *rest[:1]])


class Marked:
    """A link is OPEN, its label, TARGET, its number in `targets`, and CLOSE."""

    def __init__(self, wikitext: str, site: Site) -> None:
        wikitext = _CITATION.sub(lambda match: match[0] if match[1] else "<ref/>", one_variant(wikitext))
        self._tokens = iter(CTokenizer().tokenize(wikitext, 0, True))  # True leaves '' as text.
        self._site = site
        self.targets: list[str] = []
        self.templates: list[str] = []
        """The names of those outside citations, tables and hidden templates."""
        self.text = restored(without_stray(self._read()[0]))

    def _read(self) -> tuple[str, _Kind]:
        """The text up to the next separator or end of what is open, and which that is."""
        pieces = []
        for token in self._tokens:
            kind = type(token)
            if kind is tokens.Text:
                pieces.append(token["text"])
            elif reader := self._READERS.get(kind):
                pieces.append(reader(self, token))
            else:
                return "".join(pieces), kind
        return "".join(pieces), None

    def _skip(self, _: object = None) -> str:
        """Pass over the rest of what is open."""
        depth = 1
        for token in self._tokens:
            depth = depth + _NESTING.get(type(token), 0)
            if not depth:
                break
        return ""

    def _heading(self, _: tokens.Token) -> str:
        return f"\n\n{HEADING}{self._skip()}\n\n"

    def _entity(self, _: tokens.Token) -> str:
        name, end = self._read()
        base = 0
        while end is not tokens.HTMLEntityEnd:
            base = 16 if end is tokens.HTMLEntityHex else 10
            name, end = self._read()
        return literal(
            _CONTROLS.sub("", chr(int(name, base) if base else html.entities.name2codepoint[name]))
        )

    def _external_link(self, _: tokens.Token) -> str:
        return self._read()[0] if self._read()[1] is tokens.ExternalLinkSeparator else ""

    def _link(self, _: tokens.Token) -> str:
        target, end = self._read()
        labelled = end is tokens.WikilinkSeparator
        kind = self._site.link_kind(target)
        if kind == "hidden":
            return self._skip() if labelled else ""
        label = (labelled and self._read()[0]) or target.strip().removeprefix(":")
        if kind == "label" or OPEN in label + target:
            return label
        self.targets.append(self._site.title(restored(target)))
        label = " ".join(without_stray(label).replace(ITEM, "").replace(HEADING, "").split())
        return f"{OPEN}{label}{TARGET}{len(self.targets) - 1}{CLOSE}"

    def _template(self, _: tokens.Token) -> str:
        name, end = self._read()
        name = name.replace("_", " ").strip().lower()
        self.templates.append(name)
        shown = "1" if name.startswith("lang-") else _INLINE_TEMPLATES.get(name, "")
        if not shown and name not in _QUANTITIES and end is not tokens.TemplateClose:
            return self._skip()
        arguments = {}
        numbers = map(str, count(1))
        while end is not tokens.TemplateClose:
            text, end = self._read()
            if end is tokens.TemplateParamEquals:
                arguments[text.strip()], end = self._read()
            else:
                arguments[next(numbers)] = text
        if name in _QUANTITIES:
            return _quantity([text.strip() for key, text in arguments.items() if key.isdecimal()])
        return " ".join(arguments[key] for key in shown if key in arguments)

    def _tag(self, opening: tokens.Token) -> str:
        name, end = self._read()
        name = name.strip().lower()
        if name in _NOT_PROSE and end is not tokens.TagCloseSelfclose:
            return self._skip()
        while end not in (tokens.TagCloseOpen, tokens.TagCloseSelfclose):  # Its attributes.
            end = self._read()[1]
        contents = "" if end is tokens.TagCloseSelfclose else self._read()[0] + self._skip()
        if name in ("li", "dt", "dd"):
            return ITEM if opening.get("wiki_markup") else f"\n{ITEM}{contents}\n"
        return " " if name == "br" else literal(contents) if name == "nowiki" else contents

    _READERS: ClassVar[dict[_Kind, Callable[["Marked", tokens.Token], str]]] = {
        tokens.WikilinkOpen: _link,
        tokens.TemplateOpen: _template,
        tokens.TagOpenOpen: _tag,
        tokens.HTMLEntityStart: _entity,
        tokens.ExternalLinkOpen: _external_link,
        tokens.HeadingStart: _heading,
        tokens.CommentStart: _skip,
        tokens.ArgumentOpen: _skip,
    }

"""Marked text as prose, with the offsets of its links and its lead paragraph."""

import re
from dataclasses import dataclass

import regex

from kbexpand.sources.wikipedia.markup import HEADING, ITEM, Marked

_LINK = regex.compile(r"\x01([^\x02]*)\x02(\d+)\x03(\p{Ll}*)")  # [[pear]]s shows as one word.
_ENDS_IN_LETTER = regex.compile(r"[\p{Cased}\d]$")
_MAGIC_WORD = regex.compile(r"__\p{Lu}+__")
# Each begins with a set of characters, to which the search skips ahead.
_TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"'{2,}", ""),
        (r"[\t\xa0]", " "),
        (r"  +", " "),
        (r"([(（])[ ,;:、，；]+", r"\1"),  # Where templates were.
        (r"[ ,;:、，；](?<![ ,;:、，；].)[ ,;:、，；]*(?=[)）])", ""),
        (r" [(（][)）]", ""),
        (r"[(（][)）]", ""),
        (r" (?=[,.;](?:\s|$))", ""),
    )
]
_SENTENCE_END = regex.compile(r"[.!?。！？।]")
_DESCRIPTION_CHARACTERS = 1000


@dataclass(frozen=True)
class Prose:
    """An article's plain text, its links and its lead paragraph."""

    text: str
    links: list[tuple[int, int, str]]
    """Start, end, and the title linked to, which may be a redirect."""
    lead: str


def to_prose(page: Marked) -> Prose:
    """Return a page's prose."""
    marked = _MAGIC_WORD.sub("", page.text)
    for pattern, replacement in _TIDYING:
        marked = pattern.sub(replacement, marked)
    paragraphs: list[str] = []
    lines = []
    links = []
    offset = 0
    # A single line break inside a paragraph is a space.
    for block in regex.split(r"\n\s*\n|\n(?=\x04)|(?<=\x04[^\n]*)\n", marked):
        line, spans = _unmark(" ".join(block.replace(ITEM, "").replace(HEADING, "").split()))
        if HEADING in block and paragraphs:
            paragraphs.append(HEADING)
        if any(map(str.isalnum, line)):
            links += [(offset + start, offset + end, page.targets[n]) for start, end, n in spans]
            lines.append(line)
            offset += len(line) + 1
            if ITEM not in block:
                paragraphs.append(line)
    return Prose("\n".join(lines), links, _lead(paragraphs))


def _lead(paragraphs: list[str]) -> str:
    """The opening section's first paragraph that holds a sentence, cut at the end of one if it is long."""
    opening = paragraphs[: paragraphs.index(HEADING)] if HEADING in paragraphs else paragraphs
    lead = next(filter(_SENTENCE_END.search, opening), opening[0] if opening else "")
    if len(lead) <= _DESCRIPTION_CHARACTERS:
        return lead
    ends = [match.end() for match in _SENTENCE_END.finditer(lead, 0, _DESCRIPTION_CHARACTERS)]
    return lead[: ends[-1] if ends else _DESCRIPTION_CHARACTERS]


def _unmark(line: str) -> tuple[str, list[tuple[int, int, int]]]:
    text = ""
    spans = []
    done = 0
    for link in _LINK.finditer(line):
        text += line[done : link.start()]
        # A sentence in Chinese or Japanese can go on in Latin letters with no space.
        trail = link[3] if link[3] and _ENDS_IN_LETTER.search(link[1]) else ""
        surface = link[1] + trail
        if any(map(str.isalnum, surface)):
            start = len(text) + len(surface) - len(surface.lstrip())
            spans.append((start, len(text) + len(surface.rstrip()), int(link[2])))
        text = text + link[1] + link[3]
        done = link.end()
    return text + line[done:], spans

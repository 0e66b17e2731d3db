"""Wikitext as prose, with the offsets of its links and its lead paragraph."""

from dataclasses import dataclass

import regex
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from kbexpand.sources.wikipedia.markup import NOT_PROSE, shown_arguments
from kbexpand.sources.wikipedia.site import Site

# Text is tidied with these marks in it, and offsets are counted last. XML cannot hold them.
_OPEN, _TARGET, _CLOSE, _ITEM, _HEADING = "\1", "\2", "\3", "\4", "\5"
_CONTROLS = regex.compile(r"[\x00-\x08\x0b-\x1f\p{Cs}]")
_LINK = regex.compile(r"\x01([^\x02]*)\x02(\d+)\x03(\p{Ll}*)")  # [[pear]]s shows as one word.
_TIDYING = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"''+|__\p{Lu}+__", ""),
        (r"[ \t\xa0]+", " "),
        (r"(?<=[(（])[ ,;:、，；]+|(?<![ ,;:、，；])[ ,;:、，；]+(?=[)）])", ""),  # Where templates were.
        (r" ?[(（][)）]", ""),
        (r" (?=[,.;](?:\s|$))", ""),
    )
]
_SENTENCE_END = regex.compile(r"[.!?。！？।]")
_DESCRIPTION_CHARACTERS = 1000


@dataclass(frozen=True)
class Prose:
    text: str
    links: list[tuple[int, int, str]]
    """Start, end, and the title linked to, which may be a redirect."""
    lead: str


def to_prose(code: Wikicode, site: Site) -> Prose:
    renderer = _Renderer(site)
    marked = renderer.render(code)
    for pattern, replacement in _TIDYING:
        marked = pattern.sub(replacement, marked)
    paragraphs: list[str] = []
    lines, links, offset = [], [], 0
    # A single line break inside a paragraph is a space.
    for block in regex.split(r"\n\s*\n|\n(?=\x04)|(?<=\x04[^\n]*)\n", marked):
        line, spans = _unmark(" ".join(block.replace(_ITEM, "").replace(_HEADING, "").split()))
        if _HEADING in block and paragraphs:
            paragraphs.append(_HEADING)
        if any(map(str.isalnum, line)):
            links += [(offset + start, offset + end, renderer.targets[n]) for start, end, n in spans]
            lines.append(line)
            offset += len(line) + 1
            if _ITEM not in block:
                paragraphs.append(line)
    return Prose("\n".join(lines), links, _lead(paragraphs))


def _lead(paragraphs: list[str]) -> str:
    """The opening section's first paragraph that holds a sentence, cut at the end of one if it is long."""
    opening = paragraphs[: paragraphs.index(_HEADING)] if _HEADING in paragraphs else paragraphs
    lead = next(filter(_SENTENCE_END.search, opening), opening[0] if opening else "")
    if len(lead) <= _DESCRIPTION_CHARACTERS:
        return lead
    ends = [match.end() for match in _SENTENCE_END.finditer(lead, 0, _DESCRIPTION_CHARACTERS)]
    return lead[: ends[-1] if ends else _DESCRIPTION_CHARACTERS]


def _unmark(line: str) -> tuple[str, list[tuple[int, int, int]]]:
    text, spans, done = "", [], 0
    for link in _LINK.finditer(line):
        text += line[done : link.start()]
        # A sentence in Chinese or Japanese can go on in Latin letters with no space.
        trail = link[3] if regex.search(r"[\p{Cased}\d]$", link[1]) else ""
        if any(map(str.isalnum, surface := link[1] + trail)):
            start = len(text) + len(surface) - len(surface.lstrip())
            spans.append((start, len(text) + len(surface.rstrip()), int(link[2])))
        text, done = text + link[1] + link[3], link.end()
    return text + line[done:], spans


class _Renderer:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.targets: list[str] = []

    def render(self, code: Wikicode | None) -> str:
        return "".join(map(self._node, code.nodes)) if code else ""

    def _node(self, node: nodes.Node) -> str:
        match node:
            case nodes.Text():
                return node.value
            case nodes.HTMLEntity():
                return _CONTROLS.sub("", node.normalize())
            case nodes.Wikilink():
                return self._link(node)
            case nodes.ExternalLink():
                return self.render(node.title)
            case nodes.Heading():
                return f"\n\n{_HEADING}\n\n"
            case nodes.Tag():
                return self._tag(node)
            case nodes.Template():
                shown = shown_arguments(str(node.name))
                return " ".join(self.render(node.get(key).value) for key in shown if node.has(key))
        return ""

    def _link(self, link: nodes.Wikilink) -> str:
        target = self.render(link.title)
        if (kind := self._site.link_kind(target)) == "hidden":
            return ""
        label = self.render(link.text) or target.strip().removeprefix(":")
        if kind == "label" or _OPEN in label + target:
            return label
        self.targets.append(self._site.title(target))
        label = " ".join(label.replace(_ITEM, "").replace(_HEADING, "").split())
        return f"{_OPEN}{label}{_TARGET}{len(self.targets) - 1}{_CLOSE}"

    def _tag(self, tag: nodes.Tag) -> str:
        name = str(tag.tag).strip().lower()
        if name in ("li", "dt", "dd"):
            return _ITEM if tag.wiki_markup else f"\n{_ITEM}{self.render(tag.contents)}\n"
        if name in NOT_PROSE:
            return ""
        return " " if name == "br" else self.render(tag.contents)

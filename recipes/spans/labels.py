"""Each source's texts as `Labelled`. The sets label different things, so each is completed in its way."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import regex

from kbexpand.records.mention_types import OTHER as NO_PLACE
from kbexpand.sources.labelled import read_labelled
from kbexpand.training.spans.labelled import (
    ORGANISATION,
    OTHER,
    PERSON,
    PLACE,
    TERM,
    UNSURE,
    Label,
    Labelled,
    without_overlaps,
)
from kbexpand.training.spans.places import place_label
from recipes.records import records
from recipes.spans.wikipedia import Wikipedia

_KINDS = {
    "PER": PERSON,
    "ORG": ORGANISATION,
    "LOC": PLACE,
    "person": PERSON,
    "corporation": ORGANISATION,
    "location": PLACE,
}
_TYPES = {PLACE: ("LOC_NAME", "FAC_NAME", "LINE_NAME"), OTHER: ()}
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_DATE = regex.compile(rf"(?:[\d\s,–-]|{_MONTHS}|BC|AD)+")
_PROPER = regex.compile(r"(?:[\d–-]+ )?\p{Lu}\S*(?:.* [\p{Lu}\d]\S*)?")
_TAKES_A_STOP = regex.compile(r"(?<=\.\p{Lu}|\b(?:Inc|Corp|Co|Ltd|Jr|Sr))\.")
_GOES_ON = regex.compile(r"-|(?<=\b\p{Lu}\.?)\.? ?")
"""The tagger cuts a person's name in two at a hyphen, and after an initial."""
_HANDLE = regex.compile(r"(?:[@#] ?)?")
_TOKENISED = regex.compile(
    r" (?=[.,!?:;)%]|n't|['’] ?(?:s|m|re|ve|ll|d|t)\b)|(?<=[(@#$]) |(?<=\w ['’]) (?=(?:s|m|re|ve|ll|d|t)\b)"
)
_JAPANESE_TERM = regex.compile(r"(?<![\d\p{Han}])\p{Han}{2,6}(?!\p{Han})|[\p{Katakana}ー]{3,}")
_SURE = 0.6


def _label(start: int, end: int, kind: str) -> Label:
    return Label(start, end, kind, types=_TYPES.get(kind, (NO_PLACE,)))


def tagged_only(row: dict) -> Labelled:
    """Return the tagger's names. Those that it doubts, or that hold half of a quotation, are unsure."""
    text = row["text"]
    labels = []
    for name in row.get("names", ()):
        start = name["start"]
        if labels and name["type"] == "PER" and _GOES_ON.fullmatch(text, labels[-1].end, start):
            start = labels.pop().start
        surface = text[start : name["end"]]
        is_whole = surface.count('"') % 2 == 0 and surface.count("(") == surface.count(")")
        is_sure = is_whole and surface[0].isalnum() and name["sure"] >= _SURE
        kind = _KINDS.get(name["type"], OTHER) if is_sure else UNSURE
        labels.append(_label(start, name["end"] + bool(_TAKES_A_STOP.match(text, name["end"])), kind))
    return Labelled(text, without_overlaps(labels))


def paragraph(row: dict, wikipedia: Wikipedia, as_linked: bool) -> Labelled:
    """Return links, completed by the tagger. `as_linked` keeps those that are no name, or are several."""
    text = row["text"]
    tagged = tagged_only(row).labels
    links = []
    for mention in row["mentions"]:
        link = _label(mention["start"], mention["end"], OTHER)
        surface = text[link.start : link.end]
        inside = [name for name in tagged if name.overlaps(link)]
        is_cut = any(name.start < link.start or name.end > link.end for name in inside if name.is_name)
        if is_cut or _DATE.fullmatch(surface):
            continue
        entity = mention["entity"]
        is_known = wikipedia.counts.get(entity, {}).get(surface) or surface.lower() == entity.lower()
        is_term = not inside and surface.lower() in wikipedia.terms
        is_address = ", " in surface and len(inside) > 1
        if (as_linked and is_known) or (_PROPER.fullmatch(surface) and not is_term and not is_address):
            if len(inside) == 1 and inside[0].is_name:
                link = _label(link.start, link.end, inside[0].kind)
            elif is_term:
                link = link._replace(types=(NO_PLACE,))
            links.append(link._replace(about=wikipedia.about(entity)))
    return Labelled(text, without_overlaps([*links, *tagged]))


def post(row: dict, draw: Random) -> Labelled:
    """Return people's labels, and the tagger's of the kinds that they leave out. Most get spaces as typed."""
    given = [
        _label(_HANDLE.match(row["text"], m["start"], m["end"]).end(), m["end"], _KINDS.get(m["type"], OTHER))
        for m in row["mentions"]
    ]
    sure = {name["start"] for name in row.get("names", ()) if name["type"] == "MISC" and name["sure"] > 0.95}
    tagged = [x if x.start in sure else x._replace(kind=UNSURE) for x in tagged_only(row).labels]
    handles = [Label(*match.span(1), UNSURE) for match in regex.finditer(r"[@#] ?(\w+)", row["text"])]
    text = Labelled(row["text"], without_overlaps(x for x in [*given, *tagged, *handles] if x.start < x.end))
    if draw.random() < 0.75:
        return text.edited((*match.span(), "") for match in _TOKENISED.finditer(text.text))
    return text


def of_field(path: Path, kind: str) -> Iterator[Labelled]:
    """Yield the documents of a set that labels every mention of one kind of thing.

    A term is unsure if the catalogue lacks it. So is a name in lower case, which may be a description.
    """
    for row in records(path):
        labels = []
        for mention in row["mentions"]:
            surface = row["text"][mention["start"] : mention["end"]]
            is_sure = mention["entity"] if kind == TERM else not surface[0].islower()
            labels.append(
                Label(mention["start"], mention["end"], kind if is_sure else UNSURE, types=(NO_PLACE,))
            )
        yield Labelled(row["text"], without_overlaps(sorted(labels, key=lambda x: x.start - x.end)))


def japanese(archive: Path) -> Iterator[Labelled]:
    """Yield a set's training sentences. Whole runs of kanji or of katakana stand in for terms."""
    for _, document in read_labelled([archive], "train"):
        names = [place_label(mention, document.text) for mention in document.mentions]
        terms = [_label(*run.span(), TERM) for run in _JAPANESE_TERM.finditer(document.text)]
        yield Labelled(document.text, without_overlaps([*names, *terms]))

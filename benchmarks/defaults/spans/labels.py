"""Each source's texts as `Labelled`. The sets label different things, so each is completed in its own way."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

import regex

from defaults.spans.teacher import records
from defaults.spans.wikipedia import Wikipedia
from kbexpand.records.core import Document
from kbexpand.records.mention_types import labelled_types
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

JAPANESE = ("stockmark-ner", "gsd-ne")
_KINDS = {
    "PER": PERSON,
    "ORG": ORGANISATION,
    "LOC": PLACE,
    "person": PERSON,
    "corporation": ORGANISATION,
    "location": PLACE,
}
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_DATE = regex.compile(rf"(?:[\d\s,–-]|{_MONTHS}|BC|AD)+")
_PROPER = regex.compile(r"(?:[\d–-]+ )?\p{Lu}\S*(?:.* [\p{Lu}\d]\S*)?")
_TOKENISED = regex.compile(
    r" (?=[.,!?:;)%]|n't|['’] ?(?:s|m|re|ve|ll|d|t)\b)|(?<=[(@#$]) |(?<=\w ['’]) (?=(?:s|m|re|ve|ll|d|t)\b)"
)
_SURE = 0.6


def _tagged(row: dict) -> list[Label]:
    """The tagger's names. Those that it doubts, or that hold half of a quotation, are unsure."""
    labels = []
    for name in row["names"]:
        surface = row["text"][name["start"] : name["end"]]
        whole = (
            surface.count('"') % 2 == 0 and surface.count("(") == surface.count(")") and surface[0].isalnum()
        )
        kind = _KINDS.get(name["type"], OTHER) if whole and name["sure"] >= _SURE else UNSURE
        abbreviated = regex.search(r"(?:\.\p{Lu}|\b(?:Inc|Corp|Co|Ltd|Jr|Sr))$", surface) and row[
            "text"
        ].startswith(".", name["end"])
        start = name["start"]
        if labels and labels[-1].kind == kind == PERSON and row["text"][labels[-1].end : start] == "-":
            start = labels.pop().start  # The tagger cuts a double surname in two.
        labels.append(Label(start, name["end"] + bool(abbreviated), kind))
    return without_overlaps(labels)


def paragraph(row: dict, wikipedia: Wikipedia, as_linked: bool) -> Labelled:
    """Links, completed by the tagger. `as_linked` keeps those that are no proper name, or are several."""
    text, tagged, links = row["text"], _tagged(row), []
    for mention in row["mentions"]:
        link = Label(mention["start"], mention["end"], OTHER, about=wikipedia.about(mention["entity"]))
        surface, inside = text[link.start : link.end], [name for name in tagged if name.overlaps(link)]
        if _DATE.fullmatch(surface) or any(
            name.start < link.start or name.end > link.end for name in inside if name.is_name
        ):
            continue
        known = (
            wikipedia.counts.get(mention["entity"], {}).get(surface)
            or surface.lower() == mention["entity"].lower()
        )
        is_term = not inside and surface.lower() in wikipedia.terms
        is_address = ", " in surface and len(inside) > 1
        if (as_linked and known) or (_PROPER.fullmatch(surface) and not is_term and not is_address):
            links.append(
                link._replace(kind=inside[0].kind if len(inside) == 1 and inside[0].is_name else OTHER)
            )
    return Labelled(text, without_overlaps([*links, *tagged]))


def tagged_only(row: dict) -> Labelled:
    return Labelled(row["text"], _tagged(row))


def post(row: dict, draw: Random) -> Labelled:
    """People's labels, the tagger's for the kinds that they leave out, and mostly with spaces as typed."""
    own = [Label(m["start"], m["end"], _KINDS.get(m["type"], OTHER)) for m in row["mentions"]]
    own = [
        x._replace(start=x.start + len(regex.match(r"(?:[@#] ?)?", row["text"][x.start : x.end])[0]))
        for x in own
    ]
    sure = {name["start"] for name in row.get("names", ()) if name["type"] == "MISC" and name["sure"] > 0.95}
    tagged = [
        x if x.start in sure else x._replace(kind=UNSURE) for x in (_tagged(row) if "names" in row else ())
    ]
    handles = [Label(*match.span(1), UNSURE) for match in regex.finditer(r"[@#] ?(\w+)", row["text"])]
    text = Labelled(row["text"], without_overlaps(x for x in [*own, *tagged, *handles] if x.start < x.end))
    return (
        text.edited((*m.span(), "") for m in _TOKENISED.finditer(text.text)) if draw.random() < 0.75 else text
    )


def abstracts(data: Path, split: str) -> Iterator[Labelled]:
    """Diseases are terms here. Other symbols, such as those of genes, are unsure."""
    for row in records(data / f"catalogues/ncbi-disease/{split}.jsonl.zst"):
        diseases = [Label(m["start"], m["end"], TERM) for m in row["mentions"]]
        found = regex.finditer(r"\b\w*\p{Lu}\w*[\p{Lu}\d]\w*(?:-\d+)?|(?<=\p{Ll} )\p{Lu}\w+", row["text"])
        yield Labelled(row["text"], without_overlaps([*diseases, *(Label(*m.span(), UNSURE) for m in found)]))


def japanese_documents(data: Path, split: str = "train", sets: Iterable[str] = JAPANESE) -> list[Document]:
    return [d for _, d in read_labelled([data / f"japanese/{name}.tar.xz" for name in sets], split)]


def japanese(documents: Iterable[Document]) -> Iterator[Labelled]:
    """Whole runs of kanji or of katakana stand in for terms."""
    for document in documents:
        kinds = (PLACE if labelled_types(m)[0] != "OTHER" else OTHER for m in document.mentions)
        names = [Label(m.start, m.end, kind) for m, kind in zip(document.mentions, kinds, strict=True)]
        runs = regex.finditer(r"(?<![\d\p{Han}])\p{Han}{2,6}(?!\p{Han})|[\p{Katakana}ー]{3,}", document.text)
        yield Labelled(document.text, without_overlaps([*names, *(Label(*run.span(), TERM) for run in runs)]))


def with_terms(text: Labelled, wikipedia: Wikipedia) -> Labelled:
    """Also labelled wherever, outside its names, it has words that Wikipedia links as a term."""
    words, terms = list(regex.finditer(r"\w+", text.text)), []
    for at, word in enumerate(words):
        for last in words[at : at + 3]:
            if term := wikipedia.terms.get(text.text[word.start() : last.end()].lower()):
                terms.append(term._replace(start=word.start(), end=last.end()))
    return Labelled(text.text, text.labels + [x for x in terms if not any(map(x.overlaps, text.labels))])

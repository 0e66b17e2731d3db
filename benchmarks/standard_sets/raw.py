"""Linking raw text, on the sets in which every mention is labelled. A span or a link must be exact."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kbexpand import Document, Mention
from kbexpand.evaluation.answers import Answers
from kbexpand.linking.pipeline import link
from kbexpand.records.batches import in_batches
from kbexpand.records.options import LinkOptions
from recipes.knowledge_bases import Cache
from recipes.records import records

FAIR_SETS = ("news-fair", "wiki-fair")


def raw_text(cache: Cache, split: str) -> Iterator[tuple[str, dict[str, float]]]:
    titles = wikipedia_titles(cache.data)
    for name in FAIR_SETS:
        documents = cache.documents(f"raw-text/{name}/{split}.jsonl.zst")
        found = linked(cache, "wiki", documents)
        spans = Counter[str]()
        for document, mentions in zip(documents, found, strict=True):
            spans += _tally(document, {(m.start, m.end, None) for m in mentions}, lambda label: True, "none")
        yield name, {"span F1": _f1(spans), "link F1": fair_link_f1(documents, found, titles)}
    yield "ncbi-disease", _catalogue(cache, "ncbi-disease", split)


def wikipedia_titles(data: Path) -> set[str]:
    """Return the ids of all of Wikipedia's entities."""
    return {entity["id"] for entity in records(data / "wiki/entities.jsonl.zst")}


def fair_link_f1(documents: Sequence[Document], found: Sequence[list[Mention]], titles: set[str]) -> float:
    """Return the F1 of the links of names. A label counts if its entity is among the titles."""
    links = Counter[str]()
    for document, mentions in zip(documents, found, strict=True):
        names = (m for m in mentions if m.link and not _is_lower(document, m.start, m.end))
        made = {(m.start, m.end, m.link.id) for m in names}
        links += _tally(document, made, lambda label: label.get("title") in titles, "title")
    return _f1(links)


def linked(
    cache: Cache, kb: str, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[list[Mention]]:
    """The mentions that linking finds in each document's text."""
    engine = cache.open(kb)
    model = engine.installed.model(view := engine.store.snapshot())
    batches = in_batches(Document(text=document.text) for document in documents)
    return [document.mentions for batch in batches for document in link(model, view, batch, options)]


def _catalogue(cache: Cache, name: str, split: str) -> dict[str, float]:
    """A mention with a null link counts as not found."""
    documents, view = (
        cache.documents(f"catalogues/{name}/{split}.jsonl.zst"),
        cache.open(name).store.snapshot(),
    )
    answers, spans, links = Answers(view, documents), Counter[str](), Counter[str]()
    for document, found in zip(documents, linked(cache, name, documents), strict=True):
        right = {(m.start, m.end): {view.fact(a, "id") for a in answers.of(m)} for m in document.mentions}
        made = {(m.start, m.end): m.link.id for m in found if m.link}
        spans.update(hits=len(made.keys() & right.keys()), made=len(made), wanted=len(right))
        hits = sum(id_ in right.get(span, ()) for span, id_ in made.items())
        links.update(hits=hits, made=len(made), wanted=sum(map(bool, right.values())))
    return {"span F1": _f1(spans), "link F1": _f1(links)}


def _tally(document: Document, found: set[tuple], is_scored: Callable[[dict], bool], field: str) -> Counter:
    """`found` has each start, end and value of `field`. A label's listed part is as good as the whole.

    What touches an optional label, a common noun, or a name whose entity is not scored counts neither way.
    """
    tally, wanted, neutral = Counter[str](), [], list(document.model_extra.get("optional", ()))
    for label in (mention.model_dump() for mention in document.mentions):
        is_name = not _is_lower(document, label["start"], label["end"])
        if is_name and is_scored(label):
            wanted.append({(x["start"], x["end"], x.get(field)) for x in (label, *label.get("parts", ()))})
        elif not is_name or label["entity"] is not None:
            neutral.append(label)
    counted = {
        each for each in found if not any(x["start"] < each[1] and each[0] < x["end"] for x in neutral)
    }
    tally.update(made=len(counted), wanted=len(wanted))
    for matched in filter(None, (forms & counted for forms in wanted)):
        tally.update(hits=1, made=1 - len(matched))
    return tally


def _is_lower(document: Document, start: int, end: int) -> bool:
    return document.text[start:end].islower()


def _f1(tally: Counter) -> float:
    return 2 * tally["hits"] / (tally["made"] + tally["wanted"])

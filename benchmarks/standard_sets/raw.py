"""Linking raw text, on the sets in which every mention is labelled. A span or a link must be exact."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kbexpand import Document, Mention
from kbexpand.evaluation.answers import Answers
from kbexpand.linking.pipeline import link
from kbexpand.records.batches import in_batches
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import read_lines
from recipes.knowledge_bases import Cache


def raw_text(cache: Cache, split: str) -> Iterator[tuple[str, dict[str, float]]]:
    titles = {json.loads(line)["id"] for _, line in read_lines(cache.data / "wiki/entities.jsonl.zst")}
    for name in ("news-fair", "wiki-fair"):
        documents = cache.documents(f"raw-text/{name}/{split}.jsonl.zst")
        spans, links = Counter[str](), Counter[str]()
        for document, found in zip(documents, linked(cache, "wiki", documents), strict=True):
            spans += _tally(document, {(m.start, m.end, None) for m in found}, lambda label: True, "none")
            made = {
                (m.start, m.end, m.link.id)
                for m in found
                if m.link and not _is_lower(document, m.start, m.end)
            }
            links += _tally(document, made, lambda label: label.get("title") in titles, "title")
        yield name, {"span F1": _f1(spans), "link F1": _f1(links)}
    yield "ncbi-disease", _catalogue(cache, "ncbi-disease", split)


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

"""Precision, recall and F1 of place mentions, whose spans must be exact."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kbexpand.linking.pipeline import decide
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.mention_types import NAMES, NOMINALS, TYPES, field, labelled_types
from kbexpand.store.view import View

_GROUPS = {"any type": TYPES, "place names": tuple(kind for kind in NAMES if kind != "TRANS_NAME")}
"""A mention found as one of a group's types is right if it is labelled as any of them."""


def found_spans(model: Model, view: View, documents: Sequence[Document]) -> Iterator[dict[Span, str]]:
    """Each document's place mentions with their types, as `link` finds them."""
    for batch in in_batches(Document(text=document.text) for document in documents):
        for found in decide(model, view, batch):
            yield {(linked.mention.start, linked.mention.end): linked.type for linked in found if linked.type}


def span_figures(
    documents: Sequence[Document], found: Iterable[Mapping[Span, str]]
) -> dict[str, dict[str, float]]:
    """A label that allows types both in and out of a row need not be found there, but may be."""
    counts = Counter[tuple[str, str]]()
    for document, spans in zip(documents, found, strict=True):
        if (document.model_extra or {}).get("names_only"):
            spans = {span: kind for span, kind in spans.items() if kind not in NOMINALS}
        labels = {(m.start, m.end): labelled_types(m) for m in document.mentions or ()}
        by_rule = {(m.start, m.end) for m in document.mentions or () if field(m, "by_rule")}
        for span in {*labels, *spans} - by_rule:
            allowed = labels.get(span, [])
            kind = spans.get(span)
            for row, types in _GROUPS.items():
                labelled = set(allowed) & set(types)
                if labelled == set(allowed) or not labelled:
                    counts.update(_tally(row, bool(labelled), kind in types))
            if set(allowed) <= set(TYPES):
                label = kind if kind in allowed else next(iter(allowed), None)
                for row in filter(None, {label, kind}):
                    counts.update(_tally(row, label == row, kind == row))
    rows = (row for row in (*_GROUPS, *TYPES) if counts[row, "labelled"] or counts[row, "found"])
    return {row: _figures(*(counts[row, name] for name in ("labelled", "found", "right"))) for row in rows}


def _tally(row: str, labelled: bool, found: bool) -> dict[tuple[str, str], int]:
    return {(row, "labelled"): labelled, (row, "found"): found, (row, "right"): labelled and found}


def _figures(labelled: int, found: int, right: int) -> dict[str, float]:
    rates = {"precision": right / max(1, found), "recall": right / max(1, labelled)}
    return {"mentions": int(labelled), **rates, "f1": 2 * right / (labelled + found)}

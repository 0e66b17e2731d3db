"""Linking documents: the one path behind the command line, Python, HTTP, evaluation and training.

text -detect-> mentions -retrieve-> candidates -features-> table -score-> odds -decode-> links

Labels add to the log odds of spans and of candidates, before either is decided.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from kbexpand.linking.decode import Decision, Slot, Window, decode
from kbexpand.linking.detect import Detected, detect, is_borne_out
from kbexpand.linking.features.table import Table, features
from kbexpand.linking.filters import filtered, unless_left_out
from kbexpand.linking.labels.sightings import Sighting
from kbexpand.linking.labels.weighing import sightings, with_evidence
from kbexpand.linking.places.clusters import Linked, in_clusters
from kbexpand.linking.reading import Reading, read
from kbexpand.linking.reasons.stating import add_reasons
from kbexpand.linking.results import answer
from kbexpand.linking.retrieve.by_labels import retrievers
from kbexpand.linking.retrieve.candidates import retrieve
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.linking.score import in_documents
from kbexpand.linking.sentences import Sentences, read_sentences
from kbexpand.linking.taught_spans import with_taught_spans
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.base import Model
from kbexpand.model.spans.network import likeliest
from kbexpand.records.core import Document, Mention
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View


@dataclass(frozen=True, eq=False)
class Prepared:
    """A document that is ready to be decoded."""

    detected: Detected
    slots: list[Slot]
    windows: list[Window]


@single_threaded_blas()
def link(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[Document]:
    """Copies of the documents in which every mention has its `link`."""
    options = options or LinkOptions()
    readings = read_mentions(model, kept := filtered(view, options), documents)
    decided = decide_read(model, kept, readings, options)
    if kept is not view and not options.always_link:
        for own, others in zip(decided, decide_read(model, view, readings, options), strict=True):
            rivals = {id(each.mention): each for each in others}
            own[:] = [unless_left_out(each, rivals.get(id(each.mention), each), kept) for each in own]
    answered = [
        document.model_copy(update={"mentions": [answer(each, model, options) for each in linked]})
        for document, linked in zip(documents, decided, strict=True)
    ]
    if options.explain:
        add_reasons(model, view, answered, decided)
    return answered


@single_threaded_blas()
def decide(
    model: Model,
    view: View,
    documents: Sequence[Document],
    options: LinkOptions | None = None,
    trusted: bool = False,
) -> list[list[Linked]]:
    """Each document's mentions, given or found, with their candidates and probabilities.

    With `trusted`, mentions that are labelled with a `cluster` keep it, and their `type`.
    """
    readings = read_mentions(model, view, documents, trusted)
    return decide_read(model, view, readings, options or LinkOptions())


def decide_read(
    model: Model, view: View, readings: Sequence[Reading], options: LinkOptions
) -> list[list[Linked]]:
    """Return what `decide` does, of mentions that `read_mentions` has read."""
    prepared = prepare(model, readings, tabulate(model, view, readings, options))
    if view.labelled_parts:
        prepared = _with_evidence(model, view, readings, prepared)
    return conclude(model, prepared, options)


def _with_evidence(
    model: Model, view: View, readings: Sequence[Reading], prepared: Sequence[Prepared]
) -> list[Prepared]:
    slots = with_evidence(model, view, readings, [document.slots for document in prepared])
    return [
        Prepared(
            document.detected,
            [slots[slot] for slot in document.slots],
            [(passage, [slots[slot] for slot in of_window]) for passage, of_window in document.windows],
        )
        for document in prepared
    ]


@single_threaded_blas()
def sight(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[list[Sighting]]:
    """Return what the scorer makes of each document's given mentions, with no regard to labels."""
    readings = read_mentions(model, view, documents)
    prepared = prepare(model, readings, tabulate(model, view, readings, options or LinkOptions()))
    seen = iter(sightings(model, readings, [document.slots for document in prepared]))
    return [list(islice(seen, len(document.slots))) for document in prepared]


def prepare_documents(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions, trusted: bool = False
) -> list[Prepared]:
    """Every stage but the last."""
    readings = read_mentions(model, view, documents, trusted)
    return prepare(model, readings, tabulate(model, view, readings, options))


def tabulate(model: Model, view: View, readings: Sequence[Reading], options: LinkOptions) -> list[Table]:
    method = model.config.method
    retrieved = retrieve(make_queries(model, view, readings), view, method, options, retrievers(view, method))
    return features(model, view, readings, retrieved, options)


def read_mentions(
    model: Model, view: View, documents: Sequence[Document], trusted: bool = False
) -> list[Reading]:
    sentences = read_sentences(model, documents)
    detected = detect(model, view, documents, sentences, trusted)
    if view.labelled_parts:
        for number in (number for number, document in enumerate(documents) if document.mentions is None):
            detected[number] = _with_taught_spans(model, view, detected[number], sentences[number])
    return read(model, detected, sentences)


def _with_taught_spans(model: Model, view: View, detected: Detected, sentences: Sentences) -> Detected:
    found = dict(zip(detected.spans, detected.probabilities, strict=True))
    shares = with_taught_spans(model, view, detected.text, sentences, found)
    picked = likeliest(np.array(list(shares), int).reshape(-1, 2), np.array(list(shares.values())), 0.25)
    spans = sorted({(start, end) for start, end, _ in picked} | {s for s in shares if shares[s] == 1})
    before = {span: number for number, span in enumerate(detected.spans)}
    moved: dict[int | None, int] = {before[span]: n for n, span in enumerate(spans) if span in before}
    return replace(
        detected,
        mentions=[Mention(start=start, end=end) for start, end in spans],
        probabilities=[shares[span] for span in spans],
        types=[detected.types[before[span]] if span in before else None for span in spans],
        antecedents=[moved.get(detected.antecedents[before[s]]) if s in before else None for s in spans],
    )


def prepare(model: Model, readings: Sequence[Reading], tables: Sequence[Table]) -> list[Prepared]:
    slots = {}
    for table in in_documents(model.scorer, readings, tables) if model.config.method.scorer else tables:
        reading = readings[(query := table.candidates.query).document]
        for number, values in zip(query.mentions, table.values, strict=True):
            own = reading.slots.mentions[number]
            slots[query.document, number] = Slot(
                reading.detected.mentions[number], table.candidates, values, own
            )
    return [
        Prepared(
            reading.detected,
            [slots[document, number] for number in range(len(reading.detected.mentions))],
            [(w.passage, [slots[document, number] for number in w.mentions]) for w in reading.windows],
        )
        for document, reading in enumerate(readings)
    ]


def conclude(model: Model, documents: Sequence[Prepared], options: LinkOptions) -> list[list[Linked]]:
    """The last stage."""
    concluded = []
    for document, decisions in zip(documents, _decode(model, documents, options), strict=True):
        pairs = zip(in_clusters(document.detected, decisions), document.detected.probabilities, strict=True)
        concluded.append([each for each, odds in pairs if _stays(each, odds)])
    return concluded


def _decode(model: Model, documents: Sequence[Prepared], options: LinkOptions) -> list[list[Decision]]:
    windows = [window for document in documents for window in document.windows]
    decided = decode(model, windows, options)
    return [[decided[slot] for slot in document.slots] for document in documents]


def _stays(linked: Linked, probability: float) -> bool:
    winner = linked.decision.winner
    return is_borne_out(probability, 0 if winner is None else linked.decision.probabilities[winner])

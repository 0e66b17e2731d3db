"""Linking documents: the one path behind the command line, Python, HTTP, evaluation and training.

text -detect-> mentions -retrieve-> candidates -features-> table -score-> odds -decode-> links

Labels add to the log odds of spans and of candidates, before either is decided.
"""

from collections.abc import Sequence
from itertools import islice

from kbexpand.linking.decode import Slot, decode
from kbexpand.linking.detect import found_mentions, given_mentions
from kbexpand.linking.features.table import Table, features
from kbexpand.linking.filters import filtered, unless_left_out
from kbexpand.linking.labels.sightings import Sighting
from kbexpand.linking.labels.weighing import sightings, with_evidence
from kbexpand.linking.mentions.choosing import mentions_among
from kbexpand.linking.mentions.finding import find_spans
from kbexpand.linking.mentions.taught import taught
from kbexpand.linking.places.clusters import Linked, in_clusters
from kbexpand.linking.prepared import Prepared, with_doubts, with_odds, with_slots, without_ignored
from kbexpand.linking.reading import Reading, read
from kbexpand.linking.reasons.stating import add_reasons
from kbexpand.linking.results import answer
from kbexpand.linking.retrieve.by_labels import retrievers
from kbexpand.linking.retrieve.candidates import retrieve
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.linking.score import in_documents
from kbexpand.linking.sentences import read_sentences
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.base import Model
from kbexpand.records.core import Document
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View


@single_threaded_blas()
def link(
    model: Model, view: View, documents: Sequence[Document], options: LinkOptions | None = None
) -> list[Document]:
    """Copies of the documents in which every mention has its `link`."""
    options = options or LinkOptions()
    kept = filtered(view, options)
    readings = read_mentions(model, kept, documents, every_name=options.every_name)
    decided = decide_read(model, kept, readings, options)
    if kept is not view and not options.always_link:
        for in_filter, others in zip(decided, decide_read(model, view, readings, options), strict=True):
            rivals = {id(each.mention): each for each in others}
            in_filter[:] = [
                unless_left_out(each, rivals.get(id(each.mention), each), kept) for each in in_filter
            ]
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
    prepared = with_odds(model, prepare(model, readings, tabulate(model, view, readings, options)))
    if view.labelled_parts:
        slots = [document.slots for document in prepared]
        prepared = with_slots(prepared, with_evidence(model, view, readings, slots))
    return conclude(model, prepared, options)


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
    """Return each query's candidates with their features."""
    method = model.config.method
    retrieved = retrieve(make_queries(model, view, readings), view, method, options, retrievers(view, method))
    return features(model, view, readings, retrieved, options)


def read_mentions(
    model: Model, view: View, documents: Sequence[Document], trusted: bool = False, every_name: bool = False
) -> list[Reading]:
    """Return each document's mentions, given or found, with what the transformers make of them."""
    sentences = read_sentences(model, documents)
    raw = [number for number, document in enumerate(documents) if document.mentions is None]
    texts = [documents[number].text for number in raw]
    found = find_spans(
        model, view, texts, [sentences[n] for n in raw], every_name or bool(view.labelled_parts)
    )
    detected = {}
    for number, spans in zip(raw, found, strict=True):
        text = documents[number].text
        if view.labelled_parts:
            spans = taught(model, view, text, sentences[number], spans)
        detected[number] = found_mentions(model, view, text, spans, every_name)
    ordered = [
        detected.get(n) or given_mentions(model, document, trusted) for n, document in enumerate(documents)
    ]
    return read(model, ordered, sentences)


def prepare(model: Model, readings: Sequence[Reading], tables: Sequence[Table]) -> list[Prepared]:
    """Return the documents with a slot for each mention, which holds its candidates and their features."""
    slots = {}
    for table in in_documents(model.scorer, readings, tables) if model.config.method.scorer else tables:
        query = table.candidates.query
        reading = readings[query.document]
        for number, values in zip(query.mentions, table.values, strict=True):
            embedding = reading.slots.mentions[number]
            slots[query.document, number] = Slot(
                reading.detected.mentions[number], table.candidates, values, embedding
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
    """Decide every link, and return each document's mentions without the spans that turned out to be none."""
    documents = with_doubts(model, without_ignored(documents, options.ignore))
    decided = decode(model, [window for document in documents for window in document.windows], options)
    concluded = []
    for document in documents:
        decisions = dict(enumerate(decided[slot] for slot in document.slots))
        if document.detected.found:
            decisions = mentions_among(model, document.detected, list(decisions.values()), options)
        concluded.append(in_clusters(document.detected.only(list(decisions)), list(decisions.values())))
    return concluded

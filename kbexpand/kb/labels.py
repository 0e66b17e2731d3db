"""Teaching and forgetting labels.

Each label is a row of its own. The row of the entity that it leads to lists it too.
Every write that could part the two goes through `with_labels_in_place`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kbexpand.kb.describing import with_survivors
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.label_ids import use_stored_ids
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.reviewing import sighted
from kbexpand.kb.writer import write
from kbexpand.linking.labels.nulls import newcomers
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.records.core import Document, Mention, parse
from kbexpand.records.errors import InputError
from kbexpand.records.labels import LABEL_PREFIX, Label, check_entity_id
from kbexpand.records.mention_types import field, listed_ids
from kbexpand.store.rows import ONLINE, Row, Vectors
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.upkeep import with_neighbours


@dataclass
class Taught:
    """What one call of `teach` stored."""

    version: int
    ids: list[str]
    """Of each labelled mention's label."""
    written: int
    """How many of those labels were new, or had another answer."""
    waiting: list[str]
    """The labels' entities that the knowledge base lacks."""


class _Place(NamedTuple):
    """Where a label's mention is among the documents."""

    document: int
    mention: int


def teach(store: Store, installed: InstalledModel, documents: Sequence[Document]) -> Taught:
    """Store every labelled mention in one commit.

    Of two labels of one span and sentence the later stays, but a language model's never replaces a person's.
    """
    documents = [document.model_copy(deep=True) for document in documents]
    use_stored_ids(store.snapshot(), documents)
    labels = {
        _Place(number, mention): label
        for number, document in enumerate(documents)
        for mention, label in _labels_of(document).items()
    }
    if not labels:
        raise InputError(
            'documents: no mention has a label. Give one its `entity`: an id, or null for "none of ours".'
        )
    named = {label.entity for label in labels.values() if label.entity}
    for entity_id in named:
        check_entity_id(entity_id)
    encoded: dict[str, dict[str, Row]] = {}
    written: list[Pending] = []

    def change(snapshot: Snapshot) -> Change:
        known = encoded.setdefault(snapshot.model_id, {})  # This outlives a lost race.
        rows = _rows(snapshot, installed, documents, _news(snapshot, labels), known)
        written.append(dict(rows))
        made = to_change(snapshot, installed, with_labels_in_place(snapshot, written[-1]), known)
        known.update((row.id, row) for row in made.rows)
        return made

    version = write(store, change, source=ONLINE)
    waiting = sorted(named - store.last.resolve(named).keys())
    return Taught(version, [label.id for label in labels.values()], len(written[-1]), waiting)


def _news(snapshot: Snapshot, labels: Mapping[_Place, Label]) -> dict[_Place, Label]:
    """Return the labels that are to be written, as they are to be stored but for their opinions."""
    current = dict(zip(labels, with_survivors(snapshot, list(labels.values())), strict=True))
    by_people_last = sorted(current, key=lambda place: current[place].by_model is None)
    places = {LABEL_PREFIX + current[place].id: place for place in by_people_last}
    held = {id_: row.label for id_, row in snapshot.get(places).items() if not row.damaged}
    news = {}
    for id_, place in places.items():
        label = current[place]
        before = held.get(id_)
        label.namesakes = [] if label.entity else snapshot.namesake_ids(label.surface)
        label.sampled |= bool(before and before.sampled)
        if before is None or _differs(snapshot, before, label):
            news[place] = label
    return news


def _differs(snapshot: Snapshot, held: Label, label: Label) -> bool:
    """Tell whether a label says anything new. A null one does if it now rules out another entity."""
    if label.by_model and not held.by_model:
        return False
    if held.opinion and held.opinion.model != snapshot.model_id:
        return True
    answer = {"entity", "also", "is_name", "sampled", "by_model"}
    if held.model_dump(include=answer) != label.model_dump(include=answer):
        return True
    return label.entity is None and bool(newcomers(snapshot, label.surface, held.namesakes or []))


def _rows(
    snapshot: Snapshot,
    installed: InstalledModel,
    documents: Sequence[Document],
    labels: Mapping[_Place, Label],
    known: dict[str, Row],
) -> dict[str, Row]:
    """Return the labels' rows. Those that came without this model's opinion are linked in their documents.

    That gives their vectors too, so they are added to the rows that are `known`.
    """
    rows = {place: Row(LABEL_PREFIX + label.id, ONLINE, None, label=label) for place, label in labels.items()}
    lacking = []
    for place, label in labels.items():
        earlier = known.get(rows[place].id)
        if earlier and earlier.label:
            label.opinion = earlier.label.opinion
        elif not label.opinion or label.opinion.model != snapshot.model_id:
            lacking.append(place)
    numbers = sorted({place.document for place in lacking})
    if numbers:
        seen = sighted(installed.model(snapshot), snapshot, [documents[number] for number in numbers])
        by_document = dict(zip(numbers, seen, strict=True))
        for place in lacking:
            sighting = by_document[place.document][place.mention]
            labels[place].opinion = sighting.opinion(snapshot.model_id)
            vectors = Vectors(description=sighting.embedding, hyperlink=sighting.context)
            known[rows[place].id] = replace(rows[place], vectors=vectors)
    return {row.id: row for row in rows.values()}


def _labels_of(document: Document) -> dict[int, Label]:
    """Return its labels, by the numbers of their mentions."""
    mentions = {n: m for n, m in enumerate(document.mentions or ()) if "entity" in m.model_fields_set}
    sentences = sentences_around(document.text, [(m.start, m.end) for m in mentions.values()])
    labels = {}
    for (number, mention), sentence in zip(mentions.items(), sentences, strict=True):
        place = "documents" if document.id is None else f"the document {document.id!r}"
        place += f": the labelled span {mention.start}..{mention.end}"
        fault = _fault(document.text, mention)
        if fault:
            raise InputError(f"{place} {fault}")
        fields = {name: field(mention, name) for name in ("sampled", "by_model", "opinion")}
        fields |= {
            "label": sentence,
            "entity": mention.entity,
            "also": listed_ids(mention, "also"),
            "is_name": None if mention.entity else field(mention, "is_name"),
        }
        labels[number] = parse(Label, {name: x for name, x in fields.items() if x is not None}, place)
    return labels


def _fault(text: str, mention: Mention) -> str | None:
    if text[mention.start : mention.end].isspace():
        return "is blank. Check it."
    is_name = field(mention, "is_name")
    if not isinstance(is_name, bool | None):
        return "has an `is_name` that is neither true nor false. Give one of those, without quotation marks."
    if mention.entity and is_name is False:
        return 'has an entity, though its `is_name` is false. Give "entity": null, or leave `is_name` out.'
    return None


def forget(store: Store, installed: InstalledModel, label_ids: Sequence[str], by_models: bool = False) -> int:
    """Withdraw these labels in one commit, and with `by_models` all that language models gave.

    Raises KeyError if one of the ids is no label's.
    """

    def change(snapshot: Snapshot) -> Change:
        row_ids = [f"{LABEL_PREFIX}{label_id}" for label_id in label_ids]
        held = snapshot.locate(row_ids)
        for row_id in row_ids:
            if row_id not in held:
                raise KeyError(row_id.removeprefix(LABEL_PREFIX))
        if by_models:
            row_ids += snapshot.labels_with("by_model")
        pending = with_labels_in_place(snapshot, dict.fromkeys(row_ids))
        return with_neighbours(snapshot, to_change(snapshot, installed, pending))

    return write(store, change, source=ONLINE)

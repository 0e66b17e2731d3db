"""Teaching and forgetting labels.

Each label is a row of its own. The row of the entity that it leads to takes in its sentence too, as evidence.
Every write that could part the two goes through `with_labels_in_place`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kbexpand.kb.describing import with_survivors
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.label_ids import use_own_ids
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.writer import write
from kbexpand.linking.memory import newcomers, sentences_around
from kbexpand.records.core import Document, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.labels import LABEL_PREFIX, Label, check_entity_id
from kbexpand.records.mention_types import field, listed_ids
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.upkeep import with_neighbours


@dataclass
class Taught:
    version: int
    ids: list[str]
    """Of each labelled mention's label."""
    written: int
    """How many of those labels were new, or had another answer."""
    waiting: list[str]
    """The labels' entities that the knowledge base lacks."""


def teach(store: Store, installed: InstalledModel, documents: Sequence[Document]) -> Taught:
    """Store every labelled mention in one commit. Of two labels of one span and sentence, the later stays."""
    documents = [document.model_copy(deep=True) for document in documents]
    use_own_ids(store.snapshot(), documents)
    if not (labels := [label for document in documents for label in _labels_of(document)]):
        raise InputError(
            'documents: no mention has a label. Give one its `entity`: an id, or null for "none of ours".'
        )
    for entity_id in (named := {label.entity for label in labels if label.entity}):
        check_entity_id(entity_id)
    encoded: dict[str, dict[str, Row]] = {}
    written: list[Pending] = []

    def change(snapshot: Snapshot) -> Change:
        wanted = {LABEL_PREFIX + label.id: label for label in with_survivors(snapshot, labels)}
        held = snapshot.get(wanted)
        for label in wanted.values():
            label.namesakes = [] if label.entity else snapshot.namesake_ids(label.surface)
        written.append(
            {
                id_: Row(id_, ONLINE, None, label=label)
                for id_, label in wanted.items()
                if id_ not in held or held[id_].damaged or _differs(snapshot, held[id_].label, label)
            }
        )
        known = encoded.setdefault(snapshot.model_id, {})  # This outlives a lost race.
        made = to_change(snapshot, installed, with_labels_in_place(snapshot, written[-1]), known)
        known.update((row.id, row) for row in made.rows)
        return made

    version = write(store, change, source=ONLINE)
    waiting = sorted(named - store.last.resolve(named).keys())
    return Taught(version, [label.id for label in labels], len(written[-1]), waiting)


def _differs(snapshot: Snapshot, held: Label | None, label: Label) -> bool:
    """Tell whether a label says anything new. A null one does if it now rules out another entity."""
    if held is None:
        return True
    answer = {"entity", "also", "is_name"}
    if held.model_dump(include=answer) != label.model_dump(include=answer):
        return True
    return label.entity is None and bool(newcomers(snapshot, label.surface, held.namesakes or []))


def _labels_of(document: Document) -> list[Label]:
    text = document.text
    mentions = [mention for mention in document.mentions or () if "entity" in mention.model_fields_set]
    for mention in mentions:
        if fault := _fault(text, mention):
            place = "documents" if document.id is None else f"the document {document.id!r}"
            raise InputError(f"{place}: the labelled span {mention.start}..{mention.end} {fault}")
    sentences = sentences_around(text, [(mention.start, mention.end) for mention in mentions])
    return [
        Label(
            label=sentence,
            entity=mention.entity,
            also=listed_ids(mention, "also"),
            is_name=None if mention.entity else field(mention, "is_name"),
        )
        for mention, sentence in zip(mentions, sentences, strict=True)
    ]


def _fault(text: str, mention: Mention) -> str | None:
    if text[mention.start : mention.end].isspace():
        return "is blank. Check it."
    if not isinstance(is_name := field(mention, "is_name"), bool | None):
        return "has an `is_name` that is neither true nor false. Give one of those, without quotation marks."
    if mention.entity and is_name is False:
        return 'has an entity, though its `is_name` is false. Give "entity": null, or leave `is_name` out.'
    return None


def forget(store: Store, installed: InstalledModel, label_id: str) -> int:
    """Raises KeyError if there is no such label."""

    def change(snapshot: Snapshot) -> Change:
        if not snapshot.locate([row_id := f"{LABEL_PREFIX}{label_id}"]):
            raise KeyError(label_id)
        pending = with_labels_in_place(snapshot, {row_id: None})
        return with_neighbours(snapshot, to_change(snapshot, installed, pending))

    return write(store, change, source=ONLINE)

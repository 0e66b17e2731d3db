"""A label: the span of a sentence that a user has said to mean an entity, or none."""

import hashlib
import json
from collections.abc import Sequence

from pydantic import Field

from kbexpand.records.core import Document, Record, Sentence
from kbexpand.records.errors import InputError, warn_of_each

LABEL_PREFIX = "kbexpand:label:"
"""With its id, this makes the id of a label's row."""


class Label(Record):
    label: Sentence
    entity: str | None = None
    also: list[str] = Field(default_factory=list)
    """Further right answers. They are kept for evaluation, and teach nothing."""
    is_name: bool | None = None
    """For a null label, whether its span is a name at all. Left out, it is one if an entity goes by it."""
    namesakes: list[str] | None = None
    """Of a null label, the entities that went by its surface when it was taught. It rules out those, and says
    nothing of one that gets the name later. Only labels stored before format 4 have None."""

    @property
    def surface(self) -> str:
        return self.label.text[self.label.start : self.label.end]

    @property
    def id(self) -> str:
        return label_id(self.label)

    def as_document(self) -> Document:
        span = {"start": self.label.start, "end": self.label.end, "entity": self.entity}
        mention = span | self.model_dump(include={"also", "is_name"}, exclude_defaults=True)
        return Document.model_validate({"id": self.id, "text": self.label.text, "mentions": [mention]})


def label_id(sentence: Sentence) -> str:
    """One span of one sentence has one id, however the sentence is wrapped or spaced."""
    text, start, end = sentence.text, sentence.start, sentence.end
    pieces = [piece.split() for piece in (text[:start], text[start:end], text[end:])]
    return hashlib.sha256(json.dumps(pieces).encode()).hexdigest()[:20]


def check_entity_id(entity_id: str) -> None:
    if entity_id.startswith(LABEL_PREFIX):
        raise InputError(
            f"{entity_id!r}: ids that begin with {LABEL_PREFIX} are kept for labels. Give another."
        )


def waiting_warning(entity_id: str) -> str:
    return (
        f"No entity has the id {entity_id!r}, so its labels wait for one. If it is wrong, teach them again."
    )


def warn_of_waiting(ids: Sequence[str]) -> None:
    warn_of_each(list(map(waiting_warning, ids)), "The labels of %d more ids wait for their entities.")

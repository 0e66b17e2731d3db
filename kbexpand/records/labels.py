"""A label: the span of a sentence that a user has said to mean an entity, or none."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from kbexpand.records.core import Document, Name, Record, Sentence, Text
from kbexpand.records.errors import InputError, warn_of_each

LABEL_PREFIX = "kbexpand:label:"
"""With its id, this makes the id of a label's row."""
CHOICES = "ABCDE"
"""The letters of the candidates that a question offers."""
OPINED = 8
"""A label keeps the scorer's opinion of so many candidates."""

Bounded = Annotated[float, Field(ge=-100, le=100)]


class Opinion(Record):
    """What the scorer made of a mention, with no regard to labels. The likeliest candidate is first."""

    model: Text
    """The id of the model whose scorer it was."""
    name: Text
    """The surface, with the abbreviations that its document defines spelt out."""
    ids: list[Text] = Field(max_length=OPINED)
    log_odds: list[Bounded]
    traits: dict[Text, list[Bounded]]
    """Some features of the candidates, by their names. One that is left out is zero throughout."""

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        if any(len(values) != len(self.ids) for values in (self.log_odds, *self.traits.values())):
            raise ValueError("its lists differ in length; leave it out")
        return self


class Label(Record):
    """A mention in its sentence, and the entity that it means."""

    label: Sentence
    entity: str | None = None
    also: list[str] = Field(default_factory=list)
    """Further right answers. They are kept for evaluation, and teach nothing."""
    is_name: bool | None = None
    """For a null label, whether its span is a name at all. Left out, it is one if an entity goes by it."""
    namesakes: list[str] | None = None
    """Of a null label, the entities that went by its surface when it was taught. It rules out those, and says
    nothing of one that gets the name later. Only labels stored before format 4 have None."""
    sampled: bool = False
    """Whether `review` drew its mention at random. Only such labels enter the estimate of precision."""
    by_model: Name | None = None
    """The language model that gave the answer, if no person did."""
    opinion: Opinion | None = None
    """Labels stored before format 5 have none. Their surfaces are aliases of their entities instead."""

    @property
    def surface(self) -> str:
        """The words of the mention."""
        return self.label.text[self.label.start : self.label.end]

    @property
    def id(self) -> str:
        """Its id, which its sentence and span decide."""
        return label_id(self.label)

    @property
    def as_alias(self) -> Sentence | None:
        """What the row of its entity keeps of it."""
        return None if self.opinion else self.label

    def as_document(self) -> Document:
        """Return it as a labelled document, which `teach` and `evaluate` read."""
        span = {"start": self.label.start, "end": self.label.end, "entity": self.entity}
        mention = span | self.model_dump(
            include={"also", "is_name", "sampled", "by_model"}, exclude_defaults=True
        )
        return Document.model_validate({"id": self.id, "text": self.label.text, "mentions": [mention]})


def label_id(sentence: Sentence) -> str:
    """Return the id of a span of a sentence, however that sentence is wrapped or spaced."""
    text = sentence.text
    start = sentence.start
    end = sentence.end
    pieces = [piece.split() for piece in (text[:start], text[start:end], text[end:])]
    return hashlib.sha256(json.dumps(pieces).encode()).hexdigest()[:20]


def check_entity_id(entity_id: str) -> None:
    """Refuse an id that is kept for labels."""
    if entity_id.startswith(LABEL_PREFIX):
        raise InputError(
            f"{entity_id!r}: ids that begin with {LABEL_PREFIX} are kept for labels. Give another."
        )


def waiting_warning(entity_id: str) -> str:
    """Return the warning for a label of an id that no entity has."""
    return (
        f"No entity has the id {entity_id!r}, so its labels wait for one. If it is wrong, teach them again."
    )


def warn_of_waiting(ids: Sequence[str]) -> None:
    """Log that the labels of these ids wait for their entities."""
    warn_of_each(list(map(waiting_warning, ids)), "The labels of %d more ids wait for their entities.")

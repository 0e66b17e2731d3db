"""Why a mention got its link, or none, in words."""

from collections.abc import Iterable
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from kbexpand.records.core import Mention, Record
from kbexpand.records.mention_types import field

Side = Literal["for", "against"]


class Reason(Record):
    """A fact about the text that speaks for or against one of a mention's two likeliest candidates."""

    id: str
    name: str
    side: Side
    text: str
    """Such as 'the text says “drove”'. The word 'it' in it is the candidate."""


_REASONS = TypeAdapter(list[Reason])


def reasons_of(mention: Mention) -> list[Reason]:
    """Return a linked mention's reasons. A field of that name which is the user's own gives none."""
    try:
        return _REASONS.validate_python(field(mention, "reasons") or [])
    except ValidationError:
        return []


def in_one_line(reasons: Iterable[Reason]) -> str:
    """Return the reasons as a table's cell gives them."""
    return "; ".join(f"{reason.side} {reason.id}: {reason.text}" for reason in reasons)

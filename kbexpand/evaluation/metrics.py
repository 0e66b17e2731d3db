"""Scoring linked documents against their right answers."""

from collections.abc import Iterable
from typing import Any

from kbexpand.records import Document


def score(linked: Iterable[Document]) -> dict[str, Any]:
    """Micro averages over the mentions that have an `entity`.

    A null link is wrong, and so is a mention whose entity is not among its candidates or in the KB.
    A figure with nothing to count is None.
    """
    documents = mentions = answered = correct = 0
    for document in linked:
        documents += 1
        for mention in document.mentions or ():
            if mention.entity is not None:
                mentions += 1
                answered += mention.link is not None
                correct += mention.link is not None and mention.link.id == mention.entity
    return {
        "documents": documents,
        "mentions": mentions,
        "linked": answered,
        "correct": correct,
        "accuracy": _ratio(correct, mentions),
        "precision": _ratio(correct, answered),
        "recall": _ratio(correct, mentions),
        "f1": _ratio(2 * correct, mentions + answered),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None

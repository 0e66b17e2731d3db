"""Keeping what training made only if it links withheld documents no worse than the model before it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kbexpand.evaluation.outcomes import Outcome, outcomes
from kbexpand.model.base import Model
from kbexpand.model.inference import Inference
from kbexpand.records.core import Document
from kbexpand.store.view import View


class Quality(NamedTuple):
    """How well a model links some labelled documents."""

    given_f1: float
    """The F1 of its links when the mentions are given."""
    raw_f1: float
    """The same when it must find them."""
    accuracy: float
    """The share of the given mentions with an entity that are linked to it."""

    @classmethod
    def of(cls, model: Model, view: View, documents: Sequence[Document]) -> "Quality":
        """Link the documents both ways, in the form of the model that would serve."""
        linker = Inference(model).for_linking
        given = list(outcomes(linker, view, documents))
        raw = list(outcomes(linker, view, documents, find=True))
        answered = [outcome.correct for outcome in given if outcome.answer is not None]
        return cls(_f1(given), _f1(raw), sum(answered) / max(1, len(answered)))

    def is_no_worse_than(self, other: "Quality") -> bool:
        """Return whether neither F1 is below the other's."""
        return self.given_f1 >= other.given_f1 and self.raw_f1 >= other.raw_f1


def _f1(found: Iterable[Outcome]) -> float:
    """A link from a mention whose answer is absent is a wrong link."""
    right = 0
    counted = 0
    for outcome in found:
        right += outcome.correct
        counted += outcome.in_kb + (outcome.link is not None)
    return 2 * right / counted if counted else 1.0

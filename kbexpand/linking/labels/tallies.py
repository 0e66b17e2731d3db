"""What is counted over all of a knowledge base's labels. It is counted once for each version."""

from collections import Counter
from weakref import WeakKeyDictionary

import numpy as np

from kbexpand.linking.labels.lessons import Lessons
from kbexpand.linking.labels.sightings import NONE
from kbexpand.text.folding import stems

FEW = 25
"""A share is counted as if there were so many more labels, so that a few labels leave it near zero."""
_MANY = 400
_FEW_REPEATS = 3


class Tallies:
    """The arrays have an entry for each entity that the labels know of."""

    def __init__(self, lessons: Lessons) -> None:
        count = len(lessons.ids)
        is_linked = lessons.answers != NONE
        self.answered = np.bincount(lessons.answers[is_linked], minlength=count)
        senses = set(zip(lessons.answers[is_linked].tolist(), lessons.keys[is_linked], strict=True))
        self.names = np.bincount(np.array([answer for answer, _ in senses], int), minlength=count)
        """The distinct names under which it was the answer."""
        is_wrong = (lessons.candidates >= 0) & ~lessons.right
        self.refused = np.bincount(lessons.candidates[is_wrong], lessons.beliefs[is_wrong], count)
        """The probability that the scorer gave it, summed over the labels of which it was not the answer."""
        self.shares = _shares(lessons)
        """What kind of catalogue this is."""
        names = np.flatnonzero(lessons.is_name).tolist()
        self.kinds = Counter((case_of(lessons.surfaces[n]), bool(lessons.is_known[n])) for n in names)
        """The labels of names, by their letter case and by whether an entity went by them."""
        self.last_words = Counter(stems(lessons.surfaces[number])[-1:] for number in names)

    @classmethod
    def of(cls, lessons: Lessons) -> "Tallies":
        """Return the tallies of these labels."""
        tallies = _counted.get(lessons)
        if tallies is None:
            tallies = _counted[lessons] = cls(lessons)
        return tallies


_counted = WeakKeyDictionary[Lessons, Tallies]()


def of_entities(totals: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """Return each of these entities' entry in `totals`, or 0 for one that no label knows of."""
    return np.append(totals, [0, 0])[entities]


def case_of(surface: str) -> tuple[bool, bool]:
    """Return whether it is in lower case, and whether it is in capitals."""
    return surface.islower(), surface.isupper()


def _shares(lessons: Lessons) -> dict[str, np.ndarray]:
    answers = lessons.answers.tolist()
    linked = [answer for answer in answers if answer != NONE]
    names = len(set(lessons.keys))
    repeats = len(lessons) - names
    further_senses = len(set(zip(lessons.keys, answers, strict=True))) - names
    believed = (lessons.beliefs * lessons.right).sum(axis=1)
    believed += (lessons.answers == NONE) * (1 - lessons.beliefs.sum(axis=1))
    total = len(lessons) + FEW
    shares = {
        "few": len(lessons) / total,
        "many": len(lessons) / (len(lessons) + _MANY),
        "null_labels": answers.count(NONE) / total,
        "hardly_any_null": len(lessons) / total / (1 + answers.count(NONE)),
        "repeated_entities": (len(linked) - len(set(linked))) / total,
        "repeated_names": repeats / total,
        "consistent_names": (repeats - further_senses) / (repeats + _FEW_REPEATS),
        "ambiguous_names": further_senses / (repeats + _FEW_REPEATS),
        "surprises": (1 - believed) @ lessons.beliefs.any(axis=1) / total,
        "by_model": lessons.by_model.sum() / total,
    }
    return {name: np.array(share) for name, share in shares.items()}

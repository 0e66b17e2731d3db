"""A knowledge base's labels as arrays, and those that are nearest to a mention."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from rapidfuzz import fuzz, process

from kbexpand.linking.labels.residuals import residuals
from kbexpand.linking.labels.sightings import NONE, UNKNOWN, Lesson, Sighting, padded, probabilities
from kbexpand.model.labels import TRAITS
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.labels import OPINED
from kbexpand.text.folding import folded_key, stem_key

_NEAREST = 24
"""The labels that are compared with a mention. The others count only in the sums over all labels."""
_PROPOSING = 4
"""So many of them propose their answers as candidates."""
_BATCH, _PAIRS = 128, 1_000_000
"""The most mentions, and pairs of a mention and a label, that are compared at once."""
_TIE = 0.01
"""Among equal names, the labels in the likest contexts are the nearest."""

Stretch = Callable[[np.ndarray], np.ndarray]
"""It puts the cosines of the knowledge base's model into the usual range."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Each mention's nearest labels, the nearest first. The arrays are [mentions, neighbours]."""

    labels: np.ndarray
    same_name: np.ndarray
    same_surface: np.ndarray
    """Whether the surfaces are equal, though one of them is short for something else."""
    meaning: np.ndarray
    spelling: np.ndarray
    containment: np.ndarray
    context: np.ndarray
    heeded: np.ndarray
    """False for a language model's label, where a person has labelled the mention's name."""


class Lessons:
    """The arrays have an entry for each label. Entities are known by their numbers."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        sightings = [lesson.sighting for lesson in lessons]
        named = (id_ for lesson in lessons for id_ in (lesson.answer, *lesson.sighting.ids[:OPINED]))
        self.ids = list(dict.fromkeys(filter(None, named)))
        self._numbers = {id_: number for number, id_ in enumerate(self.ids)}
        self.answers = np.array([self._numbers.get(lesson.answer or "", NONE) for lesson in lessons])
        self.by_model = np.array([lesson.by_model for lesson in lessons])
        self.is_name = np.array([lesson.is_name for lesson in lessons])
        self.candidates = self.numbered([sighting.ids for sighting in sightings], OPINED)
        log_odds, traits = padded(sightings, OPINED)
        self.beliefs = probabilities(log_odds)
        """[labels, OPINED]: what the scorer gave to each of `candidates`."""
        self.right = self.candidates == self.answers[:, None]
        self.residuals = residuals(log_odds, traits, self.right)
        self.is_known = traits[..., TRAITS.index("known_name")].max(axis=1) > 0
        """Whether an entity went by its name."""
        self.surfaces = [sighting.surface for sighting in sightings]
        self.keys = np.array([sighting.key for sighting in sightings], object)
        self._hashes = _hashes(sightings)
        self.embeddings = np.array([sighting.embedding for sighting in sightings], np.float32)
        self.contexts = np.array([sighting.context for sighting in sightings], np.float32)

    def __len__(self) -> int:
        return len(self.answers)

    @cached_property
    def by_surface(self) -> dict[str, list[int]]:
        """The labels, by the `stem_key` of their surfaces."""
        labels = defaultdict(list)
        for number, surface in enumerate(self.surfaces):
            labels[stem_key(surface)].append(number)
        return dict(labels)

    def numbered(self, lists: Sequence[Sequence[str]], width: int) -> np.ndarray:
        """Return [lists, width]: the numbers of the first ids of each list."""
        numbers = np.full((len(lists), width), UNKNOWN)
        for row, ids in zip(numbers, lists, strict=True):
            row[: len(ids)] = [self._numbers.get(id_, UNKNOWN) for id_ in ids[:width]]
        return numbers

    def in_batches(self, sightings: Sequence[Sighting]) -> Iterator[Sequence[Sighting]]:
        """Yield as many at a time as can be compared with every label in little memory."""
        size = max(1, min(_BATCH, _PAIRS // len(self)))
        for start in range(0, len(sightings), size):
            stop_if_abandoned()
            yield sightings[start : start + size]

    def proposed_by(self, nearest: np.ndarray) -> list[str]:
        """Return the answers of the first few of these labels that have one."""
        answers = [answer for answer in self.answers[nearest].tolist() if answer != NONE]
        return [self.ids[answer] for answer in dict.fromkeys(answers[:_PROPOSING])]

    def nearest(self, sightings: Sequence[Sighting], stretch: Stretch = np.asarray) -> Neighbours:
        """Return the labels whose names are most like each mention's, in meaning and in spelling."""
        keys = np.array([sighting.key for sighting in sightings], object)
        same_name, same_surface = _hashes(sightings)[:, :, None] == self._hashes[:, None]
        same_surface &= ~same_name
        embeddings = np.array([sighting.embedding for sighting in sightings], np.float32)
        meaning = np.maximum(stretch(embeddings @ self.embeddings.T), same_name)
        spelling = process.cdist(keys, self.keys, scorer=fuzz.ratio) / 100
        contexts = np.array([sighting.context for sighting in sightings], np.float32)
        context = stretch(contexts @ self.contexts.T)
        likeness = meaning + spelling + same_name + same_surface + _TIE * context
        labels = torch.from_numpy(likeness).topk(min(_NEAREST, len(self))).indices.numpy()

        def chosen(values: np.ndarray) -> np.ndarray:
            return np.take_along_axis(values, labels, axis=1).astype(np.float32)

        asked = np.repeat(keys, labels.shape[1])
        containment = process.cpdist(asked, self.keys[labels].ravel(), scorer=fuzz.token_set_ratio) / 100
        has_person = (same_name & ~self.by_model).any(axis=1, keepdims=True)
        return Neighbours(
            labels=labels,
            same_name=chosen(same_name),
            same_surface=chosen(same_surface),
            meaning=chosen(meaning),
            spelling=chosen(spelling),
            containment=containment.reshape(labels.shape),
            context=chosen(context),
            heeded=~(has_person & self.by_model[labels]),
        )


def _hashes(sightings: Sequence[Sighting]) -> np.ndarray:
    """Return [2, mentions]: of their names' stems, and of their folded surfaces."""
    return np.array([(hash(each.key), hash(folded_key(each.surface))) for each in sightings]).T

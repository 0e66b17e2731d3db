"""Wikipedia's names against small catalogues that hold the entity, or just another that looks like it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz import fuzz

from kbexpand import Entity
from kbexpand.text.folding import fold
from kbexpand.text.names import unqualified
from kbexpand.training.scorer.differences import NamePair
from kbexpand.training.scorer.tasks import Task
from recipes.name_pairs import is_withheld
from recipes.records import records
from recipes.tasks.namesakes import about
from recipes.tasks.variations import carried

_ALIKE = 65
"""A link's text that shares fewer letters in a hundred with its title mostly leans on its sentence."""
_NEAR = 84
"""Pairs that share so many are a kind of their own, since they teach most."""
_LONGEST = 3
"""The words of the longest mentions that are a kind of their own."""


def look_alikes(
    pairs: Sequence[NamePair], wikipedia: Path, count: int, random: np.random.Generator
) -> Iterator[Task]:
    """Yield tasks with about `count` mentions in all. Of each kind, as many are the entity as are not."""
    entities = records(wikipedia / "entities.jsonl.zst")
    descriptions = {entity["name"]: entity["description"] for entity in entities if entity.get("description")}
    kinds = defaultdict(list)
    for pair in filter(is_withheld, pairs):
        if _stands_alone(pair):
            is_near = fuzz.ratio(pair.mention.lower(), unqualified(pair.name).lower()) >= _NEAR
            kinds[pair.same, is_near, min(_LONGEST, len(fold(pair.mention)))].append(pair)
    drawn = [
        kinds[kind][number]
        for kind in sorted(kinds)
        for number in random.permutation(len(kinds[kind]))[: count // len(kinds)]
    ]
    waiting = [drawn[number] for number in random.permutation(len(drawn))]
    while waiting:
        size = random.choice([1, 2, 3, 5, 10, 30])
        group = waiting[:size]
        waiting = waiting[size:]
        words = random.choice([0, 0, 6, 100])
        entities = {pair.name: _listed(pair.name, descriptions, words, random) for pair in group}
        documents = [carried([(pair.mention, pair.name if pair.same else None)], random) for pair in group]
        yield Task(documents=documents, added=list(entities.values()), alone=True)


def _stands_alone(pair: NamePair) -> bool:
    """Whether the mention needs no sentence to mean what it does."""
    name = unqualified(pair.name)
    if fold(unqualified(pair.mention)) == fold(name) or not any(map(str.isalpha, pair.mention)):
        return False
    return not pair.same or fuzz.ratio(pair.mention.lower(), name.lower()) >= _ALIKE


def _listed(title: str, descriptions: dict[str, str], words: int, random: np.random.Generator) -> Entity:
    said = about(descriptions.get(title, ""), "", "", random)
    return Entity(id=title, name=unqualified(title), description=" ".join(said.split()[:words]))

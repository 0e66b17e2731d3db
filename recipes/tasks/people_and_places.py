"""A place of a gazetteer beside a person who has its name as a surname, as where two sources are imported."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand import Document, Entity
from kbexpand.records.core import surface_counts
from kbexpand.store.snapshot import Snapshot
from kbexpand.training.scorer.tasks import Task
from recipes.tasks.catalogues import around
from recipes.tasks.namesakes import about, described_ids, short_sentence, told


def people_and_places(
    news: Sequence[Document], places: Snapshot, wikipedia: Snapshot, count: int, random: np.random.Generator
) -> Iterator[Task]:
    """Yield a real mention of the place, and a sentence about the person, against the two of them."""
    rows = wikipedia.get(described_ids(wikipedia, 2))
    people = [row.entity for _, row in sorted(rows.items()) if _is_person(row.entity)]
    uses: dict[str, Document] = {}
    for document in news:
        for mention in document.mentions:
            if mention.entity and document.text[mention.start : mention.end].isalpha():
                uses[mention.entity] = around(document, mention)
    held = places.get(uses)
    for id_ in random.choice(sorted(held), count).tolist():
        (mention,) = uses[id_].mentions
        surname = uses[id_].text[mention.start : mention.end]
        person = people[random.integers(len(people))]
        sentence = short_sentence(person.sentences[1:], random)
        if sentence:
            documents = [uses[id_], told(sentence, surname, person.id, [], random)]
            entities = [held[id_].entity, _renamed(person, surname, random)]
            yield Task(documents=documents, added=entities, alone=True)


def _is_person(entity: Entity) -> bool:
    return len(entity.name.split()) == 2 and entity.name.istitle() and "born " in entity.description


def _renamed(person: Entity, surname: str, random: np.random.Generator) -> Entity:
    """Return the person with another surname, and half of the time with no counts and no sentence."""
    first_name, former = person.name.split()
    name = f"{first_name} {surname}"
    renamed = Entity(id=person.id, name=name, description=about(person.description, former, surname, random))
    if random.random() < 0.5:
        renamed.counts = {"own": {name: surface_counts(person).total()}}
        renamed.sentences = person.sentences[:1]
    return renamed

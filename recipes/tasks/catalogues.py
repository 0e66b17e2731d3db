"""Tasks from the labelled catalogues: as they are, cut down to a few entities, and with varied names."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.records.mention_types import listed_ids
from kbexpand.store.likeness import spelt_like
from kbexpand.store.snapshot import Snapshot
from kbexpand.training.scorer.pages import rivals_of
from kbexpand.training.scorer.tasks import Task
from recipes.tasks import variations

_MOST_MENTIONS = 600
_MOST_CHARACTERS = 200_000
_ABSENT = 5
"""One in so many answers is taken out of its catalogue, since a real one is never complete."""
_SMALL = 24
"""The entities that are drawn for a small catalogue."""
_REACH = 200
"""The characters on each side of a mention that an excerpt keeps."""


def sample(documents: Iterable[Document]) -> Task:
    """Return a fixed sample of a split, against its catalogue without a fifth of the answers."""
    chosen = []
    mentions = 0
    characters = 0
    for document in sorted(documents, key=lambda document: _digest(str(document.id))):
        if mentions < _MOST_MENTIONS and characters < _MOST_CHARACTERS:
            chosen.append(document)
            mentions += len(document.mentions)
            characters += len(document.text)
    return incomplete(chosen)


def incomplete(documents: Sequence[Document], one_in: int = _ABSENT) -> Task:
    """Return the task of linking these documents where some of their answers are absent."""
    absent = {
        id_
        for document in documents
        for mention in document.mentions
        if mention.entity and _digest(mention.entity) % one_in == 0
        for id_ in answers(mention)
    }
    return Task(documents=list(documents), absent=sorted(absent))


def answers(mention: Mention) -> list[str]:
    """Return every id that is right for a mention."""
    return [mention.entity, *listed_ids(mention, "also")] if mention.entity else []


def _digest(text: str) -> int:
    return int(hashlib.sha1(text.encode()).hexdigest()[:8], 16)


def small_catalogues(
    documents: Sequence[Document], view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[Task]:
    """Yield a few mentions at a time, against most of their answers and a few of their rivals."""
    labelled = [(document, mention) for document in documents for mention in document.mentions]
    for _ in range(count):
        drawn = random.choice(len(labelled), random.choice([2, 4, 12]), replace=False)
        excerpts = [around(*labelled[number]) for number in drawn]
        ids = set()
        for text in excerpts:
            right = answers(text.mentions[0])
            rivals = [id_ for id_ in rivals_of(text, view)[0] if id_ not in right]
            ids.update(rivals[: random.choice([0, 1, 1, 2])])
            ids.update(right[: random.random() > 1 / _ABSENT])
        entities = [row.entity for _, row in sorted(view.get(ids).items())]
        if random.random() < 0.5:
            entities = [_with_few_aliases(entity, random) for entity in entities]
        yield Task(documents=excerpts, added=entities, alone=True)


def around(document: Document, mention: Mention) -> Document:
    """Return the text around one mention."""
    start = max(0, mention.start - _REACH)
    moved = mention.model_copy(update={"start": mention.start - start, "end": mention.end - start})
    return Document(text=document.text[start : mention.end + _REACH], mentions=[moved])


def _with_few_aliases(entity: Entity, random: np.random.Generator) -> Entity:
    return entity.model_copy(update={"aliases": entity.aliases[: random.choice([0, 2])]})


def varied_names(view: Snapshot, count: int, random: np.random.Generator) -> Iterator[Task]:
    """Yield a catalogue's names as people write them, and look-alikes of them, against small catalogues."""
    ids = sorted(view.entities("id")["id"].to_pylist())
    names = random.choice(sorted(view.entities("name")["name"].to_pylist()), 500)
    words = [word for name in names for word in name.split() if word.isalpha() and len(word) > 3]
    for _ in range(count):
        asked = view.get(random.choice(ids, random.choice([1, 3, 8, 20]), replace=False).tolist())
        listed = variations.carried([(row.entity.name, None) for row in asked.values()], random)
        rivals = {id_ for found in rivals_of(listed, view) for id_ in found if random.random() < 0.3}
        entities = [row.entity for _, row in sorted(view.get({*rivals, *asked}).items())]
        entities, documents = variations.catalogue(entities, asked.keys(), words, random)
        yield Task(documents=documents, added=entities, alone=True)


def unlisted_aliases(view: Snapshot, count: int, random: np.random.Generator) -> Task:
    """Take an alias from each of some entities, and make it a mention of that entity."""
    table = view.entities("id", "aliases").sort_by("id").to_pylist()
    ids = random.permutation([row["id"] for row in table if row["aliases"]])[:count].tolist()
    changed = []
    documents = []
    for _, row in sorted(view.get(ids).items()):
        alias, *others = random.permutation(row.entity.aliases).tolist()
        changed.append(row.entity.model_copy(update={"aliases": others[: random.choice([0, 2, 100])]}))
        documents.append(variations.carried([(alias, row.id)], random))
    absent = incomplete(documents).absent
    return Task(documents=documents, absent=absent, added=[e for e in changed if e.id not in absent])


def siblings(view: Snapshot, count: int, random: np.random.Generator) -> Iterator[Task]:
    """Yield entities' names against small catalogues that hold only the entities spelt most like them."""
    ids = sorted(view.entities("id")["id"].to_pylist())
    for _ in range(count):
        asked = view.get(random.choice(ids, _SMALL, replace=False).tolist())
        held = set()
        documents = []
        for id_, row in sorted(asked.items()):
            name = row.entity.name
            namesakes = view.stem_matches(name)
            alike = [address for address in spelt_like(view, [name], 10)[0] if address not in namesakes]
            held.update(view.fact(address, "id") for address in alike[:1])
            documents.append(variations.carried([(name, id_)], random))
        entities = [_with_few_aliases(row.entity, random) for _, row in sorted(view.get(held).items())]
        yield Task(documents=documents, added=entities, alone=True)

"""Material in which fame cannot decide: entities with a borrowed name, and users' kinds of catalogue."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.text.names import unqualified
from recipes.knowledge_bases import read_entities
from recipes.tasks.namesakes import about, short_sentences
from recipes.tasks.variations import carried

_GROUPS, _GROUP, _TOLD = 2000, 8, 2
_CATALOGUES, _LISTED = ("ncbi-disease", "melo-en", "ror-affiliations"), 2500


def swapped(
    entities: Sequence[Entity], share: float, random: np.random.Generator
) -> Iterator[tuple[list[Entity], list[Document]]]:
    """Groups of entities that all take the name of the first, in their descriptions and their sentences."""
    usable = [entity for entity in entities if entity.description and short_sentences(entity.sentences)]
    famous = [e for e in usable if len(e.sentences) > 5 and len(unqualified(e.name).split()) <= 2]
    for number in range(round(share * _GROUPS)):
        members = [
            famous[random.integers(len(famous))],
            *(usable[n] for n in random.integers(len(usable), size=_GROUP - 1)),
        ]
        name, ids = unqualified(members[0].name), [f"swapped {number} {n}" for n in range(_GROUP)]
        renamed, documents = [], []
        for id_, entity in zip(ids, members, strict=True):
            description = about(entity.description, unqualified(entity.name), name, random)
            renamed.append(Entity(id=id_, name=name, description=description))
            sentences = short_sentences(entity.sentences)
            for sentence in (sentences[n] for n in random.permutation(len(sentences))[:_TOLD]):
                mention = Mention(
                    start=sentence.start, end=sentence.start + len(name), entity=id_, candidates=ids
                )
                text = sentence.text[: sentence.start] + name + sentence.text[sentence.end :]
                documents.append(Document(text=text, mentions=[mention]))
        yield renamed, documents


def catalogues(
    data: Path, share: float, random: np.random.Generator
) -> Iterator[tuple[list[Entity], list[Document]]]:
    """Some entities of each, and one of the names of each in a sentence that says nothing of it."""
    for catalogue in _CATALOGUES:
        everything = list(read_entities(data / "catalogues" / catalogue / "entities.jsonl.zst"))
        entities = [everything[n] for n in random.permutation(len(everything))[: round(share * _LISTED)]]
        names = (str(random.choice([entity.name, *entity.aliases])) for entity in entities)
        yield entities, [carried([(name, e.id)], random) for name, e in zip(names, entities, strict=True)]

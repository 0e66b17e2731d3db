"""Material in which fame cannot decide: entities with a borrowed name, and users' kinds of catalogue."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.sources.labelled import read_labelled
from kbexpand.text.names import unqualified
from recipes.knowledge_bases import read_entities
from recipes.tasks.namesakes import about, short_sentences
from recipes.tasks.variations import carried

Material = tuple[list[Entity], list[Document]]

_GROUP = 8
_TOLD = 2
"""The sentences about each entity of a group."""
_LISTED = 2500
"""The entities that are drawn from one catalogue."""


def borrowed_names(entities: Sequence[Entity], count: int, random: np.random.Generator) -> Iterator[Material]:
    """Yield groups of entities that all take the name of a famous one, in descriptions and sentences."""
    usable = [entity for entity in entities if entity.description and short_sentences(entity.sentences)]
    famous = [e for e in usable if len(e.sentences) > 5 and len(unqualified(e.name).split()) <= 2]
    for group in range(count):
        first = famous[random.integers(len(famous))]
        others = [usable[number] for number in random.integers(len(usable), size=_GROUP - 1)]
        for number, entity in enumerate([first, *others]):
            yield _renamed(entity, f"borrowed {group} {number}", unqualified(first.name), random)


def _renamed(entity: Entity, id_: str, name: str, random: np.random.Generator) -> Material:
    description = about(entity.description, unqualified(entity.name), name, random)
    sentences = short_sentences(entity.sentences)
    documents = []
    for sentence in (sentences[number] for number in random.permutation(len(sentences))[:_TOLD]):
        text = sentence.text[: sentence.start] + name + sentence.text[sentence.end :]
        mention = Mention(start=sentence.start, end=sentence.start + len(name), entity=id_)
        documents.append(Document(text=text, mentions=[mention]))
    return [Entity(id=id_, name=name, description=description)], documents


def listed_names(folder: Path, random: np.random.Generator) -> Material:
    """Return some of a catalogue's entities, and a name of each in a sentence that says nothing of it."""
    everything = _entities(folder)
    entities = [everything[number] for number in random.permutation(len(everything))[:_LISTED]]
    names = [(str(random.choice([entity.name, *entity.aliases])), entity.id) for entity in entities]
    return entities, [carried([name], random) for name in names]


def running_text(folder: Path, random: np.random.Generator) -> Material:
    """Return a catalogue's train split, or else its dev split, with its answers and some other entities."""
    split = "train" if (folder / "train.jsonl.zst").exists() else "dev"
    documents = [document for _, document in read_labelled([folder / f"{split}.jsonl.zst"])]
    mentions = [mention for document in documents for mention in document.mentions if mention.entity]
    for mention in mentions:
        mention.entity = f"{folder.name}:{mention.entity}"
    answers = {mention.entity for mention in mentions}
    everything = _entities(folder)
    drawn = set(random.permutation(len(everything))[:_LISTED].tolist())
    return [e for number, e in enumerate(everything) if number in drawn or e.id in answers], documents


def _entities(folder: Path) -> list[Entity]:
    entities = read_entities(folder / "entities.jsonl.zst")
    return [entity.model_copy(update={"id": f"{folder.name}:{entity.id}"}) for entity in entities]

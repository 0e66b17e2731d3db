"""What users have laid over an imported entity: their edits, their merges and their labels."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import Any

from pydantic import Field, JsonValue

from kbexpand.records.core import Entity, Location, Record, Sentence

LABELS = "labels"
"""The source of the counts that labels add."""
_BETWEEN_NAMES = frozenset(",;、，；")
"""A surface with one of these is a line, such as an address. As an alias it would draw others' lines."""


class Edits(Record):
    """All the edits of one entity, as one."""

    fields: dict[str, JsonValue] = Field(default_factory=dict)
    """Any of its name, description and location."""
    attributes: dict[str, JsonValue] = Field(default_factory=dict)
    """Null removes one."""
    add_aliases: list[str] = Field(default_factory=list)
    remove_aliases: list[str] = Field(default_factory=list)
    add_sentences: list[Sentence] = Field(default_factory=list)
    remove_sentences: list[Sentence] = Field(default_factory=list)

    def over(self, entity: Entity) -> Entity:
        """Return an entity with these edits applied."""
        update: dict[str, Any] = dict(self.fields)
        if update.get("location"):
            update["location"] = Location.model_validate(update["location"])
        gone = {name for name, value in self.attributes.items() if value is None}
        update["attributes"] = {
            name: value for name, value in (entity.attributes | self.attributes).items() if name not in gone
        }
        aliases = without(entity.aliases, self.remove_aliases)
        update["aliases"] = aliases + without(self.add_aliases, aliases)
        # New sentences go first, since the hyperlink encoder reads only a few.
        sentences = without(entity.sentences, self.remove_sentences)
        update["sentences"] = without(self.add_sentences, sentences) + sentences
        return entity.model_copy(update=update)

    def as_request(self) -> dict[str, Any]:
        """Return the edits under the keys that an edit takes."""
        return self.fields | self.model_dump(exclude={"fields"}, exclude_defaults=True)


class Layers(Record):
    """An entity's imported record, and all that lies over it."""

    imported: Entity | None = None
    """As its file or its registration gave it. While there is none, the other layers wait for it."""
    merged: list[Entity] = Field(default_factory=list)
    """The entities that were merged into it, as they then were."""
    edits: Edits = Field(default_factory=Edits)
    taught: dict[str, Sentence | None] = Field(default_factory=dict)
    """The ids of the rows of the labels that lead to it, oldest first.

    One that was stored before format 5 has its sentence here. Where there are many, the newest few may be
    missing: see `kb.pending`.
    """
    former_names: list[int] = Field(default_factory=list)
    """While the layers wait, hashes of the names of the entity that has gone."""

    @property
    def is_edited(self) -> bool:
        """Whether a merge or an edit has changed the entity."""
        return bool(self.merged) or self.edits != Edits()

    @property
    def unedited(self) -> Entity | None:
        """The imported entity with those that were merged into it."""
        return self.imported and reduce(_merged, self.merged, self.imported)

    @property
    def entity(self) -> Entity | None:
        """As users see it. Labels are no part of it, so that storing it again does not copy them."""
        unedited = self.unedited if self.is_edited else None
        return self.edits.over(unedited) if unedited else self.imported


def with_labels(entity: Entity, taught: Iterable[Sentence]) -> Entity:
    """Return the entity with what its labels of formats 3 and 4 gave it: aliases or, if it has counts, links.

    Labels add counts and sentences only to those that it has. The scorer would otherwise take the few
    entities with any for the popular ones, and give them the mentions of the rest.
    """
    sentences = list(taught)[::-1]
    surfaces = [sentence.text[sentence.start : sentence.end] for sentence in sentences]
    update: dict[str, Any] = {}
    if entity.counts:
        update["counts"] = entity.counts | {
            LABELS: dict(Counter(surfaces) + Counter(entity.counts.get(LABELS)))
        }
    else:
        names = sorted({surface for surface in surfaces if _BETWEEN_NAMES.isdisjoint(surface)})
        update["aliases"] = entity.aliases + without(names, [entity.name, *entity.aliases])
    if entity.sentences:
        update["sentences"] = sentences + without(entity.sentences, sentences)
    return entity.model_copy(update=update)


def without(items: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    """Return aliases or sentences, less the others."""
    keys = set(map(_key, others))
    return [item for item in items if _key(item) not in keys]


def once_each(items: Iterable[Any]) -> list[Any]:
    """Return aliases or sentences without repeats."""
    return list({_key(item): item for item in items}.values())


def _key(item: str | Sentence) -> object:
    return item if isinstance(item, str) else (item.text, item.start, item.end)


def _merged(into: Entity, old: Entity) -> Entity:
    """Lists are joined and numbers added. Of any other field, the survivor's value wins."""
    weights = [entity.popularity for entity in (old, into) if entity.popularity is not None]
    counts = {source: Counter(surfaces) for source, surfaces in into.counts.items()}
    for source, surfaces in old.counts.items():
        counts.setdefault(source, Counter()).update(surfaces)
    return into.model_copy(
        update={
            "aliases": without(once_each([*into.aliases, old.name, *old.aliases]), [into.name]),
            "description": into.description or old.description,
            "sentences": once_each(into.sentences + old.sentences),
            "attributes": old.attributes | into.attributes,
            "location": into.location or old.location,
            "members": once_each(into.members + old.members),
            "same_as": once_each(into.same_as + old.same_as),
            "popularity": sum(weights) if weights else None,
            "counts": {source: dict(surfaces) for source, surfaces in counts.items()},
        }
    )

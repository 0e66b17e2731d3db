"""Joining entities with what other pages say about them.

Everything about one id is a *note* with that id's hash. A job groups notes into buckets by the hash,
and each bucket becomes one part of the corpus.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import mmh3
import pyarrow as pa
import pydantic_core

from kbexpand.records.core import Entity, to_json
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import Evidence, gather, with_evidence

NOTES = pa.schema({"hash": pa.int64(), "id": pa.string(), "kind": pa.string(), "body": pa.string()})
Note = dict[str, Any]


def _note(entity_id: str, kind: str, *body: object) -> Note:
    key = mmh3.hash(entity_id, signed=False)
    return {"hash": key, "id": entity_id, "kind": kind, "body": pydantic_core.to_json(body)}


def entity_note(entity: Entity, place: str) -> Note:
    """Return the note of an entity's record, and of the place that it came from."""
    return _note(entity.id, "entity", place, to_json(entity))


def alias_note(entity_id: str, alias: str) -> Note:
    """Return the note of one more alias of an entity."""
    return _note(entity_id, "alias", alias)


def link_notes(pages: Iterable[Page]) -> list[Note]:
    """Return a note for each id that these pages link to."""
    return [_note(id_, "links", found.counts, found.samples) for id_, found in gather(pages).items()]


@dataclass
class Joined:
    """The entities of one bucket, and the counts of their links."""

    entities: list[Entity]
    links: int
    unknown_links: int
    """Links to ids that are not entities of the corpus."""
    repeats: list[str] = field(default_factory=list)
    """A warning for each id that has the same record twice."""


def repeated_id(entity_id: str, places: str) -> InputError:
    """Return the error for an id that has different records at these places."""
    return InputError(
        f"the id {entity_id!r} has two different records, at {places}. Remove one or change its id. "
        "If each row gives one of an entity's names, add --join-synonyms."
    )


def join(notes: Iterable[Note], source: str | None) -> Joined:
    """Return one bucket's entities, by id. `source` names the counts, and is None without documents."""
    records: dict[str, tuple[str, str]] = {}
    aliases: defaultdict[str, set[str]] = defaultdict(set)
    linking: defaultdict[str, list[Any]] = defaultdict(list)
    repeats = []
    for note in notes:
        entity_id = note["id"]
        body = pydantic_core.from_json(note["body"])
        if note["kind"] == "alias":
            aliases[entity_id].update(body)
        elif note["kind"] == "links":
            linking[entity_id].append(body)
        elif entity_id not in records:
            records[entity_id] = body
        else:
            first = records[entity_id]
            places = " and at ".join(sorted([first[0], body[0]], key=lambda place: (len(place), place)))
            if first[1] != body[1]:
                raise repeated_id(entity_id, places)
            repeats.append(f"The id {entity_id!r} has the same record at {places}. It is kept once.")
    entities = []
    for entity_id, (_, record) in sorted(records.items()):
        entity = Entity.model_validate_json(record)
        entity.aliases += sorted(aliases[entity_id].difference(entity.aliases))
        entities.append(
            entity if source is None else with_evidence(entity, Evidence.of(linking[entity_id]), source)
        )
    totals = {id_: sum(sum(counts.values()) for counts, _ in found) for id_, found in linking.items()}
    links = sum(total for id_, total in totals.items() if id_ in records)
    return Joined(entities, links, sum(totals.values()) - links, repeats)

"""A shard: all that linking reads about some Lance fragments. Immutable, and memory-mapped once saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from kbexpand.records.core import OSM_OBJECTS, Entity, popularity_of, surface_counts
from kbexpand.store.arrays import load_array
from kbexpand.store.hash_index import attribute_texts, build_hash_index, look_up
from kbexpand.store.label_index import LabelIndex
from kbexpand.store.name_index import NameIndex
from kbexpand.store.name_table import NameTable
from kbexpand.store.rows import Row, combine, hash64
from kbexpand.store.shard_folders import sealed_folder
from kbexpand.store.vector_index import Embeddings, ExactIndex, VectorIndex, load_index
from kbexpand.store.word_index import WordIndex

FACTS = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "deleted": pa.bool_(),
        "redirect": pa.string(),
        "name": pa.string(),
        "place": pa.large_string(),  # The JSON of `location` and `members`, where there is either.
        "extras": pa.large_string(),  # Likewise of `attributes` and `same_as`.
        "links": pa.int64(),  # Null when no source has counted them.
        "popularity": pa.float64(),
        "static": pa.bool_(),
        "described": pa.bool_(),
        "sentences": pa.int32(),  # Those that the hyperlink encoder read.
        "evidence": pa.int32(),  # All its sentences.
        "aliases": pa.int32(),
        "is_place": pa.bool_(),
        "lat": pa.float64(),
        "lon": pa.float64(),
    }
)


def _facts(row: Row) -> dict[str, object]:
    facts: dict[str, object] = {"id": row.id, "source": row.source, "deleted": row.entity is None}
    facts["redirect"] = row.redirect and row.redirect.redirect
    if row.label:
        facts.update(name=row.label.surface, redirect=row.label.entity)
        extras = row.label.model_dump_json(exclude={"label", "entity", "also"}, exclude_defaults=True)
        facts["extras"] = None if extras == "{}" else extras
    entity = row.entity
    if entity is not None:
        facts.update(
            name=entity.name,
            links=surface_counts(entity).total() if entity.counts else None,
            popularity=popularity_of(entity),
            static=row.vectors.static is not None,
            described=is_described(entity),
            sentences=row.vectors.sentences,
            evidence=len(entity.sentences),
            aliases=len(entity.aliases),
            is_place=_is_place(entity),
            **dict(entity.location or {}),
        )
        if entity.location or entity.members:
            facts["place"] = entity.model_dump_json(include={"location", "members"}, exclude_defaults=True)
        if entity.attributes or entity.same_as:
            facts["extras"] = entity.model_dump_json(include={"attributes", "same_as"})
    return facts


def is_described(entity: Entity) -> bool:
    """Return whether the description encoder reads more of an entity than its name."""
    return bool(entity.description.strip() or entity.attributes)


def _is_place(entity: Entity) -> bool:
    """Some areas of GeoNames, and some groups of OpenStreetMap, have no location."""
    of_osm = any(member.startswith(OSM_OBJECTS) for member in entity.members[:1])
    return bool(entity.location) or of_osm or entity.attributes.get("kind") in ("country", "admin1", "admin2")


def _named(row: Row) -> Entity | None:
    if row.redirect and row.redirect.name:
        return Entity(id=row.id, name=row.redirect.name)
    return row.entity


def entity_embeddings(vectors: np.ndarray) -> Embeddings:
    """Return a shard's vectors as its index of entities reads them."""
    return Embeddings("entities", vectors, combine)


def save_facts(facts: pa.RecordBatch, folder: Path) -> None:
    """Write the facts into a shard's folder."""
    with pa.ipc.new_file(str(folder / "facts.arrow"), FACTS) as writer:
        writer.write(facts)


@dataclass(frozen=True, eq=False)
class Shard:
    """The facts, vectors and indexes of some rows."""

    facts: pa.RecordBatch
    ids: np.ndarray
    attributes: np.ndarray
    """These two are hash indexes."""
    names: NameIndex
    name_table: NameTable
    words: WordIndex
    vectors: np.ndarray
    """[rows, 2, width] in half precision: the static or description vector, then the hyperlink one or 0."""
    index: VectorIndex

    @classmethod
    def build(cls, rows: Sequence[Row], width: int) -> "Shard":
        """Return the shard of these rows, in memory."""
        rows = [row.with_labels() for row in rows]
        vectors = np.zeros((len(rows), 2, width), np.float16)
        for pair, row in zip(vectors, rows, strict=True):
            first = row.vectors.description if row.vectors.static is None else row.vectors.static
            for slot, vector in enumerate((first, row.vectors.hyperlink)):
                if vector is not None:
                    pair[slot] = vector
        attributes = (
            (text, number)
            for number, row in enumerate(rows)
            for attribute in (row.entity.attributes.items() if row.entity else ())
            for text in attribute_texts(*attribute)
        )
        return cls(
            pa.RecordBatch.from_pylist([_facts(row) for row in rows], FACTS),
            build_hash_index((row.id, number) for number, row in enumerate(rows)),
            build_hash_index(attributes),
            NameIndex.build([_named(row) for row in rows]),
            NameTable.build(rows, width),
            WordIndex.build([row.entity for row in rows]),
            vectors,
            ExactIndex.build(entity_embeddings(vectors)),
        )

    @classmethod
    def load(cls, folder: Path) -> "Shard":
        """Map a saved shard."""
        vectors = load_array(folder / "vectors.npy")
        return cls(
            pa.ipc.open_file(pa.memory_map(str(folder / "facts.arrow"))).get_batch(0),
            load_array(folder / "ids.npy"),
            load_array(folder / "attributes.npy"),
            NameIndex.load(folder / "names.marisa"),
            NameTable.load(folder),
            WordIndex.load(folder),
            vectors,
            load_index(folder, entity_embeddings(vectors)),
        )

    def save(self, folder: Path) -> None:
        """Write it as a folder that appears whole."""
        assert isinstance(self.index, ExactIndex), "a merged shard is written index by index"
        with sealed_folder(folder) as draft:
            save_facts(self.facts, draft)
            np.save(draft / "ids.npy", self.ids)
            np.save(draft / "attributes.npy", self.attributes)
            self.names.save(draft / "names.marisa")
            self.name_table.save(draft)
            self.words.save(draft)
            np.save(draft / "vectors.npy", self.vectors)
            self.index.save(draft)

    @cached_property
    def marks(self) -> np.ndarray:
        """The rows that are not entities, but marks of deletion, redirects, labels and waiting layers."""
        deleted = self.facts["deleted"]
        return deleted.to_numpy(zero_copy_only=False) if deleted.true_count else np.zeros(len(deleted), bool)

    @cached_property
    def labels(self) -> LabelIndex:
        """The index of its labels."""
        return LabelIndex(self.facts, self.marks)

    @cached_property
    def pointers(self) -> dict[str, list[int]]:
        """For each id, the rows of the redirects and labels that name it."""
        marked = np.flatnonzero(self.marks)
        pointers: dict[str, list[int]] = {}
        for row, target in zip(marked.tolist(), self.facts["redirect"].take(marked).to_pylist(), strict=True):
            if target is not None:
                pointers.setdefault(target, []).append(row)
        return pointers

    @cached_property
    def has_places(self) -> bool:
        """Whether any of its rows is a place."""
        return bool(self.facts["is_place"].true_count)

    def find(self, ids: Sequence[str], hashes: np.ndarray) -> list[tuple[str, int]]:
        """Return those of `ids` that this shard holds, each with its row."""
        hits, rows = look_up(self.ids, hashes)
        held = self.facts["id"].take(rows).to_pylist() if len(rows) else ()
        found = zip(held, hits.tolist(), rows.tolist(), strict=True)
        return [(id_, row) for id_, hit, row in found if id_ == ids[hit]]

    def with_attribute(self, name: str, values: JsonValue) -> np.ndarray:
        """Return which rows have this value, or one of this list."""
        marked = np.zeros(len(self.facts), bool)
        hashes = np.array([hash64(text) for text in attribute_texts(name, values)], np.int64)
        marked[look_up(self.attributes, hashes)[1]] = True
        return marked

    def with_fact(self, name: str, values: Sequence[str | bool]) -> np.ndarray:
        """Return which rows have one of these values of a fact."""
        wanted = pa.array(values, FACTS.field(name).type)
        return pc.is_in(self.facts[name], wanted).to_numpy(zero_copy_only=False)

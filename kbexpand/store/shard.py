"""A shard: all that linking reads about one Lance fragment. Immutable, and memory-mapped once saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa

from kbexpand.folders import whole_folder
from kbexpand.records import surface_counts
from kbexpand.store.name_index import NameIndex
from kbexpand.store.rows import Row, combine, hash64

FACTS = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "deleted": pa.bool_(),
        "name": pa.string(),
        "place": pa.string(),  # The JSON of `location` and `members`, where there is either.
        "links": pa.int64(),  # Null when no source has counted them.
        "popularity": pa.float64(),
        "static": pa.bool_(),
        "described": pa.bool_(),
        "sentences": pa.int32(),
    }
)


def _facts(row: Row) -> dict[str, object]:
    facts: dict[str, object] = {"id": row.id, "source": row.source, "deleted": row.entity is None}
    if (entity := row.entity) is not None:
        facts.update(
            name=entity.name,
            links=surface_counts(entity).total() if entity.counts else None,
            popularity=entity.popularity,
            static=row.vectors.static is not None,
            described=bool(entity.description.strip() or entity.attributes),
            sentences=row.vectors.sentences,
        )
        if entity.location or entity.members:
            facts["place"] = entity.model_dump_json(include={"location", "members"}, exclude_defaults=True)
    return facts


@dataclass(frozen=True, eq=False)
class Shard:
    facts: pa.RecordBatch
    ids: np.ndarray
    """[2, rows]: the ids' hashes in order, and the row of each."""
    names: NameIndex
    vectors: np.ndarray
    """[rows, 2, width] in half precision: the static or description vector, then the hyperlink one or 0."""
    index: faiss.Index
    """B‴ under inner product."""

    @classmethod
    def build(cls, rows: Sequence[Row], width: int) -> "Shard":
        vectors = np.zeros((len(rows), 2, width), np.float16)
        for pair, row in zip(vectors, rows, strict=True):
            first = row.vectors.description if row.vectors.static is None else row.vectors.static
            for slot, vector in enumerate((first, row.vectors.hyperlink)):
                if vector is not None:
                    pair[slot] = vector
        index = faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        index.add(combine(vectors))
        hashes = np.array([hash64(row.id) for row in rows], np.int64)
        order = np.argsort(hashes)
        facts = pa.RecordBatch.from_pylist([_facts(row) for row in rows], FACTS)
        names = NameIndex.build([row.entity for row in rows])
        return cls(facts, np.stack([hashes[order], order]), names, vectors, index)

    @classmethod
    def load(cls, folder: Path) -> "Shard":
        return cls(
            pa.ipc.open_file(pa.memory_map(str(folder / "facts.arrow"))).get_batch(0),
            np.asarray(np.load(folder / "ids.npy", mmap_mode="r")),
            NameIndex.load(folder / "names.marisa"),
            np.asarray(np.load(folder / "vectors.npy", mmap_mode="r")),
            faiss.read_index(str(folder / "rows.faiss"), faiss.IO_FLAG_MMAP_IFC),
        )

    def save(self, folder: Path) -> None:
        with whole_folder(folder) as draft:
            with pa.ipc.new_file(str(draft / "facts.arrow"), FACTS) as writer:
                writer.write(self.facts)
            np.save(draft / "ids.npy", self.ids)
            self.names.save(draft / "names.marisa")
            np.save(draft / "vectors.npy", self.vectors)
            faiss.write_index(self.index, str(draft / "rows.faiss"))

    def find(self, ids: Sequence[str], hashes: np.ndarray) -> list[tuple[str, int]]:
        """Those of `ids` that this shard holds, each with its row."""
        firsts, lasts = self.ids[0].searchsorted(hashes), self.ids[0].searchsorted(hashes, side="right")
        return [
            (ids[hit], row)
            for hit in np.flatnonzero(lasts > firsts).tolist()
            for row in self.ids[1, firsts[hit] : lasts[hit]].tolist()
            if self.facts["id"][row].as_py() == ids[hit]
        ]

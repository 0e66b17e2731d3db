"""The entities of B′, in mapped Arrow files. A million of them would not fit in each worker as objects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.row_encoder import static_key
from kbexpand.records.core import Entity, surface_counts, to_json
from kbexpand.sources.corpus import parse_entities
from kbexpand.store.name_index import name_keys
from kbexpand.text.folding import folded_key

FREQUENT = pa.schema(
    {
        "row": pa.int64(),
        "key": pa.int64(),  # Its `static_key`.
        "links": pa.int64(),
        "sentences": pa.int64(),
        "names": pa.list_(pa.struct({"key": pa.large_string(), "links": pa.int64()})),
        "record": pa.large_string(),
    }
)


def frequent_table(entities: Iterable[tuple[int, Entity]], with_names: bool) -> pa.Table:
    """Each entity with its row of B′. Only a recipe that tells rivals apart needs their names."""
    records = [
        {
            "row": row,
            "key": static_key(entity),
            "links": surface_counts(entity).total(),
            "sentences": len(entity.sentences),
            "names": list(_links_by_name(entity).items()) if with_names else [],
            "record": to_json(entity),
        }
        for row, entity in entities
    ]
    return pa.Table.from_pylist(records, FREQUENT)


def _links_by_name(entity: Entity) -> Counter[str]:
    links = Counter(dict.fromkeys(name_keys(entity), 0))
    for surface, count in surface_counts(entity).items():
        links[folded_key(surface)] += count
    return links


class FrequentEntities(Sequence[Entity]):
    """In the order of their rows. An entity is parsed only when it is asked for."""

    def __init__(self, table: pa.Table, order: np.ndarray | None = None) -> None:
        if "row" not in table.column_names:  # A run of format 1 kept only the records, in their order.
            table = frequent_table(enumerate(parse_entities(table)), with_names=True)
        self._table = table
        self._order = np.argsort(table["row"].to_numpy()) if order is None else order

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, rows: int) -> Entity: ...
    @overload
    def __getitem__(self, rows: slice) -> "FrequentEntities": ...
    def __getitem__(self, rows: int | slice) -> "Entity | FrequentEntities":
        if isinstance(rows, slice):
            return FrequentEntities(self._table, self._order[rows])
        return Entity.model_validate_json(self._table["record"][self._order[rows]].as_py())

    def column(self, name: str) -> np.ndarray:
        """One of the numbers of `FREQUENT`, for each entity."""
        return self._table[name].to_numpy()[self._order]

    def rivals(self) -> dict[str, Counter[int]]:
        """For each name that several of these entities have, their links under it, by their place here."""
        names = self._table["names"].take(self._order)
        claims = pa.Table.from_struct_array(pc.list_flatten(names))
        claims = claims.append_column("row", pc.list_parent_indices(names))
        counts = claims.group_by("key").aggregate([("row", "count")]).filter(pc.field("row_count") > 1)
        rivals: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for claim in claims.filter(pc.is_in(claims["key"], counts["key"].combine_chunks())).to_pylist():
            rivals[claim["key"]][claim["row"]] = claim["links"]
        return dict(rivals)

"""The rarer entities that compete for a name. Pretraining tells them from their rivals in B′."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.core import Entity, surface_counts
from kbexpand.text.folding import folded_key
from kbexpand.text.names import unqualified

CLAIMS = pa.schema({"key": pa.large_string(), "id": pa.large_string(), "links": pa.float64()})
_TITLE = 0.3
"""What having a name is worth, in links from it."""


def claims(entities: Iterable[Entity]) -> pa.Table:
    """Each described entity's links by name. The row of a bare name has no meaning to tell apart."""
    rows = []
    for entity in entities:
        if entity.description:
            links = Counter[str]()
            for surface, count in surface_counts(entity).items():
                links[folded_key(surface)] += count
            title = folded_key(unqualified(entity.name))
            rows += [
                {"key": key, "id": entity.id, "links": links[key] + _TITLE * (key == title)}
                for key in links.keys() | {title}
            ]
    return pa.Table.from_pylist(rows, CLAIMS)


def contested_ids(all_claims: pa.Table, count: int, besides: set[str]) -> list[str]:
    """The entities with the most links that are matched by other entities' links from the same names."""
    table = all_claims.join(all_claims.group_by("key").aggregate([("links", "sum")]), "key")
    matched = pc.min_element_wise(table["links"], pc.subtract(table["links_sum"], table["links"]))
    totals = pa.table({"id": table["id"], "matched": matched}).group_by("id").aggregate([("matched", "sum")])
    totals = totals.set_column(1, "matched", pc.round(totals["matched_sum"], 3))
    ranked = totals.filter(pc.field("matched") > 0).sort_by([("matched", "descending"), ("id", "ascending")])
    return [id_ for id_ in ranked["id"][: count + len(besides)].to_pylist() if id_ not in besides][:count]

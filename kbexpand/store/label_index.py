"""The labels of one shard, by their surfaces. It is made from the shard's facts when it is first needed."""

from collections import defaultdict
from collections.abc import Iterable

import marisa_trie
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.text.folding import folded_key

LONGEST_SURFACE = 200
"""A longer surface is not looked for in raw text."""


class LabelIndex:
    """A label's row is no entity. Its `name` is its surface, and its `redirect` is its entity, if any."""

    def __init__(self, facts: pa.RecordBatch, marks: np.ndarray) -> None:
        marked = np.flatnonzero(marks)
        named = pc.is_valid(facts["name"].take(marked)).to_numpy(zero_copy_only=False)
        self.rows = marked[named]
        self.entities: dict[int, str | None] = {}
        self.by_key: defaultdict[str, list[int]] = defaultdict(list)
        surfaces = []
        columns = (facts[name].take(self.rows).to_pylist() for name in ("name", "redirect"))
        for row, surface, entity in zip(self.rows.tolist(), *columns, strict=True):
            self.entities[row] = entity
            self.by_key[folded_key(surface)].append(row)
            surfaces.append(surface)
        self.spellings = spelling_trie(surfaces)


def spelling_trie(surfaces: Iterable[str]) -> marisa_trie.Trie:
    """Return a trie of these surfaces, in lower case and with single spaces."""
    spellings = (" ".join(surface.casefold().split()) for surface in surfaces)
    return marisa_trie.Trie(spelling for spelling in spellings if len(spelling) <= LONGEST_SURFACE)

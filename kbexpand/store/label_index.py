"""The labels of one shard, by their surfaces. It is made from the shard's facts when it is first needed."""

from collections import defaultdict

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
        is_recent = pc.match_substring(facts["extras"].take(self.rows), '"namesakes":').fill_null(False)
        self.before_format_4 = self.rows[~is_recent.to_numpy(zero_copy_only=False)]
        self.entities: dict[int, str | None] = {}
        self.by_key: defaultdict[str, list[int]] = defaultdict(list)
        spellings = set()
        columns = (facts[name].take(self.rows).to_pylist() for name in ("name", "redirect"))
        for row, surface, entity in zip(self.rows.tolist(), *columns, strict=True):
            self.entities[row] = entity
            self.by_key[folded_key(surface)].append(row)
            if len(spelling := " ".join(surface.split())) <= LONGEST_SURFACE:
                spellings |= {spelling, spelling[0].upper() + spelling[1:]}  # It may open a sentence.
        self.spellings = marisa_trie.Trie(spellings)

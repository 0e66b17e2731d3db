"""The ways in which the benchmark changes labelled sets and knowledge bases."""

from collections.abc import Iterable, Sequence

import numpy as np

from kbexpand import Document
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import Part, View


def without_candidates(documents: Iterable[Document]) -> list[Document]:
    return [
        d.model_copy(
            update={"mentions": [m.model_copy(update={"candidates": None}) for m in d.mentions or ()]}
        )
        for d in documents
    ]


def without(view: View, ids: Sequence[str]) -> View:
    return view.only(lambda shard: ~shard.with_fact("id", ids))


def with_rows(view: View, rows: Sequence[Row], width: int) -> View:
    """The view as if these had been registered."""
    return View(view.parts | {max(view.parts) + 1: Part(Shard.build(rows, width), np.ones(len(rows), bool))})

"""Matching a data frame of pandas, Polars or Arrow with a catalogue."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from kbexpand.files.s3 import any_path
from kbexpand.kb.api import KnowledgeBase
from kbexpand.kb.engine import Engine
from kbexpand.kb.matching import (
    catalogue_entities,
    is_knowledge_base,
    match_columns,
    match_documents,
    names_apart,
    table_documents,
    temporary_catalogue,
)
from kbexpand.records.core import parse
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions
from kbexpand.sources.inputs.columns import MissingColumns
from kbexpand.sources.inputs.tables import frame_table, frame_with_columns
from kbexpand.store.store import Store

Frame = TypeVar("Frame")


def match(
    rows: Frame,
    catalogue: Any,
    *,
    on: str = "name",
    pairs: Mapping[str, str] | None = None,
    require: Sequence[str] = (),
    one_to_one: bool = False,
    min_score: float | None = None,
    sources: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    model: str | os.PathLike[str] | None = None,
) -> Frame:
    """Return `rows` with the columns of each row's match, its score and the runner-up. It starts no Ray.

    `rows` is a pandas, Polars or Arrow table, whose column `on` holds the names. `catalogue` is such a table,
    a `KnowledgeBase`, or the path of one or of a file. `pairs` gives the catalogue's column for a header that
    differs, and the columns in `require` must agree. With `one_to_one`, no entity matches two rows. `model`
    is for a catalogue that is no knowledge base yet. The other options are those of `link`.
    """
    try:
        table = frame_table(rows, "rows", [on])
    except MissingColumns as error:
        raise MissingColumns(f"{error} Give the column of names as on=.") from None
    given = {"pairs": pairs or {}, "require": require, "one_to_one": one_to_one, "min_score": min_score}
    options = parse(MatchOptions, given | {"sources": sources, "where": where or {}}, "match")
    documents = table_documents(table, on, options)
    names, options = names_apart(on, options)
    with _opened(catalogue, names, model) as engine:
        snapshot = engine.store.snapshot()
        matched = match_documents(engine, snapshot, documents, options)
        return frame_with_columns(rows, match_columns(matched.documents, snapshot, table.headers))


@contextmanager
def _opened(catalogue: Any, on: str, model: str | os.PathLike[str] | None) -> Iterator[Engine]:
    path = any_path(catalogue) if isinstance(catalogue, str | os.PathLike) else None
    if isinstance(catalogue, KnowledgeBase) or (path and is_knowledge_base(path)):
        if model:
            raise InputError("match: a knowledge base has its model. Leave out model=.")
        yield Engine(Store(path)) if path else catalogue._engine
        return
    source = path if isinstance(path, Path) else frame_table(catalogue, "catalogue")
    with temporary_catalogue(catalogue_entities(source, on=on), model) as engine:
        yield engine

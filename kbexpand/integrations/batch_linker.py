"""A linker for `map_batches` in Ray Data. It needs no Ray itself."""

import os
from typing import Any, Unpack

import pyarrow as pa

from kbexpand.files.s3 import any_path
from kbexpand.kb.engine import Engine
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, load_object, parse
from kbexpand.records.errors import InputError
from kbexpand.records.linked import flat_link
from kbexpand.records.matching import MatchOptions
from kbexpand.records.options import LinkKeywords
from kbexpand.store.store import Store

_FIELDS = {"start": pa.int64(), "end": pa.int64(), "mention": pa.string(), "id": pa.string()}
_FIELDS |= {"name": pa.string(), "score": pa.float64(), "lat": pa.float64(), "lon": pa.float64()}
_LINKS = pa.list_(pa.struct(_FIELDS))


class Linker:
    """Each actor opens the knowledge base once, and links every batch at its newest version."""

    def __init__(
        self,
        kb: str | os.PathLike[str],
        column: str = "text",
        *,
        records: bool = False,
        **options: Unpack[LinkKeywords],
    ) -> None:
        """`column` holds texts or, with `records`, documents as JSON. `options` are those of `link`."""
        self._engine = Engine(Store(any_path(kb)))
        self._column = column
        self._records = records
        self._options = parse(MatchOptions, options, "Linker")
        if not records and (self._options.top_k or self._options.explain or self._options.include):
            raise InputError("Linker: top_k, explain and include have no column. Give records=True.")

    def __call__(self, batch: Any) -> pa.Table:
        """The batch with `links` and `kb_version`. With `records`, `links` is the linked document as JSON."""
        table = pa.table(batch)
        if self._column not in table.column_names:
            raise InputError(
                f"Linker: no column is named {self._column!r}. Give one of {table.column_names}."
            )
        links = list[Any]()
        versions = list[int]()
        for documents in filter(None, in_batches(self._documents(table))):
            linked, version = self._engine.link_newest(documents, self._options)
            links += map(self._cell, linked)
            versions += [version] * len(linked)
        table = table.drop_columns([name for name in ("links", "kb_version") if name in table.column_names])
        table = table.append_column("links", pa.array(links, pa.large_string() if self._records else _LINKS))
        return table.append_column("kb_version", pa.array(versions, pa.int64()))

    def _documents(self, table: pa.Table) -> list[Document]:
        cells = table[self._column].to_pylist()
        place = f"the column {self._column!r}"
        if self._records:
            return [
                parse(Document, load_object(cell or "", place, "Give documents."), place) for cell in cells
            ]
        spans = table["mentions"].to_pylist() if "mentions" in table.column_names else [None] * len(cells)
        records = ({"text": text or "", "mentions": given} for text, given in zip(cells, spans, strict=True))
        return [parse(Document, record, place) for record in records]

    def _cell(self, document: Document) -> Any:
        if self._records:
            return document.model_dump_json(exclude_unset=True)
        return [flat_link(document, mention) for mention in document.mentions or ()]

"""Matching a table for the web page, which shows each row beside its candidates and saves the choices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kbexpand.kb.engine import Engine
from kbexpand.kb.matching import (
    catalogue_entities,
    match_columns,
    match_documents,
    table_documents,
    temporary_catalogue,
)
from kbexpand.linking.columns.kinds import members
from kbexpand.linking.columns.records import row_values
from kbexpand.records.core import Agreement, Document, Entity, Link
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions
from kbexpand.records.mention_types import field
from kbexpand.service.operations import MatchRequest, NamedTable
from kbexpand.service.uploads import in_page_terms
from kbexpand.sources.inputs.columns import column_key
from kbexpand.sources.inputs.tables import Table, table_bytes
from kbexpand.store.snapshot import Snapshot

_SHOWN = 3
_WORTH_SHOWING = 0.005
"""The least score of a candidate after the first two."""
_NEAR = 0.6
"""The similarity from which two texts are shown as near, even where that is no evidence."""
_OPTIONS = MatchOptions(top_k=_SHOWN)
_ROWS_PER_ITEM = 10
"""A table may have this many rows for each document that a request may have."""


def match_table(engine: Engine, snapshot: Snapshot, request: MatchRequest, max_items: int) -> dict[str, Any]:
    """Return each row's candidates, and for each choice among them its `line` of the joined CSV."""
    most = _ROWS_PER_ITEM * max_items
    for given in (request.rows, request.catalogue):
        if given and len(given.rows) > most:
            raise InputError(f"{given.name}: has over {most:,} rows. Split it, or use `kbexpand match`.")
    table = _table(request.rows)
    documents = table_documents(table, request.rows.on, _OPTIONS)
    with _catalogue(engine, snapshot, request.catalogue) as (matcher, version):
        linked = match_documents(matcher, version, documents, _OPTIONS).documents
        candidates = [
            _candidates(document, request.decided.get(number), version)
            for number, document in enumerate(linked)
        ]
        header, lines = _joined_lines(table, linked, candidates, version)
        stored = version.get({link.id for links in candidates for link in links})
    rows = []
    for number, (document, links) in enumerate(zip(linked, candidates, strict=True)):
        link = document.mentions[0].link if document.mentions else None
        choice = link and link.id
        if number in request.decided:
            choice = _survivor(request.decided[number], snapshot)
        shown = [_shown(one, stored[one.id].entity, table.headers) | {"line": next(lines)} for one in links]
        none = max(0, 1 - sum(one.score for one in links))
        rows.append({"candidates": shown, "choice": choice, "none": none, "line": next(lines)})
    return {"header": header, "rows": rows}


def _table(given: NamedTable) -> Table:
    if any(len(row) != len(given.headers) for row in given.rows) or given.on not in given.headers:
        raise InputError(f"{given.name}: each row needs a cell for each header, and `on` must be a header.")
    return Table(given.headers, given.rows)


@contextmanager
def _catalogue(
    engine: Engine, snapshot: Snapshot, given: NamedTable | None
) -> Iterator[tuple[Engine, Snapshot]]:
    """Give the knowledge base, or one that holds the other table for as long as the block lasts."""
    if given is None:
        yield engine, snapshot
        return
    try:
        entities = catalogue_entities(_table(given), on=given.on)
    except InputError as error:
        raise InputError(f"{given.name}: {in_page_terms(error)}") from None
    with temporary_catalogue(entities) as temporary:
        yield temporary, temporary.store.snapshot()


def _survivor(entity_id: str | None, snapshot: Snapshot) -> str | None:
    """Return the id that an entity has now, or None if it is gone."""
    row = snapshot.entity_row(entity_id) if entity_id else None
    return row.id if row else None


def _candidates(document: Document, decided: str | None, snapshot: Snapshot) -> list[Link]:
    """Return those that are shown. One that the user has chosen stays among them, whatever its score now."""
    alternatives = field(document.mentions[0], "alternatives") if document.mentions else []
    links = [link for place, link in enumerate(alternatives) if place < 2 or link.score >= _WORTH_SHOWING]
    chosen = _survivor(decided, snapshot)
    if chosen and all(link.id != chosen for link in links):
        name = snapshot.fact(snapshot.resolve([chosen])[chosen], "name")
        return [*links[: _SHOWN - 1], Link(id=chosen, name=name, score=0)]
    return links


def _joined_lines(
    table: Table, documents: Sequence[Document], candidates: Sequence[list[Link]], snapshot: Snapshot
) -> tuple[str, Iterator[str]]:
    """Return the header's line, and then for each row the line of each candidate and that of no match."""
    rows = []
    choices = []
    for cells, document, links in zip(table.rows, documents, candidates, strict=True):
        for link in (*links, None):
            mentions = [mention.model_copy(update={"link": link}) for mention in document.mentions or ()]
            rows.append(cells)
            choices.append(document.model_copy(update={"mentions": mentions}))
    joined = Table(table.headers, rows).with_columns(match_columns(choices, snapshot, table.headers))

    def as_csv(some: list[list[Any]]) -> str:
        return table_bytes(Table(joined.headers, some, made=joined.made), ".csv").decode("utf-8-sig").rstrip()

    header = as_csv([])
    return header, (as_csv([row]).removeprefix(header).lstrip() for row in joined.rows)


def _shown(link: Link, entity: Entity | None, headers: Sequence[str]) -> dict[str, Any]:
    """Return a candidate with its value beside each of the row's columns, and with its `other` values."""
    by_column = {agreement.column: agreement for agreement in link.columns or ()}
    keys = list(map(column_key, headers))
    axes = set(keys) - row_values(dict.fromkeys(keys)).keys()  # These two are compared as one location.
    cells = [_cell(by_column.get("location" if key in axes else key)) for key in keys]
    compared = {agreement.attribute for agreement in by_column.values()}
    other = [entity.description] if entity and entity.description else []
    attributes = entity.attributes if entity else {}
    for name, value in attributes.items():
        if name.casefold() not in compared and members(value):
            other.append(f"{name}: {', '.join(members(value))}")
    return {"id": link.id, "name": link.name, "score": link.score, "cells": cells, "other": " · ".join(other)}


def _cell(agreement: Agreement | None) -> dict[str, str]:
    if agreement is None:
        return {}
    value = ", ".join(members(agreement.value))
    if agreement.similarity is None:
        return {"value": value}
    if agreement.similarity == 1:
        return {"value": value, "verdict": "agrees"}
    is_near = agreement.weight > 0 or (agreement.kind == "text" and agreement.similarity >= _NEAR)
    return {"value": value, "verdict": "near" if is_near else "differs"}

"""Matching a table's rows with entities, and the columns that say what was found."""

import heapq
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from kbexpand.files.progress import counting
from kbexpand.files.s3 import AnyPath, S3Path
from kbexpand.kb.base_choice import base_for
from kbexpand.kb.engine import Engine
from kbexpand.kb.install import create_with
from kbexpand.kb.writer import Writer
from kbexpand.linking.columns.fitting import fit, sample_step
from kbexpand.linking.columns.records import row_values
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Entity, Link, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions, Weights
from kbexpand.records.mention_types import field
from kbexpand.sources.catalogue import read_catalogue
from kbexpand.sources.grouping import repeated_id
from kbexpand.sources.inputs.columns import Layout, MissingColumns, column_key, distinct_keys
from kbexpand.sources.inputs.entities import table_entities
from kbexpand.sources.inputs.rows import row_document
from kbexpand.sources.inputs.tables import Table
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_COMMIT = 10_000
_ALTERNATIVES = 10
"""The candidates among which a row chooses again, if another row takes its entity."""
_SEEN = 1000
"""The entities that tell which columns a catalogue has, beside those that are matched."""
_SCORE = "match_score"
_RUNNER_UP = ("runner_up_id", "runner_up_name", "runner_up_score")

LinkBatches = Callable[[Iterable[list[Document]], MatchOptions], Iterable[list[Document]]]


class Matched(NamedTuple):
    """Linked rows, and how their columns were paired and weighed."""

    documents: list[Document]
    weights: Weights


def table_documents(table: Table, on: str, options: MatchOptions) -> list[Document]:
    """Return the document of each row, once the options are known to name columns that the table has."""
    keys = distinct_keys(table.headers)
    for header in (*options.pairs, *options.require):
        if column_key(header) not in keys:
            raise InputError(f"the rows have no column {header!r}. Give one of {table.headers[:30]}.")
    for header in {"match_id", "match_name", _SCORE, *_RUNNER_UP}.intersection(keys):
        raise InputError(f"the rows have a column {header!r}, which matching adds. Rename or remove it.")
    return [row_document(row, on, f"row {number}") for number, row in enumerate(table.records(), 1)]


def names_apart(on: str, options: MatchOptions) -> tuple[str, MatchOptions]:
    """Return the catalogue's column of names, with which `on` may be paired, and the other options."""
    pairs = {column_key(header): attribute for header, attribute in options.pairs.items()}
    names = pairs.pop(column_key(on), on)
    return names, options.model_copy(update={"pairs": pairs})


def estimate_weights(
    engine: Engine, snapshot: Snapshot, sample: Sequence[Document], options: MatchOptions
) -> Weights:
    """Return the pairing and the weights for a table, of which these documents are a sample."""
    return fit(engine.installed.model(snapshot), snapshot, sample, options)


def describe(weights: Weights, documents: Iterable[Document]) -> str:
    """Return a line for each column of these rows, with what it is compared with and how much it counts."""
    lines = [
        f"  {pair.column} with {pair.attribute}, as {pair.kind}: "
        f"agreement weighs {pair.agreement:.2f}, disagreement {pair.disagreement:.2f}"
        for pair in weights.columns
    ]
    mentions = chain.from_iterable(document.mentions or () for document in documents)
    headers = dict.fromkeys(chain.from_iterable(row_values(mention.cells or {}) for mention in mentions))
    others = [header for header in headers if header not in {pair.column for pair in weights.columns}]
    opening = "Comparing the names, and" if lines else "Comparing only the names."
    return "\n".join([opening, *lines, *[f"Not compared: {', '.join(others)}"] * bool(others)])


def match_documents(
    engine: Engine,
    snapshot: Snapshot,
    documents: Sequence[Document],
    options: MatchOptions,
    link_batches: LinkBatches | None = None,
) -> Matched:
    """Link the rows of one table. `link_batches` does so elsewhere, once the weights are estimated here."""
    sample = documents[:: sample_step(len(documents))]
    weights = options.weights or estimate_weights(engine, snapshot, sample, options)
    log.info("%s", describe(weights, sample))
    top_k = max(options.top_k, _ALTERNATIVES if options.one_to_one else 2)
    options = options.model_copy(update={"weights": weights, "top_k": top_k})
    batches = in_batches(documents)
    done: Iterable[list[Document]] = (engine.link(snapshot, batch, options) for batch in batches)
    if link_batches:
        done = link_batches(batches, options)
    linked: list[Document] = []
    with counting("rows", len(documents)) as advance:
        for batch in done:
            linked += batch
            advance(len(batch))
    if options.one_to_one:
        threshold = engine.installed.model(snapshot).scorer.threshold
        least = 0 if options.always_link else float(threshold)
        mentions = [mention for document in linked for mention in document.mentions or ()]
        _assign(mentions, least if options.min_score is None else options.min_score)
    return Matched(linked, weights)


def _alternatives(mention: Mention) -> list[Link]:
    listed = field(mention, "alternatives")
    return listed if isinstance(listed, list) else []


def _assign(mentions: Sequence[Mention], least: float) -> None:
    """Give each entity to the row that is surest of it. Another row's candidates then share what it had."""

    def claim(number: int, link: Link) -> tuple[float, float, int, Link]:
        """Scores are rounded, so between two that are sure the columns decide."""
        return -link.score, -sum(column.weight for column in link.columns or ()), number, link

    claims = [claim(number, mention.link) for number, mention in enumerate(mentions) if mention.link]
    heapq.heapify(claims)
    taken: set[str] = set()
    while claims:
        *_, number, link = heapq.heappop(claims)
        mention = mentions[number]
        mention.link = None if link.id in taken else link
        if mention.link:
            taken.add(link.id)
            continue
        free = [other for other in _alternatives(mention) if other.id not in taken]
        left = 1 - sum(other.score for other in _alternatives(mention) if other.id in taken)
        # Scores have four places, so a share of less than a thousandth is not known well.
        score = min(1, free[0].score / max(left, 0.001)) if free else 0
        if free and score >= least:
            heapq.heappush(claims, claim(number, free[0].model_copy(update={"score": round(score, 4)})))


def match_columns(
    documents: Sequence[Document], snapshot: Snapshot, taken: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """Return the columns that follow those of the rows. Their headers differ from those that are `taken`."""
    mentions = [document.mentions[0] if document.mentions else None for document in documents]
    links = [mention.link if mention else None for mention in mentions]
    rows = snapshot.get({link.id for link in links if link})
    cells = {id_: _entity_cells(row.entity) for id_, row in rows.items() if row.entity}
    seen = (_entity_cells(row.entity) for row in islice(snapshot.scan(), _SEEN) if row.entity)
    names = _in_order([*seen, *cells.values(), {"id": "", "name": ""}])
    reserved = [*taken, _SCORE]
    headers = distinct_keys([*reserved, *(f"match_{name}" for name in names)], str)[len(reserved) :]
    columns = {
        header: [
            cells.get(link.id, {"id": link.id, "name": link.name}).get(name) if link else None
            for link in links
        ]
        for header, name in zip(headers, names, strict=True)
    }
    columns[_SCORE] = [link.score if link else None for link in links]
    runners_up = [_runner_up(mention) if mention else None for mention in mentions]
    for header, name in zip(_RUNNER_UP, ("id", "name", "score"), strict=True):
        columns[header] = [getattr(link, name, None) for link in runners_up]
    return columns


def joined(table: Table, documents: Sequence[Document], snapshot: Snapshot) -> Table:
    """Return the table with the columns of each row's match."""
    return table.with_columns(match_columns(documents, snapshot, table.headers))


def _runner_up(mention: Mention) -> Link | None:
    return next(
        (link for link in _alternatives(mention) if not mention.link or link.id != mention.link.id), None
    )


def _entity_cells(entity: Entity) -> dict[str, Any]:
    fields = entity.model_dump(include={"id", "name", "aliases", "description", "same_as", "popularity"})
    cells = {name: value for name, value in fields.items() if value not in ("", [], None)}
    cells |= dict(entity.location or {})
    return cells | {name + " 2" * (name in cells): value for name, value in entity.attributes.items()}


def _in_order(records: Sequence[dict[str, Any]]) -> list[str]:
    """The keys of these records, in the order of the fullest, which is that of the catalogue's columns."""
    fullest_first = sorted(records, key=len, reverse=True)
    return list(dict.fromkeys(chain.from_iterable(fullest_first)))


def is_knowledge_base(catalogue: AnyPath) -> bool:
    """Return whether a catalogue is to be opened as one. Anything else is a file of entities."""
    return isinstance(catalogue, S3Path) or catalogue.is_dir()


def catalogue_entities(
    catalogue: Path | Table, layout: Layout | None = None, on: str = "name"
) -> list[Entity]:
    """Return the entities of a file or a table. Without a column of ids, their ids are their rows' numbers.

    Its names are in the column `on` or, if it has none, in `name`.
    """
    loose = replace(layout or Layout(), is_loose=True)
    is_named = any(name.lower() == "name" for name, _ in loose.columns)
    if column_key(on) != "name" and not is_named:
        try:
            return _read_distinct(catalogue, replace(loose, columns=(*loose.columns, ("name", on))))
        except MissingColumns:
            pass
    return _read_distinct(catalogue, loose)


def _read_distinct(catalogue: Path | Table, layout: Layout) -> list[Entity]:
    found: dict[str, tuple[str, Entity]] = {}
    records = (
        read_catalogue([catalogue], layout)
        if isinstance(catalogue, Path)
        else table_entities(catalogue, "catalogue", layout)
    )
    for place, entity in records:
        if isinstance(entity, Entity):
            first_place, first = found.setdefault(entity.id, (place, entity))
            if first != entity:
                raise repeated_id(entity.id, f"{first_place} and at {place}")
    if not found:
        name = catalogue if isinstance(catalogue, Path) else "the catalogue"
        raise MissingColumns(f"{name} has no entity. Give rows that have a name, in the column 'name'.")
    return [entity for _, entity in found.values()]


@contextmanager
def temporary_catalogue(
    entities: Sequence[Entity], model: str | os.PathLike[str] | None = None
) -> Iterator[Engine]:
    """Give a knowledge base of these entities, which goes with the block. Their language chooses its base."""
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        path = Path(scratch, "kb")
        create_with(path, os.fspath(model) if model else base_for(entities))
        engine = Engine(Store(path))
        with counting("entities", len(entities)) as advance:
            for start in range(0, len(entities), _COMMIT):
                some = entities[start : start + _COMMIT]
                Writer(engine.store, engine.installed).put(some)
                advance(len(some))
        yield engine

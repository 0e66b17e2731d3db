"""Filling a training run's folder from a corpus, with Ray Data.

Each task reads one part of the corpus and writes one part of the run. The driver sees only ids and counts,
and the few pages that are withheld.
"""

import heapq
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

import pyarrow as pa
import ray.data

from kbexpand.files.s3 import AnyPath
from kbexpand.model.base import Model
from kbexpand.pipelines.tasks import as_rows, carry_out, result_of
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import DOCUMENTS, Corpus, Page, entity_table, parse_entities, read_part
from kbexpand.sources.staging import uncollected
from kbexpand.training.frequent import frequent_table
from kbexpand.training.material import (
    KNOWN_ROWS,
    EntityFilter,
    WindowCutter,
    frequent_ids,
    page_key,
    pages_to_check,
    pages_to_withhold,
    rows_of,
)
from kbexpand.training.namesakes import CLAIMS, claims, contested_ids
from kbexpand.training.recipe import Recipe
from kbexpand.training.run_folder import RunDraft
from kbexpand.training.spans.corpus import FEWEST_PAGES, PAGE_CHARACTERS

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_CUTTING_SHARE = 0.05
"""Of `--minutes`. A run cannot read more windows than can be cut in this time, so the rest are left."""
_FEW_PARTS = 2
"""These many are read sooner than Ray's workers start."""


def prepare(corpus: Corpus, model: Model, recipe: Recipe, draft: RunDraft, minutes: float | None) -> None:
    """Write all that a run needs of a corpus into its draft."""
    draft.write_base(model)
    pages, for_spans = sample_pages(corpus, recipe)
    checked = pages_to_check(corpus, recipe)
    draft.write("checked", 0, pa.Table.from_pylist(pages[:checked], DOCUMENTS))
    draft.write("withheld", 0, pa.Table.from_pylist(pages[checked:], DOCUMENTS))
    named = DOCUMENTS.with_metadata({"source": corpus.name})
    draft.write("span-pages", 0, pa.Table.from_pylist(for_spans, named))
    linked = {m["entity"] for page in for_spans for m in page["mentions"] if m["end"] <= PAGE_CHARACTERS}

    choose = EntityFilter.of(pages, corpus.name, recipe.unseen)
    ids = frequent_ids(corpus, choose.withheld, recipe)
    frequent = len(ids)
    if recipe.pretraining.namesakes and frequent == recipe.rows:
        found = _map_parts(corpus.entity_parts, partial(_claims, choose))
        everything = pa.concat_tables([CLAIMS.empty_table(), *found])
        namesakes = contested_ids(everything, recipe.pretraining.namesakes, besides=set(ids.to_pylist()))
        ids = pa.concat_arrays([ids, pa.array(namesakes, ids.type)])
    with_names = bool(model.adapter or recipe.pretraining.rivals_weight)
    list(_map_parts(corpus.entity_parts, partial(_write_entities, draft, ids, choose, linked, with_names)))

    cut = WindowCutter(ids, set(map(page_key, pages)), model.tokenizer, recipe)
    deadline = time.time() + 60 * (minutes or math.inf) * _CUTTING_SHARE
    windows = sum(_map_parts(corpus.document_parts, partial(_write_windows, draft, cut, deadline)))
    if not windows:
        raise InputError(
            f"none of the documents that were read of {corpus.path} links to an entity of B′, so there is "
            "nothing to train on. Give more --minutes, or ingest more labelled --documents."
        )
    log.info("B′ has %s rows; %s windows; %s pages withheld", f"{frequent:,}", f"{windows:,}", len(pages))


def sample_pages(corpus: Corpus, recipe: Recipe) -> tuple[list[Page], list[Page]]:
    """Return the withheld pages, and the span model's: the linked ones with the lowest hashes.

    The first are withheld from all counts. Counted like the others, their answers would look familiar.
    """
    withheld = pages_to_withhold(corpus, recipe)
    wanted = withheld + recipe.spans.max_pages
    if not wanted:
        return [], []
    lowest = _map_parts(corpus.document_parts, partial(_lowest_keys, wanted))
    keys = set(heapq.nsmallest(wanted, chain.from_iterable(lowest)))
    found = chain.from_iterable(_map_parts(corpus.document_parts, partial(_pages_with, keys)))
    pages = heapq.nsmallest(wanted, found, page_key)
    unseen = set(recipe.unseen)
    pages = [
        page | {"mentions": [m for m in page["mentions"] if m["entity"] not in unseen]} for page in pages
    ]
    # A copy of a text must not be on both sides of a split.
    rest = list({page["text"]: page for page in pages if page["mentions"]}.values())
    scorers = {page["text"] for page in pages[:withheld]}
    rest = [page for page in rest if page["text"] not in scorers]
    return pages[:withheld], rest if len(rest) >= FEWEST_PAGES else []


def _linked_pages(part: AnyPath) -> Iterator[Page]:
    return (page for page in read_part(part).to_pylist() if page["mentions"])


def _lowest_keys(count: int, number: int, part: AnyPath) -> list[int]:
    return heapq.nsmallest(count, map(page_key, _linked_pages(part)))


def _pages_with(keys: set[int], number: int, part: AnyPath) -> list[Page]:
    return [page for page in _linked_pages(part) if page_key(page) in keys]


def _claims(choose: EntityFilter, number: int, part: AnyPath) -> pa.Table:
    return claims(choose.visible(parse_entities(read_part(part))))


def _write_entities(
    draft: RunDraft,
    ids: pa.Array,
    choose: EntityFilter,
    linked: set[str],
    with_names: bool,
    number: int,
    part: AnyPath,
) -> None:
    table = read_part(part)
    rows = rows_of(table["id"].to_pylist(), ids)
    if not choose.ids:  # With no withheld pages, the other entities need not even be parsed.
        table = table.filter([id_ in rows or id_ in linked for id_ in table["id"].to_pylist()])
    entities = parse_entities(table)
    frequent = ((rows[e.id], e) for e in choose.visible(entities) if e.id in rows)
    draft.write(
        "frequent",
        number,
        frequent_table(frequent, with_names),
    )
    others = [entity for entity in entities if rows.get(entity.id, KNOWN_ROWS) >= KNOWN_ROWS]
    draft.write("rivals", number, entity_table(choose(others) if choose.ids else []))
    draft.write("span-entities", number, entity_table(choose.visible(e for e in others if e.id in linked)))


def _write_windows(draft: RunDraft, cut: WindowCutter, deadline: float, number: int, part: AnyPath) -> int:
    if number >= _FEW_PARTS and time.time() > deadline:
        return 0
    windows = cut(_linked_pages(part))
    draft.write("windows", number, windows)
    return len(windows)


def _map_parts(parts: Sequence[AnyPath], function: Callable[[int, AnyPath], Result]) -> Iterator[Result]:
    """The function's result for each part and its number, in their order."""

    def on_part(numbered: tuple[int, AnyPath]) -> Result:
        with uncollected():
            return function(*numbered)

    if len(parts) <= _FEW_PARTS:
        return map(on_part, enumerate(parts))
    tasks = ray.data.from_items(as_rows(enumerate(parts)), override_num_blocks=len(parts))
    return map(result_of, tasks.map(lambda row: carry_out(row, on_part)).iter_rows())

"""Ingesting Wikidata: one process unpacks the dump, and Ray tasks read its blocks.

Only a few blocks are under way at once, and nothing is shuffled, so memory does not grow with the dump.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from kbexpand.files.progress import counting
from kbexpand.files.s3 import AnyPath
from kbexpand.pipelines.joining import ENTITIES_PER_PART, Tasks
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import CORPUS, Corpus
from kbexpand.sources.files import open_bytes
from kbexpand.sources.wikidata.articles import IDS, Articles, new_lookup
from kbexpand.sources.wikidata.dump import blocks
from kbexpand.sources.wikidata.items import Selection
from kbexpand.sources.wikidata.reading import LANGUAGE, QID, BlockReader, Parts

log = logging.getLogger(__name__)


def ingest_wikidata(
    dumps: Sequence[Path],
    out: AnyPath,
    selection: Selection | None = None,
    wikipedia: AnyPath | None = None,
    name: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Make a corpus of the selected items, and return its summary."""
    selection = selection or Selection()
    name = name or "wikidata"
    _check_selection(selection)
    for path in dumps:
        if not path.is_fifo():
            open_bytes(path).close()  # A mistyped last file should not cost the hours of reading the first.
    corpus = _wikipedia(wikipedia) if wikipedia else None
    with CORPUS.writing(out) as draft, Tasks(out, workers) as tasks:
        articles = Articles(corpus, draft) if corpus else None
        if articles:
            articles.index()
        counts = Counter(entities=0, items=0, unnamed_items=0, documents=0)
        languages: set[str] = set()
        parts = Parts(draft / "entities", ENTITIES_PER_PART)
        reader = BlockReader(selection, articles, name)
        with new_lookup(draft / IDS) as ids, counting("items read", None) as advance:
            for found in tasks.map(
                reader, chain.from_iterable(map(blocks, dumps)), opens_draft=bool(articles)
            ):
                parts.add(found.entities)
                ids.add(found.articles)
                counts.update(found.counts, joined_articles=len(found.articles))
                languages |= found.languages
                advance(found.counts["items"])
        parts.flush()
        counts["entities"] = parts.rows
        _check(counts, corpus)
        _check_languages(selection.languages, languages)
        if articles:
            numbers = range(len(articles.corpus.document_parts))
            counts["documents"] = sum(tasks.map(articles.copy_documents, numbers, opens_draft=True))
        for scratch in draft.glob("*.sqlite"):
            scratch.unlink()
        CORPUS.write(draft, name=name, **counts, kind="wikidata", languages=list(selection.languages))
        return {"name": name, **counts}


def _check_selection(selection: Selection) -> None:
    for class_ in selection.classes:
        if not QID.fullmatch(class_):
            raise InputError(
                f"--instance-of: {class_!r} is no QID. Give the id of a class, such as Q5 for humans."
            )
    for code in selection.languages:
        if not LANGUAGE.fullmatch(code):
            raise InputError(f"--language: {code!r} is no language code. Give one such as en, de or pt-br.")


def _wikipedia(path: AnyPath) -> Corpus:
    corpus = Corpus.open(path)
    if not corpus.is_wikipedia:
        raise InputError(
            f"--wikipedia: {path} is no corpus of a wiki. Make one with `kbexpand ingest wikipedia`."
        )
    return corpus


def _check(counts: Counter[str], wikipedia: Corpus | None) -> None:
    if not counts["entities"]:
        raise InputError(
            f"none of the dump's {counts['items']:,} items is kept. Check --language, --instance-of and "
            "--sitelink, whose values are like en, Q5 and enwiki."
        )
    if wikipedia and not counts["joined_articles"]:
        log.warning("No item has a sitelink to %r whose title is in the Wikipedia corpus.", wikipedia.wiki)


def _check_languages(chosen: Sequence[str], found: set[str]) -> None:
    """A mistyped code would leave just the names under `mul`. A part of a dump may lack a later one."""
    for code in (code for code in chosen if code not in found):
        fault = f"no item of the dump has a label in {code!r}. Wikidata's codes are such as en, de and pt-br"
        if code == chosen[0]:
            raise InputError(f"--language: {fault}.")
        log.warning("--language: %s.", fault)

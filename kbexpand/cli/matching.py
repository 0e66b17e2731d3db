"""The command that joins a table to a catalogue. Its docstring is its help."""

import hashlib
import logging
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from kbexpand.cli.flags.shared import layout, where
from kbexpand.cli.printing import write_data
from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.records.matching import MatchOptions
from kbexpand.sources.inputs.columns import OTHER_LAYOUTS, Layout, MissingColumns

if TYPE_CHECKING:
    from kbexpand.kb.engine import Engine
    from kbexpand.kb.matching import LinkBatches

log = logging.getLogger(__name__)

_LARGE = 20_000
"""More rows than this are linked on Ray, and more entities are encoded there."""
_READING_FLAG = re.compile(r"--(encoding|sheet|separator|headers)\b")


def match(options: Namespace) -> None:
    """Join each row of a table to the entity that it names, comparing the other columns too."""
    from kbexpand.kb.matching import joined, match_documents, names_apart, table_documents
    from kbexpand.sources.files import STDIN
    from kbexpand.sources.inputs.tables import read_table, table_bytes

    kind = _checked_kind(options.out, options.overwrite) if options.out else ".csv"
    flags = {name: getattr(options, name) for name in ("require", "one_to_one", "min_score", "sources")}
    wanted = parse(MatchOptions, flags | {"pairs": dict(options.pair), "where": where(options)}, "the flags")
    path = STDIN if options.rows == Path("-") else options.rows
    try:
        table = read_table(path, layout(options), [options.on])
    except MissingColumns as error:
        raise InputError(f"{error} Name the column of names with --on HEADER. {OTHER_LAYOUTS}") from None
    documents = table_documents(table, options.on, wanted)
    names, wanted = names_apart(options.on, wanted)
    with ExitStack() as stack:
        engine = _catalogue(options, names, len(documents), stack)
        snapshot = engine.store.snapshot()
        linker = _ray_linker(engine, options) if _is_on_ray(options, len(documents)) else None
        linked = match_documents(engine, snapshot, documents, wanted, linker).documents
        content = table_bytes(joined(table, linked, snapshot), kind)
    if options.out:
        _write(options.out, content, options.overwrite)
    else:
        write_data(content.removeprefix("\ufeff".encode()))
    count = sum(bool(mention.link) for document in linked for mention in document.mentions or ())
    log.info("Matched %s of %s rows.", f"{count:,}", f"{len(linked):,}")


def _is_on_ray(options: Namespace, size: int) -> bool:
    return bool(options.ray or options.workers or options.gpus) or size > _LARGE


def _ray_linker(engine: "Engine", options: Namespace) -> "LinkBatches":
    from kbexpand.pipelines.link import link_on_ray

    def link(batches: Iterable[list[Document]], wanted: MatchOptions) -> Iterator[list[Document]]:
        done = link_on_ray(engine.store.path, batches, wanted, options.workers, options.gpus)
        return (documents for documents, _ in done)

    return link


def _catalogue(options: Namespace, on: str, rows: int, stack: ExitStack) -> "Engine":
    """Open the knowledge base, or make one of the file that lasts as long as the stack."""
    from kbexpand.kb.engine import Engine
    from kbexpand.kb.matching import catalogue_entities, is_knowledge_base, temporary_catalogue
    from kbexpand.model.device import NO_GPU
    from kbexpand.store.store import Store

    if options.gpus == 0:
        os.environ.update(NO_GPU)
    of_file = layout(options, "catalogue_")
    if is_knowledge_base(options.catalogue):
        if options.model or of_file != Layout():
            fault = "--model and the flags for reading a catalogue do not apply"
            raise InputError(f"{options.catalogue} is a knowledge base, so {fault}. Drop them.")
        return Engine(Store(options.catalogue))
    try:
        entities = catalogue_entities(options.catalogue, of_file, on)
    except InputError as error:
        raise InputError(_READING_FLAG.sub(r"--catalogue-\1", str(error))) from None
    if not _is_on_ray(options, max(rows, len(entities))):
        return stack.enter_context(temporary_catalogue(entities, options.model))
    from kbexpand.pipelines.link import catalogue_on_ray

    beside = options.out or options.catalogue
    kb = catalogue_on_ray(entities, beside, options.model, options.workers, options.gpus)
    return Engine(Store(stack.enter_context(kb)))


def _checksum_path(out: Path) -> Path:
    return out.with_name(f".{out.name}.sha256")


def _checked_kind(out: Path, overwrite: bool) -> str:
    """Return the output's ending. It may replace only an earlier output that nobody has corrected."""
    from kbexpand.files.outputs import check_place_of_file, size_of
    from kbexpand.sources.inputs.tables import WRITTEN

    if out.suffix.lower() not in WRITTEN:
        raise InputError(f"--out {out}: give a name that ends in {', '.join(WRITTEN)}.")
    check_place_of_file(out)
    if size_of(out) and not overwrite:
        recorded = _checksum_path(out).read_bytes() if _checksum_path(out).is_file() else None
        if recorded != _checksum(out.read_bytes()):
            raise InputError(
                f"{out} exists, and is not as `match` left it. Give --overwrite, or another --out."
            )
    return out.suffix.lower()


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _write(out: Path, content: bytes, overwrite: bool) -> None:
    from kbexpand.files.folders import file_draft

    _checked_kind(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, written in ((out, content), (_checksum_path(out), _checksum(content))):
        with file_draft(path) as file:
            file.write(written)

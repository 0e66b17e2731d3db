"""The command that joins a table to a catalogue."""

import hashlib
import logging
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from kbexpand.cli import flags
from kbexpand.cli.flags import CatalogueFlags, FileFlags, Filters, InputPath, Stored, Workers, layout_of
from kbexpand.cli.printing import write_data
from kbexpand.files.folders import whole_file
from kbexpand.files.outputs import check_place_of_file, size_of
from kbexpand.files.s3 import AnyPath
from kbexpand.records.core import Document, Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.records.importing import lasting_imports
from kbexpand.records.matching import MatchOptions
from kbexpand.sources.inputs.columns import OTHER_LAYOUTS, Layout, MissingColumns

if TYPE_CHECKING:
    from kbexpand.kb.engine import Engine
    from kbexpand.kb.matching import LinkBatches

log = logging.getLogger(__name__)

_LARGE = 20_000
"""More rows than this are linked on Ray, and more entities are encoded there."""
_OF_CATALOGUE = Parameter(
    name_transform=lambda name: f"catalogue-{name}", group="Reading the catalogue's file"
)
_READING_FLAG = re.compile(r"--(encoding|sheet|separator|headers)\b")


def match(
    rows: InputPath,
    catalogue: Stored,
    /,
    *,
    on: str = "name",
    pair: Annotated[flags.Pairs, flags.each_parsed_by(flags.pair, "HEADER=ATTRIBUTE")] = (),
    require: tuple[str, ...] = (),
    one_to_one: bool = False,
    out: Path | None = None,
    overwrite: bool = False,
    model: str | None = None,
    ray: bool = False,
    filters: Filters = Filters(),
    files: FileFlags = FileFlags(),
    entities: CatalogueFlags = CatalogueFlags(),
    catalogue_file: Annotated[FileFlags, _OF_CATALOGUE] = FileFlags(),
    workers: Workers = Workers(),
) -> None:
    """Join each row of a table to the entity that it names, comparing the other columns too.

    ```sh
    kbexpand match orders.csv catalogue.csv --out joined.csv
    kbexpand match shops.xlsx kb --on Shop --pair Tel=phone --require postcode --out joined.xlsx
    ```

    Args:
        rows: CSV, TSV, a workbook, Parquet or JSON, or - for stdin.
        catalogue: A knowledge base, or a file that `expand` reads.
        on: The column of names.
        pair: Compare two columns whose headers differ. It may be repeated.
        require: A column that must agree where both have it. It may be repeated.
        one_to_one: Use each entity at most once.
        out: A file that ends in .csv, .tsv, .xlsx or .parquet. The default is CSV on stdout.
        overwrite: Replace --out, whatever it holds.
        model: The model for a catalogue in a file. The default is the base for its language.
        ray: Use Ray Data, as is done anyway for over 20,000 rows or entities.
    """
    with lasting_imports():
        from kbexpand.cli.documents import hide_gpus_if_asked
        from kbexpand.kb import matching
        from kbexpand.kb.engine import Engine
        from kbexpand.sources.inputs.tables import read_table, table_bytes
        from kbexpand.store.store import Store

    ending = _checked_ending(out, overwrite) if out else ".csv"
    given = {"pairs": dict(pair), "require": require, "one_to_one": one_to_one}
    options = parse(MatchOptions, given | filters.as_options(), "the flags")
    try:
        table = read_table(rows, layout_of(files), [on])
    except MissingColumns as error:
        raise InputError(f"{error} Name the column of names with --on HEADER. {OTHER_LAYOUTS}") from None
    documents = matching.table_documents(table, on, options)
    names, options = matching.names_apart(on, options)
    on_ray = ray or workers.need_ray or len(documents) > _LARGE
    hide_gpus_if_asked(workers)
    listed = _entities_in_file(catalogue, layout_of(entities, catalogue_file), names, model)

    with ExitStack() as stack:
        if listed is None:
            engine = Engine(Store(catalogue))
        elif on_ray or len(listed) > _LARGE:
            from kbexpand.pipelines.link import catalogue_on_ray

            kb = stack.enter_context(
                catalogue_on_ray(listed, out or Path(str(catalogue)), model, **vars(workers))
            )
            engine = Engine(Store(kb))
        else:
            engine = stack.enter_context(matching.temporary_catalogue(listed, model))
        snapshot = engine.store.snapshot()
        linker = _ray_linker(engine, workers) if on_ray else None
        linked = matching.match_documents(engine, snapshot, documents, options, linker).documents
        content = table_bytes(matching.joined(table, linked, snapshot), ending)

    if out:
        _checked_ending(out, overwrite)
        out.parent.mkdir(parents=True, exist_ok=True)
        whole_file(out, content)
        whole_file(_checksum_path(out), _checksum(content))
    else:
        write_data(content.removeprefix(BOM_UTF8))
    count = sum(bool(mention.link) for document in linked for mention in document.mentions or ())
    log.info("Matched %s of %s rows.", f"{count:,}", f"{len(linked):,}")


def _entities_in_file(catalogue: AnyPath, layout: Layout, on: str, model: str | None) -> list[Entity] | None:
    """Return None if the catalogue is a knowledge base."""
    from kbexpand.kb.matching import catalogue_entities, is_knowledge_base

    if is_knowledge_base(catalogue):
        if model or layout != Layout():
            fault = "--model and the flags for reading a catalogue do not apply"
            raise InputError(f"{catalogue} is a knowledge base, so {fault}. Drop them.")
        return None
    try:
        return catalogue_entities(Path(str(catalogue)), layout, on)
    except InputError as error:
        raise InputError(_READING_FLAG.sub(r"--catalogue-\1", str(error))) from None


def _ray_linker(engine: "Engine", workers: Workers) -> "LinkBatches":
    from kbexpand.pipelines.link import link_on_ray

    def link(batches: Iterable[list[Document]], options: MatchOptions) -> Iterator[list[Document]]:
        done = link_on_ray(engine.store.path, batches, options, **vars(workers))
        return (documents for documents, _ in done)

    return link


def _checked_ending(out: Path, overwrite: bool) -> str:
    """Return the output's ending. It may replace only an earlier output that nobody has corrected."""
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


def _checksum_path(out: Path) -> Path:
    return out.with_name(f".{out.name}.sha256")


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()

"""A catalogue in any form that `expand` reads: tables, JSON and ontologies."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from kbexpand.records.core import Entity
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Replaced
from kbexpand.sources.files import JSON_LINES, beginning, is_stream, kind_of, record_files
from kbexpand.sources.inputs.columns import Layout, MissingColumns
from kbexpand.sources.inputs.entities import read_entities
from kbexpand.sources.inputs.items import TABLES
from kbexpand.sources.ontologies.obo import is_obo, read_obo
from kbexpand.sources.ontologies.skos import read_skos
from kbexpand.sources.ontologies.terms import as_records
from kbexpand.sources.rdf import is_rdf
from kbexpand.sources.wikidata.dump import is_dump

Records = Iterator[tuple[str, Entity | Replaced]]
"""Entities and replaced ids, each after its place in a file."""


def read_catalogue(paths: Iterable[Path], layout: Layout | None = None) -> Records:
    """Yield the records of these files and folders."""
    layout = layout or Layout()
    for path in record_files(paths, READERS):
        read = _reader(path)
        is_ontology = read in (_read_obo, _read_rdf)
        if layout.languages and not is_ontology:
            raise InputError(f"{path} is no ontology, so --language does not apply. Drop it.")
        if is_ontology and (layout.columns or layout.sheet):
            raise MissingColumns(f"{path} is an ontology, so --column and --sheet do not apply. Drop them.")
        yield from read(path, layout)


def _reader(path: Path) -> Callable[[Path, Layout], Records]:
    """What a file begins with counts for more than its name, unless that is a table's."""
    kind = kind_of(path)
    start = b"" if kind in TABLES or is_stream(path) else beginning(path)
    if is_dump(start):
        raise InputError(
            f"{path} is a dump of Wikidata. Make a corpus of it with `kbexpand ingest wikidata`."
        )
    if kind == ".obo" or is_obo(start):
        return _read_obo
    return _read_rdf if is_rdf(start) else READERS.get(kind, _read_table)


def _read_obo(path: Path, layout: Layout) -> Records:
    return as_records(path, read_obo(path, layout.encoding), layout.languages)


def _read_rdf(path: Path, layout: Layout) -> Records:
    return as_records(path, read_skos(path), layout.languages)


def _read_table(path: Path, layout: Layout) -> Records:
    """A file of any name may hold a table or JSON. If it holds neither, its kind is the likelier fault."""
    entities = read_entities([path], layout)
    try:
        first = list(islice(entities, 1))
    except InputError as error:
        kind = kind_of(path)
        if kind in (*READERS, ".txt", ""):
            raise
        known = f"kbexpand reads {', '.join(READERS)}, and has `kbexpand ingest` for dumps and extracts"
        raise InputError(f"{kind} is not a known kind of file: {known}. {error}") from None
    return chain(first, entities)


READERS: dict[str, Callable[[Path, Layout], Records]] = {
    **dict.fromkeys((*TABLES, *JSON_LINES), _read_table),
    ".obo": _read_obo,
    **dict.fromkeys((".ttl", ".rdf", ".owl", ".nt"), _read_rdf),
}
"""The reader of each ending."""

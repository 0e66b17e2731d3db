"""A catalogue in any form that `expand` reads: tables, JSON and ontologies."""

from collections.abc import Iterable, Iterator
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

_RDF = (".ttl", ".rdf", ".owl", ".nt")
_ONTOLOGIES = (".obo", *_RDF)
_KINDS = (*TABLES, *JSON_LINES, *_ONTOLOGIES)


def read_catalogue(
    paths: Iterable[Path], layout: Layout | None = None
) -> Iterator[tuple[str, Entity | Replaced]]:
    """Each entity and each replaced id of these files and folders, after its place."""
    layout = layout or Layout()
    for path in record_files(paths, (JSON_LINES, TABLES, _ONTOLOGIES)):
        kind = kind_of(path)
        start = b"" if kind in TABLES or is_stream(path) else beginning(path)
        if is_dump(start):
            raise InputError(
                f"{path} is a dump of Wikidata. Make a corpus of it with `kbexpand ingest wikidata`."
            )
        if not (kind in _ONTOLOGIES or is_obo(start) or is_rdf(start)):
            if layout.languages:
                raise InputError(f"{path} is no ontology, so --language does not apply. Drop it.")
            yield from _table(path, layout)
        elif layout.columns or layout.sheet:
            raise MissingColumns(f"{path} is an ontology, so --column and --sheet do not apply. Drop them.")
        else:
            terms = read_obo(path, layout.encoding) if kind == ".obo" or is_obo(start) else read_skos(path)
            yield from as_records(path, terms, layout.languages)


def _table(path: Path, layout: Layout) -> Iterator[tuple[str, Entity]]:
    """A file of any name may hold a table or JSON. If it holds neither, its kind is the likelier fault."""
    entities = read_entities([path], layout)
    try:
        first = next(entities, None)
    except InputError as error:
        if (kind := kind_of(path)) in (*_KINDS, ".txt", ""):
            raise
        known = f"kbexpand reads {', '.join(_KINDS)}, and has `kbexpand ingest` for dumps and extracts"
        raise InputError(f"{kind} is not a known kind of file: {known}. {error}") from None
    if first:
        yield first
        yield from entities

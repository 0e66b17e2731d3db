"""The statements of a Turtle or RDF/XML file. Nothing that the file refers to is fetched."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from kbexpand.records.errors import InputError
from kbexpand.records.importing import from_extra
from kbexpand.sources.files import beginning, open_bytes, skip_byte_order_mark

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_BASE = "file:///"
"""Relative IRIs are read against it and then lose it, so that no id depends on where the file is."""
_XML = re.compile(rb"\s*<(?:[?!]|[\w:.-]+\s)")
_TURTLE = re.compile(
    rb"(?i)(?:\s|#[^\r\n]*+)*+(?:@?prefix\s+[\w.-]*:\s*<|@?base\s+<|<[^\s<>]*>\s+(?:<\w+:|a\s))"
)
_OTHER_OWL = re.compile(
    rb"(?s)(?:\s|#[^\r\n]*+)*+(?:Prefix(?:\s*\(|:\s*[\w.-]*:)|Ontology\s*[(:])"
    rb"|[^<]*+(?:<!--.*?-->[^<]*+|<[?!][^<]*+)*+<(?:owl:)?Ontology\b"
)
"""The functional and Manchester syntaxes, and OWL/XML, whose root is an element that RDF/XML has inside."""
_OBO_IRI = re.compile(r"https?://purl\.obolibrary\.org/obo/([A-Za-z]\w*?)_([^\W_]+)")


class Value(NamedTuple):
    """An IRI, the name of a blank node, or a literal."""

    text: str
    language: str = ""


Statements = dict[str, defaultdict[str, list[Value]]]
"""Values by subject and predicate, in the order of the file."""


def is_rdf(start: bytes) -> bool:
    """Return whether a file that begins so is Turtle or RDF/XML."""
    return RDF.encode() in start if _XML.match(start) else bool(_TURTLE.match(start))


def short_id(iri: str) -> str:
    """Return `SYMP:0000001` for an IRI of the OBO Library, as its files write it, and any other whole."""
    parts = _OBO_IRI.fullmatch(iri)
    return f"{parts[1]}:{parts[2]}" if parts else iri


def is_blank(node: str) -> bool:
    """Return whether this names a blank node."""
    return node.startswith("_:")


def read_statements(path: Path, predicates: Collection[str]) -> Statements:
    """Return the statements that have one of these predicates."""
    statements: Statements = {}
    for triple in _triples(path):
        predicate = triple.predicate.value
        if predicate in predicates:
            values = statements.setdefault(_value(triple.subject).text, defaultdict(list))
            values[predicate].append(_value(triple.object))
    return statements


def _value(term: Any) -> Value:
    kind = type(term).__name__
    if kind == "Literal":
        return Value(term.value, (term.language or "").lower())
    return Value(term.value.removeprefix(_BASE) if kind == "NamedNode" else str(term))


def _triples(path: Path) -> Iterator[Any]:
    with from_extra("rdf"):
        from pyoxigraph import RdfFormat, parse

    start = beginning(path)
    if _OTHER_OWL.match(start):
        raise InputError(
            f"{path} is OWL in a syntax other than RDF/XML or Turtle. Save it in one of those, "
            "as `robot convert --input FILE --output FILE.ttl` does."
        )
    form = RdfFormat.RDF_XML if _XML.match(start) else RdfFormat.TURTLE
    try:
        if form == RdfFormat.RDF_XML:  # pyoxigraph takes a file that is cut between two elements for whole.
            with open_bytes(path) as file:
                expat.ParserCreate().ParseFile(file)
        with open_bytes(path) as file:
            skip_byte_order_mark(file)
            yield from parse(file, form, base_iri=_BASE, lenient=True)  # Published IRIs are often invalid.
    except (SyntaxError, expat.ExpatError, OSError, ValueError, LookupError) as error:
        fault = f"is cut off, or is not valid {form.name} in UTF-8 ({error})"
        raise InputError(f"{path} {fault}. Get a whole copy, or correct it.") from None

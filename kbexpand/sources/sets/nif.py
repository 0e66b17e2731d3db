"""The NLP Interchange Format, as GERBIL's sets have it: texts and their phrases, in RDF."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kbexpand.records.core import Document, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.rdf import RDF, Value, read_statements, short_id

_NIF = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
_TEXT = _NIF + "isString"
_CONTEXT = _NIF + "referenceContext"
_ANCHOR = _NIF + "anchorOf"
_BEGIN = _NIF + "beginIndex"
_END = _NIF + "endIndex"
_UNIT = _NIF + "annotationUnit"
_TYPE = RDF + "type"
_ENTITY = "http://www.w3.org/2005/11/its/rdf#taIdentRef"
_SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"
_NAMED = re.compile(
    r"https?://(?:[\w-]+\.)*(?:wikidata|wikipedia|dbpedia)\.org/(?:entity|wiki|resource)/(.+)"
)
_NONE = re.compile(r"notInWiki|unknown_entity|[/#:]NIL\d*$")

_Node = Mapping[str, list[Value]]


def read_nif(path: Path) -> Iterator[tuple[str, Document]]:
    """Yield each text as a document. Of several ids for one mention, a public one comes first."""
    nodes = read_statements(path, {_TEXT, _CONTEXT, _ANCHOR, _BEGIN, _END, _UNIT, _TYPE, _ENTITY, _SAME_AS})
    mentions: dict[str, list[dict[str, Any]]] = {iri: [] for iri, node in nodes.items() if _TEXT in node}
    if not mentions:
        raise InputError(
            f"{path} is RDF, but no text in it is a nif:isString. Give labelled documents in NIF."
        )
    for iri, node in nodes.items():
        units = [node, *(nodes.get(unit.text, node) for unit in node.get(_UNIT, ()))]
        entities = [value.text for unit in units for value in unit.get(_ENTITY, ())]
        if _CONTEXT in node and (entities or Value(_NIF + "Phrase") in node.get(_TYPE, ())):
            context = node[_CONTEXT][0].text
            if context not in mentions:
                raise InputError(f"{path}, {iri}: its context {context} has no nif:isString. Add the text.")
            label = _label([same for entity in entities for same in _with_same(entity, nodes)])
            mentions[context].append(_span(node, nodes[context], f"{path}, {iri}") | label)
    for iri, of_text in mentions.items():
        of_text.sort(key=lambda mention: (mention["start"], mention["end"]))
        fields = {"id": iri, "text": nodes[iri][_TEXT][0].text, "mentions": of_text}
        place = f"{path}, {iri}"
        yield place, parse(Document, fields, place)


def _span(phrase: _Node, context: _Node, place: str) -> dict[str, Any]:
    """Offsets should count code points, but sets that Java wrote count UTF-16 units."""
    try:
        start, end = (int(phrase[index][0].text) for index in (_BEGIN, _END))
    except (LookupError, ValueError):
        raise InputError(f"{place}: it lacks a numeric nif:beginIndex or nif:endIndex. Add it.") from None
    text = context[_TEXT][0].text
    anchors = phrase.get(_ANCHOR)
    anchor = anchors[0].text if anchors else text[start:end]
    if text[start:end] != anchor:
        in_units = len(text.encode("utf-16-le")[: 2 * start].decode("utf-16-le", "ignore"))
        if not text.startswith(anchor, in_units):
            fault = f"the text has {text[start:end][:60]!r} at its offsets, not {anchor[:60]!r}"
            raise InputError(f"{place}: {fault}. Correct nif:beginIndex and nif:endIndex.")
        start = in_units
        end = in_units + len(anchor)
    return {"start": start, "end": end}


def _with_same(iri: str, nodes: Mapping[str, _Node]) -> list[str]:
    """An entity's IRIs. A set such as OKE coins one for each, and then says which public entity that is."""
    same = [value.text for value in nodes.get(iri, {}).get(_SAME_AS, ())]
    return sorted([iri, *same], key=lambda one: not _NAMED.fullmatch(one))


def _label(iris: list[str]) -> dict[str, Any]:
    ids = list(dict.fromkeys(_id(iri) for iri in iris if not _NONE.search(iri)))
    return {"entity": ids[0] if ids else None} | ({"also": ids[1:]} if ids[1:] else {}) if iris else {}


def _id(iri: str) -> str:
    """As `ingest` and `expand` write it: a QID, a title of Wikipedia, an OBO id, or else the IRI."""
    named = _NAMED.fullmatch(iri)
    return unquote(named[1]).replace("_", " ") if named else short_id(iri)

"""The concepts of a SKOS thesaurus, and the classes and named individuals of an OWL ontology."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from kbexpand.sources.ontologies.terms import Term
from kbexpand.sources.rdf import RDF, Value, is_blank, read_statements, short_id

_NAMESPACES = {
    "rdf": RDF,
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "xl": "http://www.w3.org/2008/05/skos-xl#",
    "dct": "http://purl.org/dc/terms/",
    "obo": "http://purl.obolibrary.org/obo/",
    "oio": "http://www.geneontology.org/formats/oboInOwl#",
    "gvp": "http://vocab.getty.edu/ontology#",
    "mads": "http://www.loc.gov/mads/rdf/v1#",
}
_WIKIDATA = re.compile(r"^https?://www\.wikidata\.org/(?:entity|wiki)/")


def _iris(names: str) -> list[str]:
    return [_NAMESPACES[prefix] + local for prefix, local in (name.split(":") for name in names.split())]


_OBSOLETE = set(_iris("owl:DeprecatedClass gvp:ObsoleteSubject mads:DeprecatedAuthority oio:ObsoleteClass"))
"""A term is obsolete if it is an instance or a subclass of one of these."""
_TERMS = set(_iris("skos:Concept owl:Class rdfs:Class owl:NamedIndividual")) | _OBSOLETE
_NO_TERMS = set(_iris("skos:ConceptScheme skos:Collection skos:OrderedCollection"))
_BUILT_IN = tuple(_NAMESPACES[prefix] for prefix in ("rdf", "rdfs", "owl", "skos", "oio"))
_PREDICATES = {
    "types": _iris("rdf:type"),
    "preferred": _iris("skos:prefLabel xl:prefLabel"),
    "labels": _iris("rdfs:label"),
    "forms": _iris("xl:literalForm rdf:value"),
    "synonyms": _iris(
        "skos:altLabel skos:hiddenLabel xl:altLabel xl:hiddenLabel obo:IAO_0000118 oio:hasExactSynonym "
        "oio:hasRelatedSynonym oio:hasNarrowSynonym oio:hasBroadSynonym oio:hasSynonym"
    ),
    "definitions": _iris("skos:definition obo:IAO_0000115"),
    "notes": _iris("dct:description skos:scopeNote rdfs:comment"),
    "parents": _iris("skos:broader rdfs:subClassOf"),
    "children": _iris("skos:narrower"),
    "same": _iris("oio:hasDbXref skos:exactMatch skos:closeMatch owl:sameAs owl:equivalentClass"),
    "former": _iris("oio:hasAlternativeId"),
    "deprecated": _iris("owl:deprecated"),
    "replacements": _iris("obo:IAO_0100001 dct:isReplacedBy mads:useInstead"),
}


def read_skos(path: Path) -> Iterator[Term]:
    """Yield the terms of a file. Properties, collections and restrictions are none."""
    statements = read_statements(path, set(chain.from_iterable(_PREDICATES.values())))

    def values(subject: str, role: str) -> list[Value]:
        held: Mapping[str, list[Value]] = statements.get(subject, {})
        return [value for predicate in _PREDICATES[role] for value in held.get(predicate, ())]

    def texts(subject: str, role: str) -> list[Value]:
        """SKOS-XL puts a label's text on a node of its own, as some thesauri do with a definition's."""
        found = (text for value in values(subject, role) for text in values(value.text, "forms") or [value])
        return [text for text in found if not is_blank(text.text)]

    def ids(subject: str, role: str) -> list[str]:
        """A blank node is a restriction or another expression, and no term."""
        iris = (value.text for value in values(subject, role))
        return [short_id(iri) for iri in iris if not is_blank(iri) and not iri.startswith(_BUILT_IN)]

    broader = defaultdict(list)
    for subject in statements:
        for child in ids(subject, "children"):
            broader[child].append(short_id(subject))
    for subject in statements:
        types = {value.text for value in values(subject, "types")}
        preferred = texts(subject, "preferred")
        # A thesaurus may give its concepts a class of its own, or none.
        is_term = types & _TERMS or (preferred and not any(iri.startswith(_BUILT_IN) for iri in types))
        if not is_term or types & _NO_TERMS or is_blank(subject) or subject.startswith(_BUILT_IN):
            continue
        id_ = short_id(subject)
        labels = texts(subject, "labels")
        notes = texts(subject, "notes") if id_ == subject else []  # In the OBO Library they are for editors.
        deprecated = any(value.text.lower() in ("true", "1") for value in values(subject, "deprecated"))
        superclasses = {value.text for value in values(subject, "parents")}
        yield Term(
            id=id_,
            labels=preferred or labels,
            synonyms=texts(subject, "synonyms") + labels,
            definitions=texts(subject, "definitions") or notes,
            parents=ids(subject, "parents") + broader[id_],
            cross_references=[_WIKIDATA.sub("wikidata:", other) for other in ids(subject, "same")],
            former_ids=ids(subject, "former"),
            is_obsolete=deprecated or not _OBSOLETE.isdisjoint(types | superclasses),
            replacements=ids(subject, "replacements"),
        )

"""A term as every ontology format has it, and the record that it becomes."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Replaced
from kbexpand.sources.rdf import Value

log = logging.getLogger(__name__)

_OBSOLETE = re.compile(r"(?i)^obsolete[\s_:.]+")


@dataclass
class Term:
    """A term, a concept, a class or a named individual."""

    id: str
    labels: list[Value]
    synonyms: list[Value]
    definitions: list[Value]
    parents: list[str]
    cross_references: list[str]
    former_ids: list[str]
    """Those of the terms that were merged into it."""
    is_obsolete: bool
    replacements: list[str]


def as_records(
    path: Path, listed: Iterable[Term], languages: Sequence[str]
) -> Iterator[tuple[str, Entity | Replaced]]:
    """Yield the entities and replaced ids. Lists are sorted, so that every syntax gives the same ones."""
    terms: dict[str, Term] = {}
    for term in listed:
        if terms.setdefault(term.id, term) != term:
            raise InputError(f"{path}: the id {term.id!r} has two different terms. Remove one, or join them.")
    _check_languages(path, terms.values(), languages)
    names = {id_: name for id_, term in terms.items() if (name := _best(term.labels, languages))}
    current = {id_: terms[id_] for id_ in names if not terms[id_].is_obsolete}
    if not current:
        raise InputError(f"{path} has no current term, class or concept with a label. Give a whole ontology.")
    for term in current.values():
        place = f"{path}, term {term.id}"
        yield place, parse(Entity, _fields(term, names, languages), place)
    successors = {former: term.id for term in terms.values() for former in term.former_ids}
    successors |= {t.id: t.replacements[0] for t in terms.values() if len(set(t.replacements)) == 1}
    left_out = terms.keys() - current.keys()
    for id_ in sorted(successors.keys() - current.keys()):
        successor = _current_successor(id_, successors, current)
        if successor:
            left_out.discard(id_)
            yield (
                f"{path}, term {id_}",
                Replaced(id_, successor, _OBSOLETE.sub("", names.get(id_, "")) or None),
            )
    if left_out:
        log.info(
            "%s: left out %d terms that have no label, or are obsolete and not replaced", path, len(left_out)
        )


def _fields(term: Term, names: Mapping[str, str], languages: Sequence[str]) -> dict[str, object]:
    name = names[term.id]
    parents = sorted(set(term.parents))
    wanted = (
        v for v in term.labels + term.synonyms if not languages or _rank(v, languages) <= len(languages)
    )
    attributes = {"parents": parents, "parent_names": [names[id_] for id_ in parents if id_ in names]}
    return {
        "id": term.id,
        "name": name,
        "aliases": sorted({_tidy(value.text) for value in wanted} - {name, ""}),
        "description": _best(term.definitions, languages),
        "attributes": {key: values for key, values in attributes.items() if values},
        "same_as": sorted({id_.strip() for id_ in term.cross_references} - {term.id, ""}),
    }


def _current_successor(id_: str, successors: Mapping[str, str], current: Mapping[str, Term]) -> str | None:
    """A replacement may itself have been replaced, or be in another ontology."""
    passed = set()
    while id_ not in current:
        if id_ in passed or id_ not in successors:
            return None
        passed.add(id_)
        id_ = successors[id_]
    return id_


def _tidy(text: str) -> str:
    return " ".join(text.split())


def _rank(value: Value, languages: Sequence[str]) -> int:
    """The chosen languages come first, where `en` covers `en-gb`, then no language, then English."""
    order = [*(languages or ["en"]), "", "en"]
    matches = (n for n, language in enumerate(order) if f"{value.language}-".startswith(f"{language}-"))
    return next(matches, len(order))


def _best(values: Iterable[Value], languages: Sequence[str]) -> str:
    ranked = ((_rank(value, languages), value.language, _tidy(value.text)) for value in values)
    return min((entry for entry in ranked if entry[2]), default=(0, "", ""))[2]


def _check_languages(path: Path, terms: Iterable[Term], languages: Sequence[str]) -> None:
    held = {value.language for term in terms for value in term.labels + term.synonyms} - {""}
    for language in languages:
        if held and not any(f"{tag}-".startswith(f"{language}-") for tag in held):
            raise InputError(
                f"{path} has no label in {language!r}. Give --language with {', '.join(sorted(held))}."
            )

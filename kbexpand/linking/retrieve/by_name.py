"""The retrievers that look names up whole."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import unit
from kbexpand.store.view import Matches, RowAddress, View
from kbexpand.text.short_forms import bare
from kbexpand.text.words import WORD

NAMESAKES = 30
_SURNAMES = 6
_PER_LONG_FORM = 2
_PER_PHRASE = 3
_MOST_PHRASES = 12
_LONGEST_PHRASE, _LONGEST_LINE = 10, 60
"""In words."""


def matches_of(query: Query, view: View) -> Matches:
    """The entities with its name, or else with a name of the same stems. A title or an article may go."""
    found = view.name_matches(query.name)
    return view.stem_matches(bare(query.name)) | view.stem_matches(query.name) | found


def exact_names(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """Yield the likeliest entities with each query's name, and a few with just its stems."""
    for query in queries:
        exact = view.name_matches(query.name)
        others = {
            address: match for address, match in matches_of(query, view).items() if address not in exact
        }
        yield likeliest(exact, NAMESAKES, query, view) + likeliest(others, NAMESAKES // 3, query, view)


def forms_in_document(
    queries: Sequence[Query], view: View, options: LinkOptions
) -> Iterator[list[RowAddress]]:
    """The entities with one of its long forms: 'Marie Curie' for 'Curie'."""
    for query in queries:
        yield [
            a
            for form in query.long_forms
            for a in likeliest(view.name_matches(form), _PER_LONG_FORM, query, view)
        ]


def short_names(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """The entities with an abbreviation that the document defines, or whose surname a lone word may be."""
    for query in queries:
        introduced = any(form.endswith(f" {query.surface}") for form in query.long_forms)
        if query.surface != query.name:
            yield likeliest(view.name_matches(query.surface), _SURNAMES, query, view)
        elif query.surface.istitle() and " " not in query.surface and not introduced:
            yield likeliest(view.ending_with(query.surface), _SURNAMES, query, view)
        else:
            yield []


def inner_names(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """The entities with a name that is a part of it, the longest parts first."""
    for query in queries:
        words = list(WORD.finditer(query.name))[:_LONGEST_LINE]
        phrases = []
        for first, opening in enumerate(words):
            for closing in words[first : first + _LONGEST_PHRASE]:
                phrase = query.name[opening.start() : closing.end()]
                phrases.append(phrase)
                if not view.begins_a_name(phrase):
                    break
        known = [phrase for phrase in phrases if phrase != query.name and view.name_matches(phrase)]
        longest = sorted(dict.fromkeys(known), key=len, reverse=True)[:_MOST_PHRASES]
        yield [
            a for phrase in longest for a in likeliest(view.name_matches(phrase), _PER_PHRASE, query, view)
        ]


def likeliest(matches: Matches, limit: int, query: Query, view: View) -> list[RowAddress]:
    """The most linked. Where those are not all, also the best fits to the text, and the newest.

    So an entity that nobody has counted is a candidate however many share its name.
    """
    ranked = sorted(matches, key=lambda a: (-matches[a].links, not matches[a].named, -matches[a].weight, a))
    rest = ranked[limit:]
    if not rest:
        return ranked
    more = max(1, limit // 3)
    fits = unit(view.vectors(rest)[:, 0]) @ query.context
    newest = sorted((address for address in rest if matches[address].weight < 0), reverse=True)
    return ranked[:limit] + [rest[index] for index in np.argsort(-fits)[:more]] + newest[:more]

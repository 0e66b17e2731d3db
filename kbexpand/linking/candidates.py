"""Which entities a mention may link to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kbexpand.names import normalise
from kbexpand.records import Mention
from kbexpand.store.view import Address, Bearer, Card, View

_LONGEST_SURFACE = 1000
_LONG_FORMS = 8
"""Longer mentions that a short one may stand for."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A mention and its candidates. Mentions of one document with equal surfaces and lists share one."""

    surface: str
    cards: list[Card]
    ties: list[Bearer]
    given: bool
    long_forms: list[str]
    """The document's longer surfaces that this one may be short for."""


def find_choices(text: str, mentions: Sequence[Mention], view: View, limit: int) -> list[Choice]:
    """Each mention's candidates: those given, or else the bearers of its name and of its long forms."""
    surfaces = [text[m.start : min(m.end, m.start + _LONGEST_SURFACE)].strip() for m in mentions]
    bearers = {surface: view.bearers(surface) for surface in dict.fromkeys(surfaces)}
    long_forms = _long_forms(list(bearers))
    located = view.locate({id_ for mention in mentions for id_ in mention.candidates or ()})
    cards = view.cards([*located.values(), *(address for found in bearers.values() for address in found)])
    likeliest = {surface: _likeliest(found, cards, limit) for surface, found in bearers.items()}

    choices: dict[tuple[str, tuple[str, ...] | None], Choice] = {}
    keys = [
        (surface, None if mention.candidates is None else tuple(mention.candidates))
        for surface, mention in zip(surfaces, mentions, strict=True)
    ]
    for surface, given in dict.fromkeys(keys):
        if given is None:
            addresses = likeliest[surface] + [a for form in long_forms[surface] for a in likeliest[form][:2]]
        else:
            addresses = [located[id_] for id_ in given if id_ in located]
        addresses = sorted({a for a in addresses if not cards[a].deleted}, key=lambda a: cards[a].id)
        ties = [bearers[surface].get(address, Bearer()) for address in addresses]
        found = [cards[address] for address in addresses]
        choices[surface, given] = Choice(surface, found, ties, given is not None, long_forms[surface])
    return [choices[key] for key in keys]


def _likeliest(bearers: dict[Address, Bearer], cards: dict[Address, Card], limit: int) -> list[Address]:
    """The most linked bearers, and besides them the newest of those whose links nobody has counted."""

    def rank(address: Address) -> tuple[float, bool, float, str]:
        card, tie = cards[address], bearers[address]
        return -tie.links, not tie.named, -(card.popularity or card.links or 0), card.id

    ranked = sorted(bearers, key=rank)
    uncounted = sorted((a for a in ranked[limit:] if cards[a].links is None), reverse=True)
    return ranked[:limit] + uncounted[:limit]


def initials(words: Sequence[str]) -> set[str]:
    """A name's acronyms, with and without its short words."""
    forms = {"".join(word[0] for word in words if len(word) > shortest) for shortest in (0, 2, 3)}
    return {form for form in forms if len(form) > 1}


def _long_forms(surfaces: list[str]) -> defaultdict[str, list[str]]:
    """For each surface, those that begin or end with it, or that it is the acronym of."""
    longer: defaultdict[str, list[str]] = defaultdict(list)
    for surface in surfaces:
        words = normalise(surface).split()
        if 1 < len(words) <= 12 and not surface.islower():
            parts = {" ".join(part) for n in range(1, len(words)) for part in (words[:n], words[n:])}
            for short in parts | initials(words):
                longer[short].append(surface)
    return defaultdict(list, {s: longer[normalise(s)][:_LONG_FORMS] for s in surfaces if not s.islower()})

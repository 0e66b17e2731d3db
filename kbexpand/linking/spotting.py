"""Finding mentions in text that comes without any: the longest names that the KB knows."""

from functools import cache

import regex

from kbexpand.records import Mention
from kbexpand.store.view import View

_UNIT = regex.compile(
    r"""(?V1x)
    [\p{Han}\p{Hiragana}\p{Thai}]\p{M}*  # Scripts without spaces break between any two characters.
    | [\p{Katakana}ー\p{M}]+
    | [\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+[+\#]*
    """
)
_LONGEST = 24
"""Units in a name."""
_OPENS_SENTENCE = regex.compile(r"(?<=(?:^|[.!?:\n])[\s\"“'(]{0,4})")


def spot(text: str, view: View) -> list[Mention]:
    """Mentions from left to right, none overlapping another."""
    units = [match.span() for match in _UNIT.finditer(text)]
    begins_a_name, mentions, first = cache(view.begins_a_name), [], 0
    is_name = cache(lambda surface, doubtful: _is_name(view, surface, doubtful))
    while first < len(units):
        start, length = units[first][0], 0
        for count, (_, end) in enumerate(units[first : first + _LONGEST], 1):
            if "\n" in (surface := text[start:end]) or not begins_a_name(surface):
                break
            if is_name(
                surface, count == 1 and surface.istitle() and bool(_OPENS_SENTENCE.match(text, start))
            ):
                length = count
        if length:
            mentions.append(Mention(start=start, end=units[first + length - 1][1]))
        first += max(1, length)
    return mentions


def _is_name(view: View, surface: str, doubtful: bool) -> bool:
    """Whether it is an entity's name or alias, or was linked more than once as it is spelt here.

    Ordinary words are titles too. So a lower-case surface counts only for a lower-case name, and a
    `doubtful` one, whose capital may only open its sentence, only if it is mostly linked with that capital.
    """
    bearers = view.bearers(surface)
    cards = view.cards(bearers).values()
    if surface.islower():
        return any(card.name[0].islower() for card in cards)
    if doubtful and all(card.links is not None for card in cards):
        exact = sum(tie.exact_links for tie in bearers.values())
        return exact > max(1, sum(tie.links for tie in bearers.values()) / 2)
    return len(surface) > 1 and any(tie.named or tie.exact_links > 1 for tie in bearers.values())

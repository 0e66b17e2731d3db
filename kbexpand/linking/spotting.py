"""Finding mentions in text that comes without any: the longest names that the KB knows."""

from functools import cache

import regex

from kbexpand.records import Mention
from kbexpand.store.view import View

# Scripts written without spaces break between any two characters.
_UNIT = regex.compile(r"(?V1)[\p{Han}\p{Hiragana}\p{Thai}]\p{M}*|[\p{Katakana}ー\p{M}]+|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+[+#]*")
_LONGEST = 24
"""Units in a name."""
_OPENS_SENTENCE = regex.compile(r"(?r)(?:^|[.!?:\n])[\s\"“'(]*$")


def spot(text: str, view: View) -> list[Mention]:
    """Mentions from left to right, none overlapping another."""
    units = [match.span() for match in _UNIT.finditer(text)]
    begins_a_name, mentions, first = cache(view.begins_a_name), [], 0

    @cache
    def is_name(surface: str) -> bool:
        """Whether it is an entity's name or alias, or was linked more than once as it is spelt here."""
        bearers = view.bearers(surface)
        if surface.islower():  # Ordinary words are titles too, so these count only where the name is lower-case.
            return any(card.name[0].islower() for card in view.cards(bearers).values())
        return len(surface) > 1 and any(tie.named or tie.exact_links > 1 for tie in bearers.values())

    while first < len(units):
        start, length = units[first][0], 0
        for count, (_, end) in enumerate(units[first : first + _LONGEST], 1):
            if "\n" in text[start:end] or not begins_a_name(text[start:end]):
                break
            if is_name(text[start:end]):
                length = count
        if length:
            mentions.append(Mention(start=start, end=units[first + length - 1][1]))
        first += max(1, length)
    return mentions

"""Short and misspelt names for the scorer's pages.

A link on Wikipedia spells its name out, once. Other text says 'Curie', with or without a 'Marie Curie'
before it, and a scorer that has never seen this takes a partial match for a wrong one.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import regex

from kbexpand.records.core import Mention

_LONG_NAME = regex.compile(r"(?:\p{Lu}\S* ){1,2}(\p{Lu}\p{Ll}\S+)")


def last_word(text: str, link: Mention) -> str | None:
    """The end of a link of two or three capitalised words."""
    match = _LONG_NAME.fullmatch(text, link.start, link.end)
    return match[1] if match else None


def repeats(text: str, links: Sequence[Mention]) -> list[Mention]:
    """For each long name, the first place after it where its last word stands alone."""
    taken = {offset for link in links for offset in range(link.start, link.end)}
    found = []
    for link in links:
        word = last_word(text, link)
        if word:
            alone = regex.compile(rf"(?<!\p{{Lu}}\w* )\b{regex.escape(word)}\b(?! \p{{Lu}}| of)")
            match = alone.search(text, link.end)
            if match and match.start() not in taken:
                taken.add(match.start())
                found.append(Mention(start=match.start(), end=match.end(), entity=link.entity))
    return found


def misspell(text: str, mentions: Sequence[Mention], random: np.random.Generator) -> str:
    """The text with two letters swapped inside each of these mentions that is long enough."""
    letters = list(text)
    for mention in mentions:
        if mention.end - mention.start > 6:
            at = int(random.integers(mention.start + 1, mention.end - 1))
            if text[at : at + 2].isalpha():
                letters[at] = text[at + 1]
                letters[at + 1] = text[at]
    return "".join(letters)


def shorten(
    text: str, mentions: Sequence[Mention], wanted: Callable[[Mention, str], bool]
) -> tuple[str, list[Mention]]:
    """The text with the `wanted` long names cut to their last word, and its mentions in order."""
    mentions = sorted(mentions, key=lambda mention: mention.start)
    if any(first.end > second.start for first, second in pairwise(mentions)):
        return text, mentions
    pieces = []
    moved = []
    copied = 0
    lost = 0
    for mention in mentions:
        start = mention.start - lost
        word = last_word(text, mention)
        if word and wanted(mention, word):
            pieces.append(text[copied : mention.start])
            copied = mention.end - len(word)
            lost += copied - mention.start
        moved.append(mention.model_copy(update={"start": start, "end": mention.end - lost}))
    return "".join([*pieces, text[copied:]]), moved

"""What a mention and a candidate's best name have in common, and the words in which they differ."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import regex

from kbexpand.linking.features.alignment import Match, Side, WordAlignment
from kbexpand.linking.features.pairs import Pairs
from kbexpand.linking.features.spelling import name_likeness
from kbexpand.linking.reasons.contest import Claim, Contest, quoted
from kbexpand.text.folding import fold, folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.words import WORD

_WRITTEN_WORD = regex.compile(rf"(?:{WORD.pattern})(?:['’.]\w+)*", regex.V1 | regex.X)
"""It keeps 'U.S', 'O’Neil' and '2.50' whole."""
_LONGEST_NAME = 400
_PHRASES = 2


@dataclass(frozen=True)
class Comparison:
    """A mention beside the name of one candidate that is most like it. Phrases are as they are written."""

    mention: str
    name: str
    is_alias: bool
    shared: list[str]
    only_in_mention: list[str]
    only_in_name: list[str]
    is_unrelated: bool = False
    """Whether no word of the one is even like a word of the other."""

    @property
    def noun(self) -> str:
        """What the name is to its entity."""
        return "alias" if self.is_alias else "name"

    def agreement(self) -> str | None:
        """Return what speaks for the candidate, if anything does."""
        if self.mention.casefold() == self.name.casefold():
            return f"its {self.noun} is {quoted(self.name)}"
        if not self.difference():
            return f"its {self.noun} {quoted(self.name)} has the same words"
        return f"its {self.noun} has {quoted(*self.shared)} too" if self.shared else None

    def difference(self) -> str | None:
        """Return what speaks against the candidate, if anything does."""
        its_name = f"its alias {quoted(self.name)}" if self.is_alias else "its name"
        if self.is_unrelated:
            return f"{its_name} has no word of the mention"
        if self.only_in_mention and self.only_in_name:
            here = quoted(*self.only_in_mention)
            return f"the mention has {here} where {its_name} has {quoted(*self.only_in_name)}"
        if self.only_in_mention:
            return f"{its_name} lacks {quoted(*self.only_in_mention)}"
        if self.only_in_name:
            return f"{its_name} has {quoted(*self.only_in_name)}, which the mention lacks"
        return None


def compare_names(contest: Contest) -> dict[int, Comparison]:
    """Return the comparison for each of the contest's candidates, with the names that the scorer compared."""
    best = name_likeness(Pairs([contest.candidates]), contest.view).best
    mention = contest.candidates.query.name
    return {
        candidate: _compare(mention, best[candidate], contest.entity(candidate).name)
        for candidate in (contest.first, contest.rival)
        if candidate is not None
    }


def name_claims(names: dict[int, Comparison], better: int, worse: int) -> list[Claim]:
    """Return what makes one candidate's name the closer. What holds for both is left out."""
    closer = names[better]
    farther = names[worse]
    difference = farther.difference()
    if difference and difference != closer.difference():
        return [Claim(worse, "against", difference)]
    if farther.is_alias and not closer.is_alias and not closer.difference():
        return [Claim(worse, "against", f"{quoted(farther.name)} is only an alias of it")]
    if closer.name == closer.mention != farther.name:
        return [Claim(worse, "against", f"its {farther.noun} is written {quoted(farther.name)}")]
    return []


def _compare(mention: str, name: str, main_name: str) -> Comparison:
    is_alias = name not in (main_name, unqualified(main_name))
    if folded_key(mention) == folded_key(name):
        return Comparison(mention, name, is_alias, [mention], [], [])
    alignment = WordAlignment([mention], [name])
    return Comparison(
        mention,
        name,
        is_alias,
        shared=_phrases(mention, alignment.mention, same=True),
        only_in_mention=_phrases(mention, alignment.mention, same=False),
        only_in_name=_phrases(name, alignment.name, same=False),
        is_unrelated=bool(alignment.mention.unmatched.all() and alignment.name.unmatched.all()),
    )


def _phrases(text: str, side: Side, same: bool) -> list[str]:
    """Return the first runs of words that the other side has too or, unless `same`, that it does not have."""
    marked = []
    first = 0
    for word in _WRITTEN_WORD.finditer(text[:_LONGEST_NAME]):
        last = len(fold(text[: word.end()]))
        matches = side.match[first:last]
        if len(matches):
            marked.append((bool(np.all(matches == Match.SAME)), word))
        first = last
    runs = ([word for _, word in run] for is_same, run in groupby(marked, itemgetter(0)) if is_same == same)
    return [text[run[0].start() : run[-1].end()] for run in runs][:_PHRASES]

"""The spans that may be mentions: each match of a name, and each span that the span model has scored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbexpand.linking.mentions.name_matching import Match
from kbexpand.linking.mentions.spans import RawText
from kbexpand.model.batch import Span
from kbexpand.model.spans.units import BREAK

_NEGLIGIBLE = -4.0
"""Below this logit, a span that matches no name is not worth describing."""


class Proposal(NamedTuple):
    """One span that may be a mention."""

    units: Span
    logit: float
    """The span model's."""
    match: Match | None = None
    form: str | None = None
    """What to look up, if that is not its surface."""

    @property
    def is_name(self) -> bool:
        """Whether it matches a name or an alias, and not just the text of some links."""
        return bool(self.match and self.match.closest)


def proposals(text: RawText) -> list[Proposal]:
    """Return a scored text's proposals, in order. They may overlap."""
    found = {span: Proposal(span, logit) for span, logit in text.logits.items() if logit > _NEGLIGIBLE}
    matched = [
        Proposal((first, end), text.logits[first, end], match, match.form)
        for (first, end), match in zip(text.matches.spans.tolist(), text.matched, strict=True)
    ]
    for proposal in (*_sharing_words(text, matched), *matched):
        found[proposal.units] = proposal
    return [found[span] for span in sorted(found)]


def _sharing_words(text: RawText, matched: Sequence[Proposal]) -> Iterator[Proposal]:
    """Yield the likes of 'Upper' in 'Upper and Lower Austria'. Each is as likely as the name after it."""
    units = text.units
    paragraphs = np.cumsum(units.gaps == BREAK)
    is_word = units.is_word
    for later in matched:
        first, end = later.units
        earlier = first - 2
        if earlier < 0 or end - first < 2 or not is_word[earlier] or paragraphs[earlier] != paragraphs[first]:
            continue
        shared = text.text[units.offsets[first, 1] : units.offsets[end - 1, 1]]
        form = units.texts[earlier] + shared
        match = text.matcher.match(form, False) if shared[0].isspace() else None
        if match and match.closest and later.match and match.closest != later.match.closest:
            yield Proposal((earlier, earlier + 1), later.logit, match, form)

"""What speaks for and against each proposal being a mention, before it has any candidate."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from scipy.special import expit

from kbexpand.linking.catalogue import CatalogueSample
from kbexpand.linking.mentions.name_matching import Name
from kbexpand.linking.mentions.overlaps import Overlaps
from kbexpand.linking.mentions.proposals import Proposal
from kbexpand.linking.mentions.spans import RawText
from kbexpand.model.base import Model
from kbexpand.model.spans.units import GLUED
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.lexicon import Lexicon, WordKind
from kbexpand.text.words import sentence_starts

LEAST_LOGIT = -8.0
_MARK_OF_A_NAME = regex.compile(r"[\p{Lu}\d]")
_HYPHENS = frozenset("-‐‑")


def proposal_features(
    model: Model, view: View, text: RawText, proposals: Sequence[Proposal], wanted: list[int]
) -> dict[str, np.ndarray]:
    """Return the features of the `wanted` ones among a text's proposals. At least one is."""
    lexicon = text.matcher.lexicon
    assert lexicon is not None
    spans = np.array([text.characters(proposal.units) for proposal in proposals])
    surfaces = [text.text[start:end] for start, end in spans.tolist()]
    among_all = _among_all(proposals, surfaces, Overlaps(spans))
    chosen = [proposals[number] for number in wanted]
    catalogue = CatalogueSample.of(view)
    chosen_surfaces = [surfaces[number] for number in wanted]
    is_lower = np.array(list(map(str.islower, chosen_surfaces)))
    opens_sentence = np.isin(spans[wanted, 0], sentence_starts(text.text))
    of_words = _of_words(text, chosen, lexicon)
    matches = [proposal.match for proposal in chosen]
    has_capital = np.array([bool(match and match.has_capital) for match in matches])
    return {
        **{name: column[wanted] for name, column in among_all.items()},
        "lower": is_lower,
        "lost_capital": is_lower * has_capital * (1 - catalogue.word_shares(lexicon).ordinary),
        "match_links": np.array([match.links if match else 0 for match in matches]),
        **of_words,
        "capital_by_place": opens_sentence * ~is_lower * of_words["ordinary"],
        "marked": np.array(list(map(_is_marked, chosen_surfaces, opens_sentence))),
        **(_to_catalogue(view, chosen, catalogue) if model.spans.reader else {}),
    }


def _is_marked(surface: str, opens_sentence: bool) -> bool:
    """Tell whether it has a digit, or a capital that its place in the sentence does not explain."""
    return bool(_MARK_OF_A_NAME.search(surface, pos=int(opens_sentence)))


def _among_all(
    proposals: Sequence[Proposal], surfaces: Sequence[str], overlaps: Overlaps
) -> dict[str, np.ndarray]:
    """How each stands to the others, by the span model and by length."""
    is_name = np.array([proposal.is_name for proposal in proposals])
    logits = np.array([proposal.logit for proposal in proposals]).clip(min=LEAST_LOGIT)
    probabilities = expit(logits)
    uses = defaultdict(list)
    for surface, logit in zip(surfaces, logits.tolist(), strict=True):
        uses[surface].append(logit)
    best_use = {surface: max(found) for surface, found in uses.items()}
    mean_use = {surface: sum(found) / len(found) for surface, found in uses.items()}
    return {
        "characters": np.log(overlaps.lengths),
        "in_longer_match": overlaps.most(is_name, overlaps.is_longer),
        "span": logits,
        "span_probability": probabilities,
        "span_best_use": np.array([best_use[surface] for surface in surfaces]),
        "span_mean_use": np.array([mean_use[surface] for surface in surfaces]),
        "span_behind": (overlaps.most(probabilities) - probabilities).clip(min=0),
        "inside_span": overlaps.most(probabilities, overlaps.is_around),
    }


def _of_words(text: RawText, proposals: Sequence[Proposal], lexicon: Lexicon) -> dict[str, np.ndarray]:
    units = text.units
    is_word = units.is_word.tolist()
    is_glued = (units.gaps == GLUED).tolist()
    rows = []
    for first, end in (proposal.units for proposal in proposals):
        words = [units.texts[at] for at in range(first, end) if is_word[at]]
        follows_mark = first > 1 and is_glued[first] and is_glued[first - 1] and not is_word[first - 1]
        follows_hyphen = follows_mark and units.texts[first - 1] in _HYPHENS
        commonness = min(map(lexicon.commonness, words), default=0)
        is_ordinary = all(lexicon.kind(word) == WordKind.ORDINARY for word in words)
        is_joined = follows_mark and not follows_hyphen and is_word[first - 2]
        is_prefixed = follows_hyphen and lexicon.kind(units.texts[first - 2]) == WordKind.ORDINARY
        rows.append((commonness, is_ordinary, follows_hyphen, is_prefixed, is_joined))
    names = "commonness", "ordinary", "hyphen_before", "prefixed", "joined_before"
    return dict(zip(names, np.array(rows).T, strict=True))


def _to_catalogue(
    view: View, proposals: Sequence[Proposal], catalogue: CatalogueSample
) -> dict[str, np.ndarray]:
    """A name by itself is near a catalogue of its kind: 'apple' is near fruits, but not near firms."""

    @cache
    def cosine(name: Name) -> float:
        table = view.parts[name.address.part].shard.name_table
        return float(
            unit(table.embeddings.codes[table.starts[name.address.row] + name.number]) @ catalogue.centre
        )

    names = [proposal.match and proposal.match.closest for proposal in proposals]
    return {"name_to_catalogue": np.array([cosine(name) if name else 0 for name in names])}

"""What labels say of the spans of a raw text, before those are chosen and linked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice

import marisa_trie
import numpy as np
import regex
import torch
from scipy.special import expit, logit

from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.labels.nulls import is_ignored
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.labels.span_evidence import UNFOUND, Proposals, span_evidence
from kbexpand.linking.labels.stored import StoredLabels
from kbexpand.linking.mentions.finding import Found
from kbexpand.linking.sentences import Sentences, sentence_embeddings
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.labels import SpanEvidence, default_label_model
from kbexpand.records.labels import label_id
from kbexpand.store.label_index import LONGEST_SURFACE
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.folding import stem_key
from kbexpand.text.words import WORD

_TOKEN = regex.compile(WORD.pattern + r"| \S")
_BEARERS = 8
"""Of the entities that go by a span's surface, so many are looked for among the labels' answers."""
_WEIGHED = 0.01
"""Labels say nothing of a less likely span, unless it has the very surface of one."""
UNDESCRIBED = Found.undescribed(expit(UNFOUND))
"""A span that only a label proposes."""


def taught(
    model: Model, view: View, text: str, sentences: Sentences, found: dict[Span, Found]
) -> dict[Span, Found]:
    """Return the spans with what labels say of each, with the labels' surfaces, and without those refused.

    A person's label of a very span settles it, and leaves no other span that overlaps it.
    """
    stored = StoredLabels.of(view)
    labelled = list(_labelled_surfaces(text, view))
    before = weighed(found)
    if not (stored.listed and (before or labelled)):
        return found
    judged = {*before, *labelled}
    spans = {span: known for span, known in found.items() if span not in judged}
    settled = _settled(view, stored, text, labelled)
    is_taken = np.zeros(len(text), bool)
    for (start, end), is_mention in settled.items():
        is_taken[start:end] = True
        if is_mention:
            spans[start, end] = found.get((start, end), UNDESCRIBED)._replace(probability=1.0)

    proposals = describe(model, view, text, sentences, before, labelled)
    evidence = span_evidence(stored.lessons, proposals, partial(rescaled, kind="meaning", model=model))
    probabilities = _probabilities(stored, proposals, evidence)
    shifts, recurs = default_label_model().of_presence(evidence).T.tolist()
    is_refused = cache(partial(_is_refused, view))
    for number, (start, end) in enumerate(proposals.spans.tolist()):
        if not (is_taken[start:end].any() or is_refused(text[start:end])):
            spans[start, end] = found.get((start, end), UNDESCRIBED)._replace(
                probability=probabilities[number], shift=shifts[number], recurs=recurs[number]
            )
    return spans


def weighed(found: dict[Span, Found]) -> dict[Span, float]:
    """Return the probabilities of the spans that labels are weighed for."""
    return {span: known.probability for span, known in found.items() if known.probability > _WEIGHED}


def _probabilities(stored: StoredLabels, proposals: Proposals, evidence: SpanEvidence) -> list[float]:
    """Return the probability that each span is a mention, of whatever entity."""
    shifts = default_label_model().span_shifts(evidence)
    # Labels of mentions cannot tell that some other span is none. Only "not a name" can, of its surface.
    labels = [stored.lessons.by_surface.get(stem_key(surface), []) for surface in proposals.surfaces]
    may_fall = [not stored.lessons.is_name[of_surface].all() for of_surface in labels]
    return expit(proposals.log_odds + np.where(may_fall, shifts, shifts.clip(min=0))).tolist()


def describe(
    model: Model,
    view: View,
    text: str,
    sentences: Sentences,
    found: Mapping[Span, float],
    labelled: Collection[Span],
) -> Proposals:
    """Return the spans that were `found` and those of `labelled` surfaces, with all that is known of them."""
    spans = sorted({*found, *labelled})
    surfaces = [text[start:end] for start, end in spans]
    shares = np.array([found.get(span, 0.0) for span in spans]).clip(expit(UNFOUND), expit(-2 * UNFOUND))
    bearers = {surface: _bearers(view, surface) for surface in set(surfaces)}
    embeddings = sentence_embeddings(model, [(sentences, span) for span in spans])
    embeddings[:, 0] = _in_context(model, sentences, spans)
    return Proposals(
        np.array(spans), surfaces, logit(shares), list(map(bearers.__getitem__, surfaces)), embeddings
    )


def _bearers(view: View, surface: str) -> list[str]:
    matches = view.name_matches(surface) or view.stem_matches(surface)
    return [view.fact(address, "id") for address in islice(matches, _BEARERS)]


@torch.no_grad()
def _in_context(model: Model, sentences: Sentences, spans: Sequence[Span]) -> np.ndarray:
    sums = np.array([sentences.states[sentences.around(*span)[1]].sum(axis=0) for span in spans])
    return unit(model.description.head(torch.from_numpy(unit(sums)).to(model.device)).cpu().numpy())


def _settled(view: View, stored: StoredLabels, text: str, spans: Sequence[Span]) -> dict[Span, bool]:
    """Return whether each span that a person has labelled in this very sentence is a mention."""
    settled = {}
    for (start, end), sentence in zip(spans, sentences_around(text, spans), strict=True):
        label = stored.by_id.get(label_id(sentence))
        if label and not label.lesson.by_model:
            is_named = bool(label.lesson.answer or view.namesakes(text[start:end]))
            settled[start, end] = is_named if label.is_name is None else label.is_name
    return settled


def _is_refused(view: View, surface: str) -> bool:
    """Tell whether a surface is to be ignored wherever it stands, since it has only ever named nothing."""
    return is_ignored(view, surface) and not (view.labelled_as(surface) or view.namesakes(surface))


def _labelled_surfaces(text: str, view: View) -> Iterator[Span]:
    """Yield where a label's surface stands as whole words, in any letter case and with any white space."""
    tries = [part.shard.labels.spellings for part in view.labelled_parts.values()]
    for span in occurrences(text, tries):
        if view.labels_of(text[slice(*span)]):  # A shard's trie also holds the labels that are gone.
            yield span


def occurrences(text: str, tries: Sequence[marisa_trie.Trie]) -> Iterator[Span]:
    """Yield the spans that are spelt as a key of one of these tries, once they are in lower case."""
    pieces = []
    starts = {}
    ends = {}
    length = 0
    last = 0
    for token in _TOKEN.finditer(text):
        word = token[0].casefold()
        pieces.append(" " * (token.start() > last) + word)
        length += len(pieces[-1])
        last = token.end()
        starts[length - len(word)] = token.start()
        ends[length] = token.end()
    line = "".join(pieces).replace("\0", " ")
    for at, start in starts.items():
        ahead = line[at : at + LONGEST_SURFACE]
        lengths = {len(spelling) for trie in tries for spelling in trie.prefixes(ahead)}
        yield from ((start, ends[at + length]) for length in sorted(lengths) if at + length in ends)

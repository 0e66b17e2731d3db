"""What a labelled document teaches the heads. Sets label different things, so a label is a set of classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import regex

from kbexpand.model.places.heads import CLASSES, NONE
from kbexpand.model.places.pairs import antecedent_pairs
from kbexpand.model.places.pieces import Piece, cut_pieces, runs
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.core import Document, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.mention_types import NOMINALS, OTHER, TYPES, field, labelled_types

_CHARACTERS = 600
"""A longer document makes several lessons."""
_LINE = regex.compile(r"(?:[川河線橋道]|通り?|道路|\d号|トンネル)$(?<!北海道)")
"""Where a set does not tell roads and rivers from other places, the name's end does."""


@dataclass(frozen=True, eq=False)
class Lesson:
    pieces: list[Piece]
    spans: np.ndarray
    allowed: np.ndarray
    """[spans, classes]: which each span may be."""
    mentions: np.ndarray
    """[mentions, 2]: the spans of those that have a cluster."""
    pairs: np.ndarray
    features: np.ndarray
    same: np.ndarray
    """Whether each pair is in one cluster."""


def check_labels(document: Document, place: str) -> bool:
    """Whether it can teach anything: it has no mention, or one with a `type` or a `cluster`."""
    for index, mention in enumerate(document.mentions or ()):
        if unknown := set(labelled_types(mention)).difference(TYPES, [OTHER]):
            raise InputError(
                f"{place}: mentions[{index}].type: {min(unknown)!r} is no type of mention. "
                f"Give one of {', '.join(TYPES)}, or {OTHER} for what is no place."
            )
    labelled = (labelled_types(m) or field(m, "cluster") is not None for m in document.mentions or ())
    return bool(document.text.strip()) and (document.mentions == [] or any(labelled))


def lessons(document: Document, tokenizer: Tokenizer, positions: int) -> Iterator[Lesson]:
    mentions = sorted(document.mentions or (), key=lambda mention: (mention.start, mention.end))
    unlabelled = _mask([NONE, *NOMINALS] if (document.model_extra or {}).get("names_only") else [NONE])
    for run in runs(cut_pieces(document.text, tokenizer, positions), _CHARACTERS):
        offsets = np.cumsum([0, *map(len, run)])
        placed = [
            (mention, (mention.start - piece.start + offset, mention.end - piece.start + offset))
            for piece, offset in zip(run, offsets.tolist(), strict=False)
            for mention in mentions
            if piece.start <= mention.start and mention.end <= piece.start + len(piece)
        ]
        spans = np.concatenate([piece.spans + offset for piece, offset in zip(run, offsets, strict=False)])
        allowed = np.tile(unlabelled, (len(spans), 1))
        for mention, span in placed:
            allowed[(spans == span).all(axis=1)] = _mask(classes_of(mention, document.text))
        clustered = [(mention, span) for mention, span in placed if field(mention, "cluster") is not None]
        pairs, features = antecedent_pairs(document.text, [(m.start, m.end) for m, _ in clustered])
        clusters = np.array([str(field(mention, "cluster")) for mention, _ in clustered])
        own = np.array([span for _, span in clustered], int).reshape(-1, 2)
        yield Lesson(
            run, spans, allowed, own, pairs, features, clusters[pairs[:, 0]] == clusters[pairs[:, 1]]
        )


def classes_of(mention: Mention, text: str) -> list[str]:
    """Those that its label allows."""
    if not (types := labelled_types(mention)):
        return [OTHER, *TYPES]
    if "LINE_NAME" in types and "LINE_NOM" not in types and len(types) > 1:
        is_line = _LINE.search(text[mention.start : mention.end])
        others = [kind for kind in types if kind != "LINE_NAME"]
        types = ["LINE_NAME", *{OTHER}.intersection(types)] if is_line else others
    return [*types, NONE] if OTHER in types else types


def _mask(classes: list[str]) -> np.ndarray:
    return np.isin(CLASSES, classes)

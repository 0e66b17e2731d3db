"""The place heads that `train-places` made before format 6. They go on finding what they found.

They have a transformer to themselves, so they cannot become heads of the span model. They read short pieces
of a text, character by character.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import regex
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.batch import Batch, Passage, Span, without_overlaps
from kbexpand.model.config import Shape
from kbexpand.model.spans.coreference import Places, Ranker
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.model.transformer import Transformer, embedding
from kbexpand.records.mention_types import TYPES
from kbexpand.text.kanji import MODERN_KANJI

_WIDTH = 192
_SPAN_WIDTH = 96
_PAIR_WIDTH = 160
_LIKELY = 0.4
"""The probability of the place types together that makes a span a place mention."""
_AT_ONCE = 2000
"""In characters."""
LONGEST_SPAN = 40
_LONGEST_PIECE = 160
"""These two count characters."""
CHARACTERS = 8191
"""Rows of the character embeddings. A character takes the row of its code point, modulo this."""
_SCRIPTS = [
    r"\s",
    r"[。！？!?]",
    r"\p{Han}",
    r"\p{Hiragana}",
    r"[\p{Katakana}ー]",
    r"\d",
    r"\p{Lu}",
    r"\p{L}",
]
_SPACE = 0
_STOP = 1
_DIGIT = 5
_LETTER = 7
SHAPES = 4 * (len(_SCRIPTS) + 1)
"""A character's script, and whether it begins and whether it ends its token."""
_PIECE = regex.compile(
    rf"[^\n]{{1,{_LONGEST_PIECE}}}(?=\n|\Z)|[^\n]{{1,{_LONGEST_PIECE - 1}}}(?:[。！？]|[.!?] )"
    rf"|[^\n]{{1,{_LONGEST_PIECE - 1}}}[、,\s]|[^\n]{{1,{_LONGEST_PIECE}}}"
)


@dataclass(frozen=True, eq=False)
class Piece:
    """A line of a text, or a part of a long one."""

    start: int
    """In its document."""
    passage: Passage
    tokens: np.ndarray
    characters: np.ndarray
    shapes: np.ndarray
    """These three have an entry for each character."""
    spans: np.ndarray
    """[spans, 2]: those that a mention may have."""

    def __len__(self) -> int:
        return len(self.characters)


def cut_pieces(text: str, tokenizer: Tokenizer, positions: int) -> list[Piece]:
    """Every character but line breaks is in one piece. A piece ends with a sentence where it can."""
    found = list(_PIECE.finditer(text.translate(MODERN_KANJI)))
    pieces = []
    for match, tokens in zip(found, tokenizer.encode([match[0] for match in found]), strict=True):
        ids = tokens.ids[: positions - 2]
        firsts, ends = np.array(tokens.offsets[: positions - 2]).T
        places = np.arange(len(match[0]))
        owners = (firsts.searchsorted(places, side="right") - 1).clip(min=0)
        scripts = np.array([_script(character) for character in match[0]])
        pieces.append(
            Piece(
                match.start(),
                Passage([tokenizer.cls, *ids, tokenizer.sep]),
                owners + 1,
                np.array([ord(character) % CHARACTERS for character in match[0]]),
                4 * scripts + 2 * (firsts[owners] == places) + (ends[owners] == places + 1),
                _spans(scripts),
            )
        )
    return pieces


@lru_cache(maxsize=20_000)
def _script(character: str) -> int:
    return next((n for n, script in enumerate(_SCRIPTS) if regex.match(script, character)), len(_SCRIPTS))


def _spans(scripts: np.ndarray) -> np.ndarray:
    """None cuts a spelt word or a number, begins or ends with a space, or passes the end of a sentence."""
    spelt = (scripts >= _DIGIT) & (scripts <= _LETTER)
    inked = scripts > _STOP
    same_kind = (scripts[1:] == _DIGIT) == (scripts[:-1] == _DIGIT)
    breaks = np.concatenate([[True], ~(spelt[1:] & spelt[:-1] & same_kind), [True]])
    starts = np.flatnonzero(breaks[:-1] & inked)
    lasts = np.flatnonzero(breaks[1:] & inked)
    sentences = np.cumsum(scripts == _STOP)
    lengths = lasts - starts[:, None] + 1
    allowed = (lengths > 0) & (lengths <= LONGEST_SPAN) & (sentences[starts, None] == sentences[lasts])
    rows, columns = np.nonzero(allowed)
    return np.stack([starts[rows], lasts[columns] + 1], axis=1)


def _runs(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """The pieces in order, so many characters at a time."""
    run: list[Piece] = []
    for piece in pieces:
        if run and sum(map(len, run)) + len(piece) > _AT_ONCE:
            yield run
            run = []
        run.append(piece)
    if run:
        yield run


class PlaceHeads(nn.Module):
    """A classifier of spans and a ranker of antecedents, on one transformer."""

    def __init__(self, shape: Shape, layers: int, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._tokenizer = tokenizer
        self._positions = shape.positions
        self.transformer = Transformer(shape.model_copy(update={"layers": layers}), False, fast=False)
        self.head_characters = _Characters(shape.width)
        self.head_spans = _Spans(_SPAN_WIDTH)
        self.head_classes = nn.Linear(_SPAN_WIDTH, 2 + len(TYPES))
        self.head_mentions = _Spans(_PAIR_WIDTH)
        self.head_ranker = Ranker(_PAIR_WIDTH)

    @torch.no_grad()
    def forward(self, text: str, wanted: Sequence[Span], find: bool) -> Places:
        """Return what they make of the `wanted` spans and, with `find`, of those that they find."""
        wanted = sorted(set(wanted))
        found: list[Span] = []
        types: dict[Span, str] = {}
        vectors: dict[Span, Tensor] = {}
        for run in _runs(cut_pieces(text, self._tokenizer, self._positions)):
            for piece, characters in zip(run, self._read(run).split(list(map(len, run))), strict=True):
                first, last = (bisect_right(wanted, (piece.start + n, 0)) for n in (0, len(piece)))
                spans = self._likeliest(characters, piece) if find else []
                found += spans
                spans += wanted[first:last]
                if spans:
                    inside = (np.array(spans) - piece.start).clip(max=len(piece))
                    odds = zip(spans, self._odds(characters, inside), strict=True)
                    types.update((span, TYPES[row.argmax()]) for span, row in odds if row.sum() > _LIKELY)
                    vectors.update(
                        zip(spans, self.head_mentions(characters, self._joined([inside])), strict=True)
                    )
        return Places(text, found, types, vectors, self.head_ranker)

    def _read(self, pieces: Sequence[Piece]) -> Tensor:
        """[characters, width], piece after piece."""
        batch = Batch.of([piece.passage for piece in pieces])
        tokens = [piece.tokens + at for piece, at in zip(pieces, batch.word_starts.numpy(), strict=True)]
        states = self.transformer(batch.to(self.head_classes.weight.device)).float()[self._joined(tokens)]
        characters = self._joined([piece.characters for piece in pieces])
        shapes = self._joined([piece.shapes for piece in pieces])
        inside = self._joined([np.arange(len(piece)) > 0 for piece in pieces])
        return self.head_characters(states, characters, shapes, inside)

    def _odds(self, characters: Tensor, spans: np.ndarray) -> np.ndarray:
        """[spans, TYPES]. The first two classes are "no mention" and "no place"."""
        logits = self.head_classes(self.head_spans(characters, self._joined([spans])))
        return logits.softmax(dim=1)[:, 2:].cpu().numpy()

    def _likeliest(self, characters: Tensor, piece: Piece) -> list[Span]:
        odds = self._odds(characters, piece.spans).sum(axis=1)
        likely = sorted(np.flatnonzero(odds > _LIKELY), key=lambda number: -odds[number])
        spans = [(start, end) for start, end in (piece.spans[likely] + piece.start).tolist()]
        return sorted(spans[number] for number in without_overlaps(spans, range(len(spans))))

    def _joined(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self.head_classes.weight.device)


class _Characters(nn.Module):
    """A character is its token's output, itself and its shape, and then sees its neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Linear(width, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH)
        self.characters = embedding(CHARACTERS, _WIDTH)
        self.shapes = embedding(SHAPES, _WIDTH)
        self.layers = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in range(2))
        self.dropout = nn.Dropout(0.0)

    def forward(self, tokens: Tensor, characters: Tensor, shapes: Tensor, inside: Tensor) -> Tensor:
        """`inside` is false for the first character of each piece."""
        states = self.norm(self.token(tokens) + self.characters(characters) + self.shapes(shapes))
        for layer in self.layers:
            states = self.dropout(states)
            before = states.roll(1, 0) * inside[:, None]
            after = (states * inside[:, None]).roll(-1, 0)
            states = states + F.gelu(layer(torch.cat([before, states, after], dim=1)))
        return states


class _Spans(nn.Module):
    """A span is its first character, its last, the mean of them all, and its length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.parts = nn.Linear(_WIDTH, 3 * width)
        self.lengths = embedding(LONGEST_SPAN + 1, width)

    def forward(self, characters: Tensor, spans: Tensor) -> Tensor:
        starts, ends = spans.T
        first, last, each = self.parts(characters).chunk(3, dim=1)
        sums = F.pad(each.cumsum(dim=0), (0, 0, 1, 0))
        lengths = ends - starts
        means = (sums.index_select(0, ends) - sums.index_select(0, starts)) / lengths[:, None]
        edges = first.index_select(0, starts) + last.index_select(0, ends - 1)
        return F.gelu(edges + means + self.lengths(lengths.clamp(max=LONGEST_SPAN)))

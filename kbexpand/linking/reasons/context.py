"""The words around a mention that lean to one candidate rather than the other."""

import numpy as np
import regex

from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.reasons.contest import Contest, quoted
from kbexpand.linking.sentences import Known, embed
from kbexpand.model.base import Model
from kbexpand.store.rows import unit
from kbexpand.text.word_lists import word_list
from kbexpand.text.words import WORD, sentence_starts, word_key

_CONTENT_WORD = regex.compile(
    r"(?V1)\p{Han}+|[\p{Katakana}ー]{2,}|[[\w\p{Cf}]--[\p{Han}\p{Hiragana}\p{Katakana}]]{2,40}"
)
_REACH = 160
"""The characters on each side of a mention whose words may be named."""
_UNRELATED = 0.15
"""About the most that a word's cosine is to an entity that has nothing to do with it."""
_SHARED = 0.15
"""What a rare word gains by standing in the entity's description or sentences."""
_LEAST_LEANING = 0.04
_NAMED = 2


class ContextWords:
    """It keeps the embeddings of the words that it has read, so it serves one batch of documents."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: Known = {}

    def fact(self, contest: Contest, better: int, worse: int | None) -> str | None:
        """Return the words that lean to the better answer: those of the mention's sentence, if any do."""
        in_sentence, farther = _words_around(contest)
        for words in (in_sentence, farther):
            leaning = self._leaning(contest, words, better, worse)
            if leaning:
                return f"the text says {quoted(*leaning)}"
        if worse is not None and (in_sentence or farther):
            return "the text as a whole fits it better, though no one word does"
        return None

    def _leaning(self, contest: Contest, words: list[str], better: int, worse: int | None) -> list[str]:
        if not words:
            return []
        embeddings = embed(self._model, words, self._known)
        nearness = self._nearness(contest, better, words, embeddings)
        baseline = _UNRELATED if worse is None else self._nearness(contest, worse, words, embeddings)
        leanings = np.where(nearness > _UNRELATED, nearness - baseline, 0)
        strongest = np.argsort(-leanings, kind="stable")[:_NAMED]
        least = max(_LEAST_LEANING, leanings.max() / 2)
        return [words[number] for number in sorted(strongest) if leanings[number] >= least]

    def _nearness(
        self, contest: Contest, candidate: int, words: list[str], embeddings: np.ndarray
    ) -> np.ndarray:
        row = unit(contest.candidates.vectors()[candidate, 0])
        cosines = rescaled(embeddings @ row, "meaning", self._model)
        bags = contest.entity(candidate).words
        is_shared = np.isin(list(map(word_key, words)), np.concatenate([bags.description, bags.sentences]))
        rarities = np.array(list(map(self._model.tokenizer.rarity, words)))
        return cosines + _SHARED * is_shared * rarities


def _words_around(contest: Contest) -> tuple[list[str], list[str]]:
    """Return the distinct content words near the mention: those of its sentence, and the others."""
    text = contest.document.text
    mention = contest.mention
    start = max(0, mention.start - _REACH)
    end = mention.end + _REACH
    cuts = [start + cut for cut in sentence_starts(text[start:end])]
    opening = max(cut for cut in cuts if cut <= mention.start)
    closing = min((cut for cut in cuts if cut >= mention.end), default=end)
    in_mention = set(map(word_key, WORD.findall(contest.surface(mention))))
    # The embedding of a name that nobody knows leans somewhere by chance.
    unknown = [each for each in contest.document.mentions or () if not each.link and start < each.end < end]
    in_sentence: dict[int, str] = {}
    farther: dict[int, str] = {}
    for found in _CONTENT_WORD.finditer(text, start, end):
        is_cut = (found.start() == start > 0) or (found.end() == end < len(text))
        is_inside = any(found.start() < each.end and each.start < found.end() for each in (mention, *unknown))
        key = word_key(found[0])
        if is_cut or is_inside or key in in_mention or found[0].lower() in word_list("en/function-words"):
            continue
        words = in_sentence if opening <= found.start() < closing else farther
        words.setdefault(key, found[0])
    return list(in_sentence.values()), list(farther.values())

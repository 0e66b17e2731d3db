"""Comparing each query with every name of its candidates, by character trigrams and by embeddings."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kbexpand.linking.features.pairs import Columns, Pairs, runs
from kbexpand.store.arrays import ranges
from kbexpand.store.likeness import names_at, rarity
from kbexpand.store.rows import unit
from kbexpand.store.view import View
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms
from kbexpand.text.names import unqualified

_WHOLE = 0.9999


class BestNames(NamedTuple):
    """For each pair, the name or alias that is spelt most like the query, as it is written and folded."""

    texts: list[str]
    folded: list[str]


class Spellings:
    """The names of a batch's candidates, and its queries, as TF-IDF vectors of their terms.

    A comparison is a pair with one of its entity's names. The last of those is its own without a qualifier.
    """

    def __init__(self, pairs: Pairs, view: View) -> None:
        self._pairs, self._view, names = pairs, view, names_at(view, pairs.addresses)
        self._codes, stored_firsts, added = names.codes, runs(names.counts)[0], list[str]()
        squares = np.einsum("nw,nw->n", names.codes, names.codes, dtype=np.int32)
        self._code_lengths = np.sqrt(squares, dtype=np.float32).clip(min=1)

        def add(text: str) -> int:
            added.append(text)
            return len(names.texts) + len(added) - 1

        bare = np.array(stored_firsts)
        for number, name in enumerate(names.texts["name"].take(stored_firsts).to_pylist()):
            bare[number] = bare[number] if (shorter := unqualified(name)) == name else add(shorter)
        self._asked = [[add(text) for text in (q.name, *q.parts)] for q in pairs.queries]
        folded = [" ".join(fold(text)) for text in added]
        self._folded_queries = [[folded[n - len(names.texts)] for n in own] for own in self._asked]
        self._texts = pa.concat_batches([names.texts, pa.record_batch([added, folded], names.texts.schema)])

        self._counts = names.counts[pairs.entity]
        self._firsts, self._pair = runs(self._counts + 1)
        self._lasts = self._firsts + self._counts
        self._names = ranges(stored_firsts[pairs.entity], self._counts + 1)
        self._names[self._lasts] = bare[pairs.entity]

        owners, hashes = terms(folded)
        numbered = pa.array(np.concatenate([names.terms, hashes])).dictionary_encode()
        self._terms = numbered.indices.to_numpy()
        self._squares = rarity(view, numbered.dictionary.to_numpy()) ** 2
        self._sizes = np.concatenate([names.term_counts, np.bincount(owners, minlength=len(added))])
        self._starts, owners = runs(self._sizes)
        self._masses = np.bincount(owners, self._squares.take(self._terms), len(self._texts)).clip(min=1e-6)

    def _read(self, column: str, names: np.ndarray) -> list[str]:
        return self._texts[column].take(names).to_pylist()

    def compare(self) -> tuple[Columns, BestNames]:
        pairs, firsts, lasts, names = self._pairs, self._firsts, self._lasts, self._names
        unlisted, asked = self._unlisted(), np.array([own[0] for own in self._asked])[pairs.query]
        names[lasts[unlisted]] = asked[unlisted]
        shared, by_parts, by_any, meanings, siblings = map(
            np.concatenate, zip(*map(self._compare, range(len(pairs.queries))), strict=True)
        )
        cosines = shared / np.sqrt(self._masses[asked][self._pair] * self._masses[names])
        by_parts = np.maximum(cosines, by_parts / np.sqrt(self._masses[names]))
        rounded = by_parts.round(5)
        likeliest = np.flatnonzero(rounded == np.maximum.reduceat(rounded, firsts)[self._pair])
        best = likeliest[likeliest.searchsorted(firsts)]
        by_bare, spelt, cosines[lasts] = cosines[lasts], shared / self._masses[names], 0
        whole, meaning_firsts = np.maximum.reduceat(cosines, firsts), firsts - np.arange(len(pairs))
        nearest = np.maximum.reduceat(meanings, meaning_firsts)
        whole[unlisted] = nearest[unlisted] = 1
        same_case, inside = np.zeros(len(pairs)), spelt > _WHOLE
        equal = np.flatnonzero(cosines > _WHOLE)
        for pair, name in zip(self._pair[equal], self._read("name", names[equal]), strict=True):
            same_case[pair] = same_case[pair] or name == pairs.queries[pairs.query[pair]].name
        inside[lasts] = False
        columns = {
            "spelling": np.maximum(whole, by_bare),
            "spelling_whole": whole,
            "spelling_name": cosines[firsts],
            "spelling_part": by_parts[best],
            "spelling_any": by_any / self._masses[asked],
            "name_spelt": spelt[best],
            "whole_name": whole > _WHOLE,
            "same_case": same_case,
            "meaning": nearest,
            "meaning_mean": np.add.reduceat(meanings, meaning_firsts) / self._counts,
            "meaning_name": meanings[meaning_firsts],
            "meaning_centred": siblings[:, 0],
            "sibling_meaning": siblings[:, 1],
            "crowding": siblings[:, 2],
            "names": np.log(self._counts),
            **self._contained(np.flatnonzero(inside)),
        }
        return columns, BestNames(self._read("name", names[best]), self._read("folded", names[best]))

    def _unlisted(self) -> np.ndarray:
        """The pairs whose entity has the query as a name which is not compared, such as a former one."""
        pairs, found = self._pairs, []
        for pair in np.flatnonzero(pairs.matches["named"]).tolist():
            name = pairs.queries[pairs.query[pair]].name
            match = self._view.name_matches(name).get(pairs.addresses[pairs.entity[pair]])
            own, key = self._names[self._firsts[pair] : self._lasts[pair] + 1], "".join(fold(name))
            if match and match.named and all(n.replace(" ", "") != key for n in self._read("folded", own)):
                found.append(pair)
        return np.array(found, int)

    def _compare(self, query: int) -> tuple[np.ndarray, ...]:
        """The weight that each name shares with the query, and with its best part over that part's length;
        the weight that any of an entity's names shares; and each stored name's likeness in meaning."""
        first, count = self._pairs.firsts[query], self._pairs.sizes[query]
        own = slice(self._firsts[first], self._lasts[first + count - 1] + 1)
        names, owners = self._names[own], self._pair[own] - first
        held = self._terms.take(ranges(self._starts[names], sizes := self._sizes[names]))
        holders, shared = np.repeat(np.arange(len(names)), sizes), []
        for text in reversed(self._asked[query]):
            asked = self._terms[self._starts[text] : self._starts[text] + self._sizes[text]]
            places = np.zeros(len(self._squares), np.int16)
            places[asked] = np.arange(1, len(asked) + 1)
            hits = np.flatnonzero((found := places.take(held)) > 0)
            shared.append(np.bincount(holders[hits], self._squares.take(held[hits]), len(names)))
        in_any = np.zeros((count, len(asked)), np.float32)
        in_any[owners[holders[hits]], found[hits] - 1] = 1
        lengths = np.sqrt(self._masses[self._asked[query][::-1], None])
        stored = names[:-1][owners[:-1] == owners[1:]]
        products = self._codes.take(stored, axis=0).astype(np.float32) @ self._pairs.queries[query].embedding
        meanings = products / self._code_lengths[stored]
        by_nearness = np.lexsort((-meanings, owners[:-1][owners[:-1] == owners[1:]]))
        counts = self._counts[first : first + count]
        nearest = stored[by_nearness[np.cumsum(counts) - counts]]
        siblings = _among_siblings(
            self._codes[nearest] / self._code_lengths[nearest, None], self._pairs.queries[query].embedding
        )
        return shared[-1], (shared / lengths).max(axis=0), in_any @ self._squares[asked], meanings, siblings

    def _contained(self, comparisons: np.ndarray) -> Columns:
        """Of each candidate's longest name that stands word for word inside the query.

        Only these comparisons can be such: the query has all the terms of their names.
        """
        pairs, asked = self._pairs, self._folded_queries
        starts, ends, is_part, is_inside = np.zeros((4, len(pairs)))
        for pair, name in zip(
            self._pair[comparisons], self._read("folded", self._names[comparisons]), strict=True
        ):
            own = asked[pairs.query[pair]]
            if (start := f" {own[0]} ".find(f" {name} ")) >= 0 and len(name) > ends[pair] - starts[pair]:
                starts[pair], ends[pair], is_part[pair] = start, start + len(name), name in own
        found = np.flatnonzero(ends)
        for first, last in pairwise(found.searchsorted([*pairs.firsts, len(pairs)]).tolist()):
            if last - first > 1:
                left, right = starts[rivals := found[first:last]], ends[rivals]
                within = (left[:, None] >= left) & (right[:, None] <= right)
                is_inside[rivals] = (within & ((right - left)[:, None] < right - left)).any(axis=1)
        letters = pairs.of_queries(len(own[0]) for own in asked)
        return {
            "contained": (ends - starts) / letters.clip(min=1),
            "contained_start": starts / (letters + 2),
            "contained_inside": is_inside,
            "contained_part": is_part,
        }


def _among_siblings(names: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Return [candidates, 3]: how each one's nearest name stands to the query, beside the others' names."""
    centre = names.sum(axis=0) / (len(names) + 8)
    centred = unit(names - centre) @ unit(query - centre)
    others = names @ names.T
    others[others > 0.999] = 0  # A namesake is no sibling.
    others.sort(axis=1)
    meaning = names @ query
    return np.stack([centred, meaning - others[:, -1], meaning - others[:, -5:].sum(axis=1) / 5], axis=1)

"""The paper's two linkers, which see only a cluster's longest name."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence

import faiss
import numpy as np

from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.evaluation.outcomes import Outcome, Ranking, to_outcome
from kbexpand.evaluation.places.locating import RANKS
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.base import Model
from kbexpand.records.core import Document, Mention
from kbexpand.records.mention_types import NOMINALS, field, labelled_types
from kbexpand.store.rows import unit
from kbexpand.store.view import RowAddress, View

Ranker = Callable[[list[str]], list[list[RowAddress]]]
"""For each name, entities from the best down."""
_BATCH = 8192


def exact_name(view: View) -> Ranker:
    """The entities whose own name it is, the most popular first."""

    def rank(name: str) -> list[RowAddress]:
        matches = view.name_matches(name)
        wanted = unicodedata.normalize("NFKC", name)
        equal = (a for a in matches if unicodedata.normalize("NFKC", view.fact(a, "name")) == wanted)
        return sorted(equal, key=lambda address: (-matches[address].weight, view.fact(address, "id")))

    return lambda names: list(map(rank, names))


def name_cosine(model: Model, view: View) -> Ranker:
    """The entities whose names have the nearest embeddings. It encodes every name in the knowledge base."""

    def rank(names: list[str]) -> list[list[RowAddress]]:
        encode = RowEncoder(model).encode_texts
        best = faiss.ResultHeap(len(names), RANKS[-1], keep_max=True)
        queries = unit(encode(names))
        for number, part in view.parts.items():
            live = np.flatnonzero(part.live)
            for rows in (live[start : start + _BATCH] for start in range(0, len(live), _BATCH)):
                cosines = queries @ unit(encode(part.shard.facts["name"].take(rows).to_pylist())).T
                best.add_result_subset(np.arange(len(names)), cosines, number << 32 | rows)
        best.finalize()
        return [[RowAddress(*divmod(hit, 2**32)) for hit in hits if hit >= 0] for hits in best.I.tolist()]

    return rank


def baseline_outcomes(rank: Ranker, view: View, documents: Sequence[Document]) -> Iterator[Outcome]:
    """Yield what a simple ranker makes of each labelled mention."""
    asked = [(n, d, m) for n, d in enumerate(documents) for m in d.mentions or () if is_labelled(m)]
    answers = Answers(view, documents)
    names = [_longest_name(document, m) for _, document, m in asked]
    for (number, document, mention), ranked in zip(asked, rank(names) if names else [], strict=True):
        ranked = ranked[: RANKS[-1]]
        stored = view.stored([*ranked, *answers.of(mention)])
        entities = [stored[address] for address in ranked]
        ranking = Ranking(entities, next(iter(entities), None), float(bool(entities)))
        yield to_outcome(
            number, document, mention, mention, ranking, [stored[a] for a in answers.of(mention)]
        )


def _longest_name(document: Document, mention: Mention) -> str:
    cluster = field(mention, "cluster")
    members = [m for m in document.mentions or () if cluster is not None and field(m, "cluster") == cluster]
    longest = max(
        members or [mention], key=lambda m: (not {*labelled_types(m)} <= {*NOMINALS}, m.end - m.start)
    )
    return document.text[longest.start : longest.end]

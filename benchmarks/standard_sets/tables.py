"""The benchmark's tables. Each row is a name and its figures, as fractions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kbexpand import Entity
from kbexpand.evaluation.comparisons import variant
from kbexpand.evaluation.metrics import SPLITS, score
from kbexpand.evaluation.outcomes import Outcome, judge, outcomes
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.pipeline import conclude, prepare, read_mentions, tabulate
from kbexpand.records.batches import in_batches
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import View
from recipes.knowledge_bases import Cache
from recipes.tasks.wikipedia import answerable
from standard_sets.cases import judged_cases
from standard_sets.raw import raw_text
from standard_sets.sets import NEWS, with_rows, without, without_candidates

Rows = Iterator[tuple[str, dict[str, float]]]
_REGISTERED = 300
"""So many answers are registered, and as many candidates that are never an answer."""


class Tables:
    def __init__(self, cache: Cache, split: str) -> None:
        self._cache = cache
        self._split = split

    def _opened(self, name: str):
        engine = self._cache.open(name)
        return engine.installed.model(view := engine.store.snapshot()), view

    def news(self) -> Rows:
        """With the given candidates and without. An answer that the KB lacks counts as missed."""
        model, view = self._opened("wiki")
        rows = []
        for name in NEWS[self._split]:
            documents = self._cache.documents(f"news/{name}.jsonl")
            given = score(list(outcomes(model, view, documents)))
            alone = score(list(outcomes(variant(model, scorer=False), view, documents)))
            found = score(list(outcomes(model, view, without_candidates(documents))))
            figures = {
                "given": given["accuracy"],
                "`B‴ m` alone": alone["accuracy"],
                "prior": given["baseline_accuracy"],
                "open F1": found["f1"],
            }
            rows.append(figures)
            yield name, figures
        yield "mean", {figure: np.mean([row[figure] for row in rows]) for figure in rows[0]}
        if self._split == "dev":
            pages = answerable(self._cache.documents("news/wned-cweb.tar.xz")[::8], view)
            yield (
                "wned-cweb, where the answer is held",
                {"open F1": score(list(outcomes(model, view, pages)))["f1"]},
            )

    def wikipedia(self) -> Rows:
        """Its ambiguous mentions, and those of entities that are registered afresh, with no counts."""
        (model, view), documents = self._opened("wiki"), self._cache.documents(f"wiki/{self._split}.jsonl")
        read = [(batch, read_mentions(model, view, batch)) for batch in in_batches(documents)]

        def ambiguous(kb: View) -> Iterator[Outcome]:
            for batch, readings in read:
                prepared = prepare(model, readings, tabulate(model, kb, readings, LinkOptions()))
                yield from filter(
                    SPLITS["ambiguous"], judge(kb, batch, conclude(model, prepared, LinkOptions()))
                )

        found = list(ambiguous(view))
        yield "ambiguous", {"linked": score(found)["accuracy"], "prior": score(found)["baseline_accuracy"]}
        answers = {outcome.answer for outcome in found}
        never_right = {id_ for outcome in found for id_ in outcome.candidates} - answers
        new = [*_drawn(view, answers), *_drawn(view, never_right)]
        ids = {entity.id for entity in new}
        others = without(view, sorted(ids))
        for row, count in (("registered by description", 0), ("with three sentences too", 3)):
            fresh = [
                Entity(id=e.id, name=e.name, description=e.description, sentences=e.sentences[:count])
                for e in new
            ]
            rows = [
                Row(e.id, ONLINE, e, own)
                for e, own in zip(fresh, RowEncoder(model).encode(fresh), strict=True)
            ]
            grown = with_rows(others, rows, view.width)
            after = list(ambiguous(grown))
            yield row, accuracies([outcome for outcome in after if outcome.answer in ids])
            rivals = [
                n for n, o in enumerate(after) if o.answer not in ids and not ids.isdisjoint(o.candidates)
            ]
            pair = {"with counts": found, "registered": after}
            yield (
                "their rivals",
                {name: np.mean([own[n].correct for n in rivals]) for name, own in pair.items()},
            )

    def places(self) -> Rows:
        english = "geowebnews" if self._split == "dev" else "lgl"
        paths = {
            "geonames": f"geo/geonames/{english}.jsonl",
            "japan": f"geo/japan/atd-names-{self._split}.jsonl",
        }
        for kb, path in paths.items():
            found = list(outcomes(*self._opened(kb), self._cache.documents(path)))
            joint = np.mean([outcome.correct if outcome.in_kb else outcome.link is None for outcome in found])
            yield Path(path).stem, accuracies(found) | {"joint": joint}

    def raw_text(self) -> Rows:
        return raw_text(self._cache, self._split)

    def cases(self) -> Rows:
        """The small inputs, each against a knowledge base of its own."""
        for name in ("cases", "near-misses"):
            judged = judged_cases(self._cache.data / f"{name}.jsonl")
            yield name, {"right": np.mean([right for _, _, right in judged])}


def _drawn(view: Snapshot, ids: set[str]) -> list[Entity]:
    """Some of these entities that have a description and three sentences."""
    entities = [row.entity for _, row in sorted(view.get(ids).items())]
    entities = [entity for entity in entities if entity.description and len(entity.sentences) >= 3]
    return [entities[n] for n in np.random.default_rng(0).permutation(len(entities))[:_REGISTERED]]


def accuracies(found: Sequence[Outcome]) -> dict[str, float]:
    """Over the mentions whose answer the knowledge base has."""
    known = [outcome for outcome in found if outcome.in_kb]
    return {
        "linked": np.mean([o.correct for o in known]),
        "first": np.mean([o.candidates[:1] == (o.answer,) for o in known]),
    }

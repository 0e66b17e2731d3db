"""The gate's tables. Each row is a name and its figures, as fractions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gate.cache import Cache
from gate.cases import judged_cases
from gate.plain import plain_methods
from gate.raw import raw_text
from gate.sets import CATALOGUES, with_rows, without, without_answers, without_candidates
from kbexpand import Entity
from kbexpand.evaluation.answers import Answers
from kbexpand.evaluation.comparisons import variant
from kbexpand.evaluation.metrics import SPLITS, score
from kbexpand.evaluation.outcomes import Outcome, judge, outcomes
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.pipeline import conclude, prepare, read_mentions, tabulate
from kbexpand.linking.retrieve.candidates import RETRIEVERS
from kbexpand.model.scorer import Scorer
from kbexpand.records.batches import in_batches
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.view import View

Rows = Iterator[tuple[str, dict[str, float]]]
_REGISTERED = 300


class Tables:
    def __init__(
        self, cache: Cache, split: str, sets: Sequence[str] = (), left_out: Path | None = None
    ) -> None:
        """`left_out` has, for each field, a scorer that was fitted without it."""
        self._cache, self._split, self._sets, self._left_out = cache, split, sets or CATALOGUES, left_out

    def _opened(self, name: str):
        engine = self._cache.open(name)
        return engine.installed.model(view := engine.store.snapshot()), view

    def catalogues(self) -> Rows:
        rows = []
        for name in self._sets:
            rows.append(self._catalogue(name))
            yield name, rows[-1]
        yield "mean", {figure: np.mean([row[figure] for row in rows]) for figure in rows[0]}

    def _catalogue(self, name: str) -> dict[str, float]:
        (model, view), options = self._opened(name), LinkOptions()
        documents, default = self._cache.documents(f"catalogues/{name}/{self._split}.jsonl.zst"), model.scorer
        scorers = {"": default}
        if self._left_out:
            scorers[" without its field"] = Scorer.load(self._left_out / f"{CATALOGUES[name]}.safetensors")
        thinned, answers = (
            without_answers(view, documents, 0.2, np.random.default_rng(0)),
            Answers(view, documents),
        )
        found, lacking, recalled = {label: [] for label in scorers}, [], Counter()
        for batch in filter(None, in_batches(documents)):
            tables = tabulate(model, view, readings := read_mentions(model, view, batch), options)
            for label, model.scorer in reversed(scorers.items()):
                found[label] += judge(
                    view, batch, conclude(model, prepared := prepare(model, readings, tables), options)
                )
            for slot in (slot for document in prepared for slot in document.slots):
                right = [address in answers.of(slot.mention) for address in slot.candidates.addresses]
                recalled.update(n for n in RETRIEVERS if slot.candidates.found_by[n][right].any())
            thin = prepare(model, readings, tabulate(model, thinned, readings, options))
            lacking += judge(thinned, batch, conclude(model, thin, options))
        known, plain = [o for o in found[""] if o.in_kb], plain_methods(model, view, documents)
        return {
            **{
                f"{figure}{label}": value
                for label, own in found.items()
                for figure, value in accuracies(own).items()
            },
            "among candidates": np.mean([o.answer in o.candidates for o in known]),
            "F1 of none": score(lacking)["none_f1"],
            "calibration error": score(found[""])["calibration_error"],
            "best plain": max(plain.values()),
            **plain,
            **{f"by {retriever}": recalled[retriever] / len(known) for retriever in RETRIEVERS},
        }

    def news(self) -> Rows:
        """With the given candidates and without. An answer that the KB lacks counts as missed."""
        (model, view), rows = self._opened("wiki"), []
        for name in ("kore50", "oke2015") if self._split == "dev" else ("msnbc", "aquaint", "ace2004"):
            documents = self._cache.documents(f"news/{name}.jsonl")
            given, found = (
                score(list(outcomes(model, view, own))) for own in (documents, without_candidates(documents))
            )
            alone = score(list(outcomes(variant(model, scorer=False), view, documents)))["accuracy"]
            rows.append(
                {
                    "given": given["accuracy"],
                    "B m alone": alone,
                    "prior": given["baseline_accuracy"],
                    "open F1": found["f1"],
                }
            )
            yield name, rows[-1]
        yield "mean", {figure: np.mean([row[figure] for row in rows]) for figure in rows[0]}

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
        entities = [row.entity for _, row in sorted(view.get({outcome.answer for outcome in found}).items())]
        entities = [entity for entity in entities if entity.description and len(entity.sentences) >= 3]
        new = [
            entities[n] for n in np.random.default_rng(0).choice(len(entities), _REGISTERED, replace=False)
        ]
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
        """Those in English alone need no second base."""
        judged = [
            (case, right) for case, _, right in judged_cases(self._cache.data, self._sets is CATALOGUES)
        ]
        yield "English", {"right": np.mean([right for case, right in judged if not case.get("multilingual")])}
        if self._sets is CATALOGUES:
            yield "all", {"right": np.mean([right for _, right in judged])}


def accuracies(found: Sequence[Outcome]) -> dict[str, float]:
    """Over the mentions whose answer the knowledge base has."""
    known = [outcome for outcome in found if outcome.in_kb]
    return {
        "linked": np.mean([o.correct for o in known]),
        "first": np.mean([o.candidates[:1] == (o.answer,) for o in known]),
    }

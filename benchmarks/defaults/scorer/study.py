"""A subject's lessons as tables of features, which are cached, and as examples for one scorer or another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import mmh3
import numpy as np

from defaults.keeping import kept
from defaults.scorer.lessons import SUBJECTS
from gate.cache import Cache
from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.linking.features.table import Table
from kbexpand.linking.pipeline import read_mentions, tabulate
from kbexpand.linking.reading import Reading
from kbexpand.linking.score import in_documents
from kbexpand.model.features import COLUMN
from kbexpand.model.scorer import Scorer
from kbexpand.training.scorer_examples import example_weight
from kbexpand.training.scorer_fit import Example

_REPEATS = 2
"""The mentions of one surface in one document that become examples."""
_FIRST_GUESS = 0.25
"""What a mention counts before it has seen the document's others, beside 1 afterwards."""
_OWN_PLACES = {True: 0.3, False: 0.08}
"""The share of a gazetteer's examples that are passed off as a user's own places, by whether one is right.
A user's own place has few namesakes that the knowledge base lacks."""


@dataclass
class Sheet:
    """One lesson against one view."""

    readings: list[Reading]
    tables: list[Table]
    right: list[dict[int, np.ndarray]]
    """For each table, by the place of a labelled mention in it, which candidates are right."""


def sheets(cache: Cache, name: str) -> list[Sheet]:
    """Delete the cache's folder `lessons` after a change to the features, the retrievers or the lessons."""
    return kept(cache.folder / "lessons" / f"{name}.pickle", lambda: list(_sheets(cache, name)))


def _sheets(cache: Cache, name: str) -> Iterator[Sheet]:
    engine, random = cache.open(SUBJECTS[name].kb), np.random.default_rng(mmh3.hash(name, signed=False))
    model = engine.installed.model(whole := engine.store.snapshot())
    for lesson in SUBJECTS[name].lessons(cache, model, whole, random):
        readings = read_mentions(model, whole, lesson.documents)
        for view in lesson.views:
            tables, answers = tabulate(model, view, readings, lesson.options), Answers(view, lesson.documents)
            right = []
            for table in tables:
                query, addresses = table.candidates.query, table.candidates.addresses
                mentions = [lesson.documents[query.document].mentions[n] for n in query.mentions[:_REPEATS]]
                known = {n: answers.of(m) for n, m in enumerate(mentions) if is_labelled(m) and addresses}
                right.append({n: np.array([a in own for a in addresses]) for n, own in known.items()})
                if (
                    right[-1]
                    and random.random() < _OWN_PLACES[any(marks.any() for marks in right[-1].values())]
                ):
                    table.values[..., COLUMN["own_place"]] = table.column("place") * table.column(
                        "known_name"
                    )
            yield Sheet([_lighter(reading) for reading in readings], tables, right)


def _lighter(reading: Reading) -> Reading:
    return replace(
        reading,
        windows=[],
        known={},
        **dict.fromkeys(("adapted", "mention", "window", "sentence", "nearby"), np.empty(0)),
    )


def examples(own: list[Sheet], scorer: Scorer | None) -> Iterator[tuple[str, Example]]:
    """Each with its document's text. `scorer` makes the guesses that the mentions of a document compare."""
    for sheet in own:
        final = in_documents(scorer, sheet.readings, sheet.tables) if scorer else sheet.tables
        for first, last, right in zip(sheet.tables, final, sheet.right, strict=True):
            text = sheet.readings[first.candidates.query.document].detected.text
            for number, marks in right.items():
                weight = example_weight(first.candidates, marks)
                yield text, Example(last.values[number], marks, weight)
                if last.column("compared").any() and not number:
                    yield text, Example(first.values[number], marks, weight * _FIRST_GUESS)

"""Score each catalogue with its family left out of the scorer's fit. Choose between models by this.

    PYTHONPATH=benchmarks python -m left_out DATA COLLECTION [--split test] [--sets NAME...] [--whole]

COLLECTION is the one that the scorer was fitted on. Each set is linked with just that one of the scorer's
members which was not fitted on its family. A fifth of its answers are first taken out of its catalogue.

    first    of the mentions whose answer is present, those for which it is ranked first
    linked   of the same, those that are linked to it
    absent   of the mentions whose answer is absent, those that are linked all the same
    f1       the F1 of all the links
    sure     of the links that score 0.9 or more, those that are right
    often    of the right links, those that score 0.9 or more
    raw      the F1 of the links in raw text, where every mention is labelled; a link must overlap its label

The last two columns are the F1 of plain search for the given mentions, and of a dictionary in raw text.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from baselines import Dictionary, Found, plain_f1
from kbexpand import Document
from kbexpand.evaluation.answers import Answers
from kbexpand.evaluation.outcomes import Outcome, outcomes
from kbexpand.linking.pipeline import link
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import View
from kbexpand.training.scorer.collection import Collection
from kbexpand.training.scorer.tasks import TaskLinker
from recipes.knowledge_bases import Cache
from recipes.tasks.catalogues import sample
from results import Table, add_publish_flag

COLUMNS = ("first", "linked", "absent", "f1", "sure", "often", "raw")
_BASELINES = {"plain": ("f1", 2), "dictionary": ("raw", 1)}
"""Our column to compare each with, and the points by which a set may be behind."""
_SURE = 0.9


def catalogue_figures(
    cache: Cache, name: str, split: str, model: Model, snapshot: Snapshot
) -> dict[str, float]:
    """Return the percentages that have something to count."""
    task = sample(cache.documents(f"catalogues/{name}/{split}.jsonl.zst"))
    view = TaskLinker(model, snapshot).view(task)
    figures = _figures(list(outcomes(model, view, task.documents)))
    figures["plain"] = plain_f1(model, view, task.documents)
    if cache.catalogues[name]["form"] == "text, exhaustive":
        texts = [document.text for document in task.documents]
        figures["raw"] = raw_f1(view, task.documents, _found(model, view, texts))
        figures["dictionary"] = raw_f1(view, task.documents, map(Dictionary(view).links, texts))
    return figures


def _found(model: Model, view: View, texts: Sequence[str]) -> Iterator[list[Found]]:
    for batch in in_batches(Document(text=text) for text in texts):
        for document in link(model, view, batch):
            yield [Found(m.start, m.end, m.link.id) for m in document.mentions if m.link]


def raw_f1(view: View, documents: Sequence[Document], found: Iterable[list[Found]]) -> float:
    """Return the F1 of the links that were found in each document. A label counts for one link only."""
    answers = Answers(view, documents)
    hits = 0
    total = 0
    for document, links in zip(documents, found, strict=True):
        labels = [(m.start, m.end, {view.fact(a, "id") for a in answers.of(m)}) for m in document.mentions]
        labels = [label for label in labels if label[2]]
        total += len(labels) + len(links)
        for made in links:
            met = [(a, b, ids) for a, b, ids in labels if a < made.end and made.start < b and made.id in ids]
            if met:
                labels.remove(met[0])
                hits += 1
    return 200 * hits / total


def _figures(found: Sequence[Outcome]) -> dict[str, float]:
    present = [outcome for outcome in found if outcome.in_kb]
    links = [outcome for outcome in found if outcome.link]
    right = [outcome for outcome in links if outcome.correct]
    sure = [outcome for outcome in links if outcome.score >= _SURE]
    sure_and_right = sum(outcome.correct for outcome in sure)
    fractions = {
        "first": (sum(outcome.candidates[:1] == (outcome.answer,) for outcome in present), len(present)),
        "linked": (len(right), len(present)),
        "absent": (sum(not outcome.in_kb for outcome in links), len(found) - len(present)),
        "f1": (2 * len(right), len(links) + len(present)),
        "sure": (sure_and_right, len(sure)),
        "often": (sure_and_right, len(right)),
    }
    return {name: 100 * part / whole for name, (part, whole) in fractions.items() if whole}


def _behind(table: Table, baseline: str) -> int:
    ours, allowed = _BASELINES[baseline]
    return sum(row[baseline] - row[ours] > allowed for row in table.rows if baseline in row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="just these catalogues")
    parser.add_argument("--whole", action="store_true", help="use all the members, as users do")
    add_publish_flag(parser)
    options = parser.parse_args()
    collection = Collection(options.collection)
    cache = Cache(options.data, options.collection / "kbs")
    table = Table("catalogues", [*COLUMNS, *_BASELINES])
    for name in options.sets or cache.catalogues:
        facts = cache.catalogues[name]
        model, snapshot = collection.open(name)
        if not options.whole:
            model.scorer = model.scorer.member(collection.fold_of(facts["family"], len(model.scorer.members)))
        table.add(name, catalogue_figures(cache, name, options.split, model, snapshot))
    table.add_means()
    table.summarise("sets behind", {baseline: _behind(table, baseline) for baseline in _BASELINES})
    if options.publish:
        table.publish()


if __name__ == "__main__":
    main()

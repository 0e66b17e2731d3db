"""What the span stage of `train` gains on a corpus, and what it costs in finding unknown names in other text.

    PYTHONPATH=benchmarks python benchmarks/span_adaptation.py DATA [--pages N] [--linked SHARE]

The corpus is NCBI Disease's train split, with only a share of its links kept. Both figures are of dev splits.
The shipped model has seen that train split too, so the gain is smaller than on a new kind of text.
"""

import argparse
import json
import tempfile
from pathlib import Path
from random import Random

from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.passages import description_text
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.sources.corpus import Corpus
from kbexpand.store.view import View
from kbexpand.training.recipe import load_recipe
from kbexpand.training.spans.catalogues import names_only
from kbexpand.training.spans.examples import ExampleMaker, found_in, span_f1
from kbexpand.training.spans.labelled import OTHER, UNSURE, Label, Labelled, without_overlaps
from kbexpand.training.stages import Run
from recipes.spans.tagger import records
from rig.one_worker import one_worker, prepared


def labelled(path: Path, view: View) -> list[tuple[Labelled, View]]:
    """Optional spans, and names that have parts, count neither way."""
    texts = []
    for row in records(path):
        labels = [Label(m["start"], m["end"], UNSURE if "parts" in m else OTHER) for m in row["mentions"]]
        labels += [Label(m["start"], m["end"], UNSURE) for m in row.get("optional", ())]
        texts.append(Labelled(row["text"], without_overlaps(labels)))
    return [(text, view) for text in texts]


def measure(data: Path, work: Path, pages: int, linked: float) -> None:
    diseases, draw, recipe = data / "catalogues/ncbi-disease", Random(0), load_recipe("warm")
    with (work / "d.jsonl").open("w") as file:
        for row in records(diseases / "train.jsonl.zst"):
            print(
                json.dumps(row | {"mentions": [m for m in row["mentions"] if draw.random() < linked]}),
                file=file,
            )
    ingest_records([diseases / "entities.jsonl.zst"], [work / "d.jsonl"], work / "corpus")
    recipe.spans.max_pages = pages
    with one_worker(prepared(work / "corpus", ENGLISH_BASE, recipe), recipe) as worker:
        Run(worker)._train_spans()
    entities = [
        e.model_copy(update={"id": description_text(e)}) for e in Corpus.open(work / "corpus").read_entities()
    ]
    model = worker.model
    make = ExampleMaker(model)
    texts = labelled(diseases / "dev.jsonl.zst", names_only(entities))
    abstracts = make(texts)
    news = make(labelled(data / "raw-text/news-fair/dev.jsonl.zst", View.of([])))
    for name, spans in (("shipped", model.shipped_spans), ("adapted", model.spans)):
        hits = []
        for (text, _), example in zip(texts, abstracts, strict=True):
            found = {label[:2] for label in found_in(spans, example, sure=0.5) if label.is_name}
            hits += [label[:2] in found for label in text.labels]
        figures = {
            "diseases found": 100 * sum(hits) / len(hits),
            "F1 in abstracts": span_f1(spans, abstracts),
            "F1 in news, with no knowledge base": span_f1(spans, news),
        }
        print(json.dumps({"model": name} | {key: round(value, 1) for key, value in figures.items()}))
    print(json.dumps({"kept": model.own_spans is not None}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--linked", type=float, default=0.5, metavar="SHARE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.data, Path(scratch), options.pages, options.linked)

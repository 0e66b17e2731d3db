"""What labels teach, and what relinking only some documents saves.

    PYTHONPATH=benchmarks python -m teaching DATA CACHE curve [--sets NAME...] [--split test] [--raw]
        [--sizes N...] [--finetune EPOCHS]
    PYTHONPATH=benchmarks python -m teaching DATA CACHE relink [--documents N]
    PYTHONPATH=benchmarks python -m teaching DATA CACHE fit > kbexpand/model/defaults/labels.json

DATA and CACHE are those of the gate. Its knowledge bases are copied, and stay as they are.
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations, cycle, islice, pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from kbexpand import Document
from kbexpand.cli.main import main
from kbexpand.evaluation.metrics import score
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.kb.engine import Engine
from kbexpand.linking.memory import Likeness, contexts, embed_contexts, sentences_around
from kbexpand.sources.files import read_records
from kbexpand.store.rows import unit
from kbexpand.store.store import Store
from kbexpand.text.words import sentence_starts
from recipes.knowledge_bases import Cache

_SURFACES, _PER_SENSE = 250, 3
_UNLIKE_SENSES = 0.4
"""Two ids whose descriptions have a cosine above this are often one thing under two titles."""
_MISAPPLIED = 0.01
"""The share of another sense's mentions to which a label may apply."""


@contextmanager
def copy_of(cache: Cache, name: str) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        yield Engine(Store(shutil.copytree(cache.open(name).store.path, Path(folder, "kb"))))


def curve(cache: Cache, options: argparse.Namespace) -> None:
    """Teach more and more labels of the train split, drawn at random, and score the other split."""
    for name in options.sets:
        train, scored = (
            cache.documents(f"catalogues/{name}/{s}.jsonl.zst") for s in ("train", options.split)
        )
        labels = [Document(text=d.text, mentions=[mention]) for d in train for mention in d.mentions]
        random.Random(0).shuffle(labels)
        with copy_of(cache, name) as engine:
            if options.finetune:
                path, kb = str(cache.data / f"catalogues/{name}/train.jsonl.zst"), str(engine.store.path)
                main(["finetune", path, "--kb", kb, "--install", "--epochs", str(options.finetune)])
            model, untaught, done = engine.installed.model(engine.store.snapshot()), None, 0
            for size in (min(size, len(labels)) for size in options.sizes):
                began = time.process_time()
                if size:
                    engine.teach(labels[done:size])
                teaching, view = time.process_time() - began, engine.store.snapshot()
                found = list(outcomes(model, view, scored))
                linking, untaught = time.process_time() - began - teaching, untaught or found
                taught = {document.mentions[0].entity for document in labels[:size]}
                others = [
                    n for n, outcome in enumerate(found) if outcome.in_kb and outcome.answer not in taught
                ]
                figures = {
                    "accuracy": score(found)["accuracy"],
                    f"on {len(others)} mentions of other entities": np.mean(
                        [found[n].correct for n in others]
                    ),
                    "those with no labels": np.mean([untaught[n].correct for n in others]),
                }
                if options.raw and size in (0, len(labels)):
                    raw = score(list(outcomes(model, view, scored, find=True)))
                    figures |= {f"raw {figure}": raw[figure] for figure in ("precision", "f1")}
                shown = ", ".join(f"{figure} {100 * value:.1f}" for figure, value in figures.items())
                costs = f"teaching {size - done} more {teaching:.1f} s, linking {len(found)} {linking:.1f} s"
                print(f"{name} | {size} labels | {shown} | {costs}", flush=True)
                done = size


def relink(cache: Cache, options: argparse.Namespace) -> None:
    """Link sentences of NCBI Disease as raw text, register ten of their answers, and link again both ways."""
    train = cache.documents("catalogues/ncbi-disease/train.jsonl.zst")
    cuts = ((d.text, [*sentence_starts(d.text), len(d.text)]) for d in train)
    texts = islice(cycle(text[a:b] for text, own in cuts for a, b in pairwise(own)), options.documents)
    answers = sorted({m.entity for d in train for m in d.mentions if m.entity})
    with copy_of(cache, "ncbi-disease") as engine:
        folder = (kb := engine.store.path).parent
        (folder / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

        def link(out: str, *flags: str) -> float:
            """The command's processor time. Python and torch are loaded already."""
            began = time.process_time()
            main(["link", str(folder / "texts.jsonl"), "--kb", str(kb), "--out", str(folder / out), *flags])
            return time.process_time() - began

        new = list(filter(None, map(engine.get, random.Random(0).sample(answers, 10))))
        for entity in new:
            engine.delete(entity.id)
        link("updated.jsonl")
        shutil.copy(folder / "updated.jsonl", folder / "old.jsonl")
        engine.register(new)
        some, full = link("updated.jsonl", "--only-changed"), link("full.jsonl")
        print(f"{len(new)} new entities: {some:.1f} s against {full:.1f} s, a share of {some / full:.3f}")
        for name in ("old", "updated"):
            print(f"{name} against a full run:")
            main(["diff", str(folder / f"{name}.jsonl"), str(folder / "full.jsonl"), "--limit", "1"])


def fit(cache: Cache, options: argparse.Namespace) -> None:
    """From pairs of links with one surface on different training pages of Wikipedia."""
    engine, senses = cache.open("wiki"), defaultdict(lambda: defaultdict(dict))
    model = engine.installed.model(view := engine.store.snapshot())
    for _, page in read_records(Document, sorted(cache.data.glob("wiki/documents/*"))[:4]):
        for mention in page.mentions:
            span = mention.start, mention.end
            senses[page.text[slice(*span)]][mention.entity][page.text] = span
    groups = []
    for surface in random.Random(0).sample(sorted(senses), len(senses)):
        ids = sorted((id_ for id_, pages in senses[surface].items() if len(pages) > 1), key=str)[:2]
        if len(groups) < _SURFACES and len(ids) == 2 and len(found := view.resolve(ids)) == 2:
            first, second = unit(view.vectors(found.values())[:, 0])
            if all(view.fact(a, "described") for a in found.values()) and first @ second < _UNLIKE_SENSES:
                groups.append(
                    [(i, *link) for i in ids for link in list(senses[surface][i].items())[:_PER_SENSE]]
                )
    sentences = [sentences_around(text, [span])[0] for group in groups for _, text, span in group]
    embedded = iter(contexts(np.array(embed_contexts(model, sentences))))
    links = [[(id_, next(embedded)) for id_, _, _ in group] for group in groups]
    cosines, same = np.array([(a @ b, i == j) for own in links for (i, a), (j, b) in combinations(own, 2)]).T

    def loss(line: np.ndarray) -> float:
        """That of logistic regression, in which like and unlike pairs weigh the same."""
        losses = np.logaddexp(0, (1 - 2 * same) * line[1] * (cosines - line[0]))
        return losses[same == 0].mean() + losses[same == 1].mean()

    fitted = [*minimize(loss, np.array([0.3, 1.0])).x, np.quantile(cosines[same == 0], 1 - _MISAPPLIED)]
    print(json.dumps({name: round(float(n), 3) for name, n in zip(Likeness._fields, fitted, strict=True)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("task", choices=("curve", "relink", "fit"))
    parser.add_argument("--sets", nargs="+", default=("ncbi-disease", "ror-affiliations"))
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--sizes", nargs="+", type=int, default=(0, 50, 500, 10**6), help="of labels")
    parser.add_argument("--raw", action="store_true", help="also link the raw text, with no labels and all")
    parser.add_argument("--finetune", type=int, metavar="EPOCHS", help="on the train split, before teaching")
    parser.add_argument("--documents", type=int, default=10_000, help="to link again")
    options = parser.parse_args()
    globals()[options.task](Cache(options.data, options.cache), options)

"""What labels gain and cost, and what relinking only some documents saves.

    PYTHONPATH=benchmarks python -m teaching DATA COLLECTION TASK [--sets NAME...]

    gains      the F1 that labels add on each catalogue
    raw        the same in raw text
    diseases   the accuracy on NCBI Disease with all its training labels
    namesakes  the right links that stay after one correction
    estimate   how often the estimate's interval holds the true precision
    speed      the time to teach one label and to link one sentence, beside 5,000 labels
    relink     what `link --only-changed` saves

COLLECTION is the one that the scorer was fitted on. Its knowledge bases are copied, and stay as they are.
Each set is linked with just those networks of the scorer and of the label model that never saw its family.
"""

import argparse
import hashlib
import json
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import fmean, median

import numpy as np
from scipy.special import softmax

from kbexpand import Document, Mention, Sentence
from kbexpand.cli.main import main
from kbexpand.evaluation.metrics import score
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.kb.engine import Engine
from kbexpand.kb.writer import remove
from kbexpand.linking.labels.estimate import figures, trials
from kbexpand.linking.labels.evidence import taught_log_odds
from kbexpand.linking.labels.lessons import Lessons
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.pipeline import decide_read, read_mentions
from kbexpand.linking.reading import Reading
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.labels import default_label_model
from kbexpand.model.scorer.network import Scorer
from kbexpand.records.batches import in_batches
from kbexpand.records.labels import LABEL_PREFIX, label_id
from kbexpand.records.options import LinkOptions
from kbexpand.store.store import Store
from kbexpand.text.words import sentence_starts
from recipes.labels import episodes
from recipes.labels.samples import KINDS, Sample, Samples
from recipes.tasks.catalogues import answers, sample
from results import Table, add_publish_flag

_MANNERS = ("random", "review", "model", "500")
_FEW, _MANY = 50, 500
_TRIALS = 8


@contextmanager
def copy_of(samples: Samples, name: str) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        yield Engine(Store(shutil.copytree(samples.cache.open(name).store.path, Path(folder, "kb"))))


@contextmanager
def left_out(samples: Samples, name: str) -> Iterator[Engine]:
    """Yield a copy of a catalogue that is linked by networks which were not fitted on its family."""
    with copy_of(samples, name) as engine:
        model = engine.installed.model(engine.store.snapshot())
        model.scorer = model.scorer.member(samples.fold_of(name))
        default_label_model().heard = [samples.fold_of(name)]
        yield engine


class Trial:
    """One catalogue without a fifth of the answers of the split that is scored."""

    def __init__(self, engine: Engine, source: str, documents: Sequence[Document]) -> None:
        task = sample(documents)
        remove(engine.store, source, task.absent)
        self._engine = engine
        self._documents = task.documents
        view = engine.store.snapshot()
        self._known = set(view.entities("id")["id"].to_pylist())
        self._model = engine.installed.model(view)

    @cached_property
    def _readings(self) -> list[list[Reading]]:
        """Labels change nothing in how given mentions are read."""
        view = self._engine.store.snapshot()
        return [read_mentions(self._model, view, batch) for batch in in_batches(self._documents)]

    def right(self, mention: Mention) -> set[str]:
        return self._known.intersection(answers(mention))

    def teach(self, labels: Sequence[Document]) -> None:
        """Leave the knowledge base with just these labels."""
        held = self._engine.store.snapshot().labels()
        self._engine.forget(*(id_.removeprefix(LABEL_PREFIX) for id_ in held))
        if labels:
            self._engine.teach(labels)

    def labels(self, documents: Sequence[Document]) -> list[Document]:
        """Return a label for each mention, in a random order. Each comes alone with its document's text."""
        keyed = []
        for document in documents:
            for mention in document.mentions:
                label = Mention(
                    start=mention.start, end=mention.end, entity=min(self.right(mention), default=None)
                )
                key = hashlib.sha1(f"{document.id} {mention.start}".encode()).hexdigest()
                keyed.append((key, Document(text=document.text, mentions=[label])))
        return [label for _, label in sorted(keyed, key=lambda pair: pair[0])]

    def reviewed(self, documents: Sequence[Document]) -> tuple[list[Document], list[Document]]:
        """Return the questions of `review` with the right answers, and with a simulated language model's."""
        truths = {}
        for document in documents:
            sentences = sentences_around(document.text, [(m.start, m.end) for m in document.mentions])
            truths |= {label_id(s): self.right(m) for s, m in zip(sentences, document.mentions, strict=True)}
        by_person = self._engine.review(self._engine.store.snapshot(), documents, _FEW)
        by_model = [question.model_copy(deep=True) for question in by_person]
        errors = np.random.default_rng(0)
        for question, twin in zip(by_person, by_model, strict=True):
            (mention,) = question.mentions
            right = truths[label_id(Sentence(text=question.text, start=mention.start, end=mention.end))]
            mention.entity = min(right, default=None)
            offered = [link.id for link in mention.alternatives]
            twin.mentions[0].entity = episodes.answer_of_model(offered, right, errors)
            twin.mentions[0].by_model = "simulated"
        return by_person, by_model

    @single_threaded_blas()
    def f1(self) -> float:
        """Return the F1 of the links of the given mentions."""
        view = self._engine.store.snapshot()
        batches = (decide_read(self._model, view, readings, LinkOptions()) for readings in self._readings)
        decided = [each for batch in batches for of_document in batch for each in of_document]
        links = [each for each in decided if each.decision.entity]
        hits = sum(each.decision.entity.id in self.right(each.mention) for each in links)
        return 200 * hits / (len(links) + sum(bool(self.right(each.mention)) for each in decided))

    def raw_f1(self) -> float:
        """Return the F1 in raw text, where a link is right if it overlaps a label of its entity."""
        counts = Counter[str]()
        for document in self._documents:
            (linked,), _ = self._engine.link_newest([Document(text=document.text)], LinkOptions())
            labels = [mention for mention in document.mentions if self.right(mention)]
            counts["all"] += len(labels)
            for found in (mention for mention in linked.mentions if mention.link):
                met = [m for m in labels if m.start < found.end and found.start < m.end]
                met = [m for m in met if found.link.id in self.right(m)]
                counts.update(all=1, hits=bool(met))
                if met:
                    labels.remove(met[0])
        return 200 * counts["hits"] / counts["all"]


def _split(samples: Samples, name: str, split: str) -> list[Document]:
    path = f"catalogues/{name}/{split}.jsonl.zst"
    return samples.cache.documents(path) if (samples.cache.data / path).exists() else []


def _taught_and_scored(samples: Samples, name: str, split: str) -> tuple[list[Document], list[Document]]:
    """Return the documents that give the labels, and those that are scored. No document is in both."""
    dev = _split(samples, name, "dev")
    if split == "test":
        return dev, _split(samples, name, "test")
    train = _split(samples, name, "train")
    return (train, dev) if train else (dev[::2], dev[1::2])


def _tabulate(name: str, manners: Sequence[str], rows: Iterable[tuple[str, dict[str, float]]]) -> Table:
    table = Table(name, ["f1", *manners], publishes_rows=False)
    for row in rows:
        table.add(*row)
    table.add_means()
    table.summarise("sets", {manner: len(table.column(manner)) for manner in manners})
    table.summarise("lose over 1", {manner: sum(x < -1 for x in table.column(manner)) for manner in manners})
    return table


def gains(samples: Samples, options: argparse.Namespace) -> Table:
    """Teach labels in each manner, and link the given mentions of other documents."""

    def of_set(name: str) -> dict[str, float]:
        taught, scored = _taught_and_scored(samples, name, options.split)
        with left_out(samples, name) as engine:
            trial = Trial(engine, name, scored)
            labels = trial.labels(taught)
            if len(labels) < _MANY and options.split == "test":
                labels += trial.labels(_split(samples, name, "train"))
            lessons = {"random": labels[:_FEW]}
            if {"review", "model"}.intersection(options.labels):
                lessons["review"], lessons["model"] = trial.reviewed(sample(taught).documents)
            if len(labels) >= _MANY:
                lessons["500"] = labels[:_MANY]
            found = {"f1": trial.f1()}
            for manner in filter(lessons.__contains__, options.labels):
                trial.teach(lessons[manner])
                found[manner] = trial.f1() - found["f1"]
        return found

    names = options.sets or samples.cache.catalogues
    return _tabulate("gains", options.labels, ((name, of_set(name)) for name in names))


def raw(samples: Samples, options: argparse.Namespace) -> Table:
    """Teach 50 random labels, and link the raw text of the sets in which every mention is labelled."""

    def of_set(name: str) -> dict[str, float]:
        taught, scored = _taught_and_scored(samples, name, options.split)
        with left_out(samples, name) as engine:
            trial = Trial(engine, name, scored)
            before = trial.raw_f1()
            trial.teach(trial.labels(taught)[:_FEW])
            return {"f1": before, "random": trial.raw_f1() - before}

    exhaustive = [
        name for name, facts in samples.cache.catalogues.items() if facts["form"] == "text, exhaustive"
    ]
    return _tabulate("raw gains", ["random"], ((name, of_set(name)) for name in options.sets or exhaustive))


def diseases(samples: Samples, options: argparse.Namespace) -> Table:
    """Teach the train split of NCBI Disease, and score the whole test split against the whole catalogue."""
    train, test = (
        samples.cache.documents(f"catalogues/ncbi-disease/{s}.jsonl.zst") for s in ("train", "test")
    )
    table = Table("diseases", ["linked", "first"])
    with left_out(samples, "ncbi-disease") as engine:
        for labels in ([], train):
            if labels:
                engine.teach(labels)
            view = engine.store.snapshot()
            found = list(outcomes(engine.installed.model(view), view, test))
            first = fmean(outcome.candidates[:1] == (outcome.answer,) for outcome in found)
            linked = score(found)["accuracy"]
            table.add(f"{len(view.labels()):,} labels", {"linked": 100 * linked, "first": 100 * first})
    return table


def _links(taught: Sequence[Sample], asked: Sequence[Sample], scorer: Scorer) -> list[str | None]:
    """Return the links of mentions that were linked once before, now in the light of these labels."""
    lessons = Lessons(list(map(episodes.lesson, taught)))
    links = []
    for sighting in taught_log_odds(default_label_model(), lessons, [each.sighting for each in asked]):
        shares = softmax(np.append(sighting.log_odds, 0))
        links.append(sighting.ids[shares[:-1].argmax()] if sighting.ids and scorer.links(shares) else None)
    return links


def namesakes(samples: Samples, options: argparse.Namespace) -> Table:
    """Correct each mistake by itself, on the ambiguous names of Wikipedia that the fit never saw."""
    scorer = Scorer.default()
    groups = samples.of_namesakes()[1::2]
    table = Table("namesakes", ["right links that stay", "like mistakes that are mended"])
    for kind in KINDS:
        stayed = []
        mended = []
        for group in groups:
            whole = group[kind][: len(group[kind]) // 2]
            for mistake in (each for each in whole if not each.is_right):
                asked = [each for each in whole if each.label_id != mistake.label_id]
                for each, link in zip(asked, _links([mistake], asked, scorer), strict=True):
                    if each.ids != mistake.ids and each.link and each.is_right:
                        stayed.append(link == each.link)
                    elif each.ids == mistake.ids and not each.is_right:
                        mended.append(link in (each.right or [None]))
        shares = {"right links that stay": fmean(stayed), "like mistakes that are mended": fmean(mended)}
        table.add(kind, {name: 100 * share for name, share in shares.items()})
    return table


def estimate(samples: Samples, options: argparse.Namespace) -> Table:
    """Answer the questions of `review` on each dev sample, and compare the estimate with all its links."""
    scorer = Scorer.default()
    draws = np.random.default_rng(0)
    table = Table("estimate", ["trials", "holds the true precision", "width"])

    def is_linked(shares: np.ndarray) -> bool:
        return len(shares) > 1 and scorer.links(shares)

    for size in (_FEW, 4 * _FEW):
        held = []
        widths = []
        for name in options.sets or samples.cache.catalogues:
            default_label_model().heard = [samples.fold_of(name)]
            mentions = samples.of_catalogue(name)
            for _ in range(_TRIALS if len(mentions) > 2 * size else 0):
                asked = episodes.reviewed(mentions, size, draws)
                taught = {each.label_id: each for each, _ in asked}
                sampled = [number for number, (_, is_sampled) in enumerate(asked) if is_sampled]
                lessons = list(map(episodes.lesson, taught.values()))
                hidden = partial(trials, default_label_model(), lessons, links=is_linked)
                estimated = figures(list(hidden(sampled)))["precision"]
                others = [each for each in mentions if each.label_id not in taught]
                links = zip(others, _links(list(taught.values()), others, scorer), strict=True)
                right = [link in each.right for each, link in links if link]
                right += [trial.is_right for trial in hidden(range(len(lessons))) if trial.is_linked]
                if estimated and right:
                    held.append(estimated["low"] <= fmean(right) <= estimated["high"])
                    widths.append(estimated["high"] - estimated["low"])
        shares = {"holds the true precision": 100 * fmean(held), "width": 100 * fmean(widths)}
        table.add(f"{size} labels", {"trials": len(held), **shares})
    return table


def speed(samples: Samples, options: argparse.Namespace) -> None:
    """Teach 5,000 labels of NCBI Disease, and then time some more, each followed by one sentence's links."""
    train = samples.cache.documents("catalogues/ncbi-disease/train.jsonl.zst")
    labels = [Document(text=document.text, mentions=[m]) for document in train for m in document.mentions]
    with copy_of(samples, "ncbi-disease") as engine:
        began = time.process_time()
        engine.teach(labels[:5000])
        print(f"5,000 labels: {time.process_time() - began:.0f} s")
        steps = {
            "teaching one more": lambda label: engine.teach([label]),
            "the next link": lambda label: engine.link_newest(
                [Document(text=label.text[:200])], LinkOptions()
            ),
            "a later link": lambda label: engine.link_newest(
                [Document(text=label.text[:200])], LinkOptions()
            ),
        }
        seconds = {name: [] for name in steps}
        for label in labels[5000::4]:
            for name, step in steps.items():
                began = time.process_time()
                step(label)
                seconds[name].append(time.process_time() - began)
        print(", ".join(f"{name}: {1000 * median(times):.0f} ms" for name, times in seconds.items()))


def relink(samples: Samples, options: argparse.Namespace) -> None:
    """Link sentences of NCBI Disease as raw text, register ten of their answers, and link again both ways."""
    cache = samples.cache
    train = cache.documents("catalogues/ncbi-disease/train.jsonl.zst")
    cuts = ((d.text, [*sentence_starts(d.text), len(d.text)]) for d in train)
    texts = islice(cycle(text[a:b] for text, own in cuts for a, b in pairwise(own)), options.documents)
    answers = sorted({m.entity for d in train for m in d.mentions if m.entity})
    with copy_of(samples, "ncbi-disease") as engine:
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


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (gains, raw, diseases, namesakes, estimate, speed, relink)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("collection", type=Path)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="just these catalogues")
    parser.add_argument("--labels", nargs="+", choices=_MANNERS, default=_MANNERS, help="just these gains")
    parser.add_argument("--documents", type=int, default=10_000, help="to link again")
    parser.add_argument(
        "--split", choices=("dev", "test"), default="dev", help="that the gains are scored on"
    )
    add_publish_flag(parser)
    options = parser.parse_args()
    table = tasks[options.task](Samples(options.data, options.collection), options)
    if table and options.publish:
        table.publish()

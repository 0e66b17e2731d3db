import random

import numpy as np
import pytest
import torch
from helpers import document, linked_ids, read_lines, write_lines

from kbexpand import Document, KnowledgeBase
from kbexpand.evaluation.comparisons import variant
from kbexpand.kb.install import install
from kbexpand.linking.features.table import COLUMN
from kbexpand.linking.pipeline import link, prepare_documents
from kbexpand.model.adapter.model import AdapterModel
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.batch import Batch, Passage
from kbexpand.model.config import Method
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.shipped import DEFAULTS
from kbexpand.model.storage import load_model
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.records.options import LinkOptions
from kbexpand.store.store import Store
from kbexpand.training.recipe import load_recipe
from kbexpand.training.withheld import Quality
from rig.one_worker import one_worker, prepared

WIDTH = 16
DEEDS = ("came late", "left early", "did the job", "stayed at home")
SENSES = {
    "Danish furniture company": "Shares in {} fell after it closed two factories.",
    "River in northern Spain": "They swam across the {} just below the old bridge.",
    "Canadian poet and novelist": "{} was born in 1931 and married twice.",
    "Horror film of 1987": "She starred in {}, which flopped at the box office.",
    "Professional football club": "He scored twice for {} last season.",
    "Disease of the liver": "Her father was diagnosed with {} last spring.",
    "Small town in Ohio": "The family moved to {} and bought a farm.",
    "Heavy metal band": "He played the drums in {} until they split up.",
}


def passages(seed):
    draw, made = random.Random(seed), []
    for length in (draw.randint(1, 40) for _ in range(6)):
        spans = [sorted(draw.sample(range(length + 1), 2)) for _ in range(draw.randint(1, 5))]
        states = np.random.default_rng(length).normal(size=(length, WIDTH))
        made.append(Passage([draw.randrange(9) for _ in range(length)], spans, states))
    return made


def test_an_untrained_adapter_changes_nothing():
    adapter, own = EDAdapter(WIDTH), passages(0)
    mentions = adapter(Batch.of(own), torch.randn(9, WIDTH))
    words = [torch.nn.functional.normalize(torch.tensor(p.states).float()) for p in own]
    means = [
        each[first:last].mean(dim=0) for p, each in zip(own, words, strict=True) for first, last in p.slots
    ]
    assert torch.cosine_similarity(mentions, torch.stack(means)).min() > 0.9999
    pairs = torch.randn(3, 2, WIDTH)
    torch.testing.assert_close(adapter.rows(pairs, torch.full([3], 0.5)), pairs.mean(dim=1))


@pytest.mark.parametrize("seed", range(4))
def test_a_slot_reads_its_own_window_and_no_other(seed):
    torch.manual_seed(seed)
    adapter, vocabulary, own = EDAdapter(WIDTH), torch.randn(9, WIDTH), passages(seed)
    for parameter in adapter.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    alone = torch.cat([adapter(Batch.of([passage]), vocabulary) for passage in own])
    torch.testing.assert_close(adapter(Batch.of(own), vocabulary), alone, atol=1e-4, rtol=1e-4)

    masked = torch.arange(len(alone)) != 0
    changed = (adapter(Batch.of(own), vocabulary, torch.randn_like(alone), masked) - alone).abs().amax(
        dim=1
    ) > 1e-3
    assert changed.tolist() == [n < len(own[0].slots) for n in range(len(alone))]


def test_the_shipped_adapter_tells_namesakes_apart_better_than_the_bare_base(tmp_path):
    kb, names = KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE), ("Tarvane", "Paris", "Apple", "Lincoln")
    kb.register(
        {"id": f"{name}: {about}", "name": name, "description": about} for name in names for about in SENSES
    )
    documents = [
        Document(**document(text.format(name), name, entity=f"{name}: {about}"))
        for name in names
        for about, text in SENSES.items()
    ]
    model = variant(kb._engine.installed.model(view := kb._engine.store.snapshot()), scorer=False)

    def accuracy():
        return np.mean([m.link.id == m.entity for d in link(model, view, documents) for m in d.mentions])

    shipped = accuracy()
    model.trained_adapter = EDAdapter(model.config.shape.width)
    assert shipped >= max(0.5, 2 * accuracy())  # Chance is an eighth.


def test_sentences_alone_tell_registered_namesakes_apart(tmp_path):
    told = {
        "river": ("The {} floods its valley every spring.", "Salmon swim up the {} to spawn."),
        "firm": ("{} reported a rise in quarterly profits.", "The chief executive of {} has resigned."),
        "band": ("{} released their second album in 1994.", "{} will tour Europe with a new singer."),
    }
    kb = KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE)
    for id_, texts in told.items():
        marked = [document(text.format("Tarvane"), "Tarvane") for text in texts]
        sentences = [{"text": each["text"], **each["mentions"][0]} for each in marked]
        kb.register([{"id": id_, "name": "Tarvane", "sentences": sentences}])
    asked = (
        SENSES[about] for about in ("River in northern Spain", "Danish furniture company", "Heavy metal band")
    )
    assert linked_ids(kb, *(document(text.format("Tarvane"), "Tarvane") for text in asked)) == list(told)


@pytest.mark.parametrize(("base", "name"), [(ENGLISH_BASE, "english"), (MULTILINGUAL_BASE, "multilingual")])
def test_each_default_base_has_an_adapter_and_at_most_10_mb_of_weights(base, name):
    assert untrained_model(base).adapter
    (other,) = {"english", "multilingual"} - {name}
    files = [path for path in DEFAULTS.iterdir() if other not in path.name]
    assert sum(path.stat().st_size for path in files) <= 10**7


def test_another_base_or_method_has_no_adapter(tiny_base):
    assert untrained_model(tiny_base).adapter is None
    for method in (Method(adapter=False), Method(warm_rows=False)):
        assert untrained_model(ENGLISH_BASE, method).adapter is None


def test_only_a_mention_with_context_has_the_adapters_features(sample_kb):
    model = sample_kb._engine.installed.model(view := sample_kb._engine.store.snapshot())
    documents = [Document(**document(text, "Mercury")) for text in ("Mercury", "Mercury orbits the Sun.")]
    alone, told = (own.slots[0].features for own in prepare_documents(model, view, documents, LinkOptions()))
    assert not alone[:, [COLUMN[name] for name in ("fitted", "fit", "fit_share")]].any()
    assert told[:, COLUMN["fitted"]].all() and 0.5 < told[:, COLUMN["fit_share"]].sum() < 1


def test_a_sentence_is_compared_with_the_sentences_of_an_entity_that_has_no_description(tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE)
    told = {"band": "Tarvane released a second album.", "river": "Tarvane floods its valley in spring."}
    for id_, text in told.items():
        kb.register([{"id": id_, "name": "Tarvane", "sentences": [{"text": text, "start": 0, "end": 7}]}])
    view = kb._engine.store.snapshot()
    texts = [SENSES[about].format("Tarvane") for about in ("Heavy metal band", "River in northern Spain")]
    documents = [Document(**document(text, "Tarvane")) for text in texts]
    prepared = prepare_documents(kb._engine.installed.model(view), view, documents, LinkOptions())
    assert [each.slots[0].features[:, COLUMN["sentence"]].argmax() for each in prepared] == [0, 1]


def crews(names, seed):
    """In this firm's notes, the weather tells which of two crews is meant. No description says so."""
    draw, weather = (
        random.Random(seed),
        {"first": ("rain", "fog", "hail"), "second": ("sun", "heat", "drought")},
    )
    return [
        document(
            f"On day {draw.randrange(99)} there was {draw.choice(words)}, and {name} {draw.choice(DEEDS)}.",
            name,
            entity=f"{name}/{crew}",
        )
        for name in names
        for crew, words in weather.items()
        for _ in range(6)
    ]


def trained_on_crews(tmp_path, **stage):
    """The worker that has trained on all but three of the names, the entities, and those three."""
    from kbexpand.training.stages import Run

    names = [first + last for first in ("Tar", "Bel", "Oru", "Kim") for last in ("vane", "dock", "mere")]
    about = {"first": "A crew of joiners.", "second": "A crew of plumbers."}
    entities = [{"id": f"{n}/{crew}", "name": n, "description": about[crew]} for n in names for crew in about]
    files = (
        write_lines(tmp_path / "e.jsonl", entities),
        write_lines(tmp_path / "d.jsonl", crews(names[3:], 0)),
    )
    ingest_records([files[0]], [files[1]], tmp_path / "corpus")
    recipe = load_recipe("warm")
    recipe.spans.max_pages, recipe.scorer.withheld = 0, 0.15
    recipe.pretraining.stages[0] = recipe.pretraining.stages[0].model_copy(update=stage)
    with one_worker(prepared(tmp_path / "corpus", ENGLISH_BASE, recipe), recipe) as worker:
        Run(worker).train()
    return worker, entities, names


@pytest.mark.slow
def test_training_that_links_withheld_pages_worse_gives_the_default_model(tmp_path, monkeypatch):
    def worse_in_raw_text_once_trained(model, view, documents):
        return Quality(0.9, 0.4, 0.9) if model.config.trained else Quality(0.5, 0.5, 0.5)

    monkeypatch.setattr(Quality, "of", worse_in_raw_text_once_trained)
    worker, _, _ = trained_on_crews(tmp_path, epochs=1)
    model = load_model(worker.output.trained)
    assert not model.config.trained and model.trained_adapter is None and model.scorer.is_default()
    dropped = [event["dropped"] for event in read_lines(worker.output.progress) if event.get("dropped")]
    assert dropped == ["scorer", "weights throughout"]


@pytest.mark.slow
def test_training_improves_on_the_default_and_keeps_its_rows(tmp_path):
    worker, entities, names = trained_on_crews(tmp_path, epochs=25)
    (kb := KnowledgeBase.create(tmp_path / "kb", ENGLISH_BASE)).register(entities)

    def accuracy_on_unseen_entities():
        asked = crews(names[:3], 1)
        linked = kb.link(asked, always_link=True)
        return np.mean([m.link.id == m.entity for own in linked for m in own.mentions])

    before, rows = accuracy_on_unseen_entities(), Store(tmp_path / "kb").snapshot().folders
    install(tmp_path / "kb", str(worker.output.trained))
    assert Store(tmp_path / "kb").snapshot().folders == rows
    assert kb.info()["model"]["trained"] and not kb.info()["model"]["newer_default"]
    assert accuracy_on_unseen_entities() >= max(0.85, before + 0.2)
    assert isinstance(kb._engine.installed.model(kb._engine.store.snapshot()), AdapterModel)

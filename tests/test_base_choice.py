"""The base that a knowledge base gets when its user names none."""

import shutil

import pytest
from helpers import document, shared_data

from kbexpand import Entity, KnowledgeBase
from kbexpand.kb import base_choice, install
from kbexpand.sources.catalogue import read_catalogue
from kbexpand.sources.language import is_english
from kbexpand.store.store import Store
from kbexpand.store.verify import faults

ENGLISH = [
    {"id": "1", "name": "Hammer", "description": "A tool for driving nails into wood."},
    {"id": "2", "name": "Saw", "description": "It cuts boards and branches."},
]
GERMAN = [
    {"id": "1", "name": "Hammer", "description": "Ein Werkzeug, mit dem man Nägel einschlägt."},
    {"id": "2", "name": "Säge", "description": "Sie schneidet Bretter und Äste."},
]


def entities(records):
    return [Entity(**record) for record in records]


def named(names):
    return [Entity(id=name, name=name) for name in names.split(",")]


@pytest.mark.parametrize(
    ("catalogue", "english"),
    [
        (entities(ENGLISH), True),
        (entities(GERMAN), False),
        (entities(ENGLISH * 2 + GERMAN), False),
        (named("Le Bernardin,Joe's Pizza,Il Mulino,Golden Dragon,The Capital Grille,Taqueria Sol"), True),
        (named("Schraubenzieher,Wasserwaage,Bohrmaschine"), False),
        (named("東京タワー,京都駅"), False),
        (named("X-100,4711,B52"), True),
        ([], True),
    ],
)
def test_the_language_is_told_from_a_few_entities(catalogue, english):
    assert is_english(catalogue) == english


@pytest.mark.parametrize(
    ("path", "english"),
    [
        ("tables/fodors-zagat/catalogue.csv", True),
        ("tables/zomato-yelp/catalogue.csv", True),
        ("catalogues/schnitzler-works/entities.jsonl.zst", False),
    ],
)
def test_the_language_of_a_real_catalogue(path, english):
    assert is_english([entity for _, entity in read_catalogue([shared_data(path)])]) == english


@pytest.fixture(scope="module")
def other_base(tiny_base, tmp_path_factory):
    import torch
    import transformers

    folder = shutil.copytree(tiny_base, tmp_path_factory.mktemp("other-base") / "base")
    torch.manual_seed(1)
    transformers.BertModel(transformers.BertConfig.from_pretrained(folder)).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def bases(tiny_base, other_base, monkeypatch):
    """Two small models stand in for the default bases."""
    monkeypatch.setattr(install, "ENGLISH_BASE", tiny_base)
    monkeypatch.setattr(base_choice, "ENGLISH_BASE", tiny_base)
    monkeypatch.setattr(base_choice, "MULTILINGUAL_BASE", other_base)
    return {"english": tiny_base, "multilingual": other_base}


def base_of(path):
    assert not list(faults(Store(path)))
    return KnowledgeBase(path).info()["model"]["base"]


@pytest.mark.parametrize(
    ("first", "later", "chosen", "other"),
    [(ENGLISH, GERMAN, "english", "multilingual"), (GERMAN, ENGLISH, "multilingual", "english")],
)
def test_the_first_registration_chooses_once_and_says_so(
    bases, tmp_path, monkeypatch, first, later, chosen, other
):
    said = []
    monkeypatch.setattr(base_choice.log, "warning", lambda _, message: said.append(message))
    kb, reader = KnowledgeBase.create(tmp_path / "kb"), KnowledgeBase(tmp_path / "kb")
    assert reader.search("Hammer") == []
    kb.register([])
    kb.register(first)
    reader.register(later)
    assert (base_of(tmp_path / "kb"), reader.search("Hammer")[0].id) == (bases[chosen], "1")
    (message,) = said
    assert f"the base {bases[chosen]}," in message and f"model='{bases[other]}'" in message


def test_a_first_label_chooses_by_its_text(bases, tmp_path):
    KnowledgeBase.create(tmp_path / "kb").teach(
        [document("Ich suche die Säge im Keller.", "Säge", entity="2")]
    )
    assert base_of(tmp_path / "kb") == bases["multilingual"]


def test_a_named_model_is_always_kept(bases, tmp_path):
    KnowledgeBase.create(tmp_path / "named", bases["english"]).register(GERMAN)
    for name, model in bases.items():
        kb = KnowledgeBase.create(tmp_path / name)
        install.install(tmp_path / name, model)
        kb.register(GERMAN if name == "english" else ENGLISH)
        assert base_of(tmp_path / name) == model
    assert base_of(tmp_path / "named") == bases["english"]


def test_a_choice_that_was_killed_midway_is_made_again(bases, tmp_path, monkeypatch):
    def killed(*arguments):
        install_model(*arguments)
        raise KeyboardInterrupt

    kb, install_model = KnowledgeBase.create(tmp_path / "kb"), Store.install_model
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "install_model", killed)
        kb.register(GERMAN)
    kb.register(GERMAN)
    assert base_of(tmp_path / "kb") == bases["multilingual"]
    assert Store(tmp_path / "kb").fingerprint == kb.info()["model"]["fingerprint"]


@pytest.mark.parametrize("created", [False, True])
def test_expand_prints_its_choice(run, bases, tmp_path, created):
    if created:
        KnowledgeBase.create(tmp_path / "kb")
    (path := tmp_path / "werkzeug.csv").write_text("id,name\n1,Schraubenzieher\n2,Wasserwaage\n")
    for flags in (["--dry-run"], []):
        status, _, error = run("expand", path, "--kb", tmp_path / "kb", *flags)
        assert status == 0 and f"{tmp_path / 'kb'} gets the base {bases['multilingual']}," in error
        assert f"--model {bases['english']}" in error
    assert base_of(tmp_path / "kb") == bases["multilingual"]
    assert "gets the base" not in run("expand", path, "--kb", tmp_path / "kb")[2]

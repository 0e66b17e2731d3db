import pytest
from helpers import document, linked_ids
from writing import changed_nothing

from kbexpand import InputError, KnowledgeBase
from kbexpand.store.store import Store
from kbexpand.store.verify import faults


def sentence(number):
    return {"text": f"Alpha filler{number}", "start": 0, "end": 5}


@pytest.fixture
def kb(empty_kb):
    empty_kb.register({"id": name.lower(), "name": name} for name in ("Alpha", "Beta", "Gamma"))
    return empty_kb


def candidates(kb, surface, **given):
    (linked,) = kb.link([document(surface, surface, **given)], top_k=9, explain=True)
    return [link.id for link in linked.mentions[0].alternatives if "named" in link.explanation]


def test_an_alias_counts_from_its_addition_until_its_removal(kb):
    kb.edit("alpha", add_aliases=["First", "First"])
    assert (candidates(kb, "First"), kb.get("alpha").aliases) == (["alpha"], ["First"])
    assert changed_nothing(kb, kb.edit("alpha", add_aliases=["First"], remove_aliases=["absent"]))
    kb.edit("alpha", remove_aliases=["First"])
    assert candidates(kb, "First") == []


def test_a_new_sentence_is_read_however_many_there_are(kb, tmp_path):
    kb.edit("alpha", add_sentences=[sentence(n) for n in range(5)])
    before = Store(tmp_path / "kb").snapshot().entity_row("alpha").vectors
    kb.edit("alpha", add_sentences=[sentence(5), sentence(4)], remove_sentences=[sentence(3)])
    after = Store(tmp_path / "kb").snapshot().entity_row("alpha").vectors
    assert [s.text[-1] for s in kb.get("alpha").sentences] == list("50124")
    assert (before.hyperlink != after.hyperlink).any()
    assert (before.description == after.description).all()


def test_a_merge_joins_the_evidence_and_redirects_the_old_id(kb, tmp_path):
    old = {
        "aliases": ["A"],
        "description": "Old.",
        "sentences": [sentence(0)],
        "attributes": {"a": 1, "b": 1},
    }
    kb.register([{"id": "alpha", "name": "Alpha", "counts": {"w": {"A": 2}}, "popularity": 1, **old}])
    kb.register([{"id": "beta", "name": "Beta", "counts": {"w": {"A": 3}}, "attributes": {"b": 2}}])
    kb.merge("alpha", into="beta")
    expected = old | {"id": "beta", "name": "Beta", "aliases": ["Alpha", "A"], "attributes": {"a": 1, "b": 2}}
    assert kb.get("alpha").model_dump(exclude_defaults=True) == expected | {
        "counts": {"w": {"A": 5}},
        "popularity": 1,
    }
    assert candidates(kb, "Alpha") == candidates(kb, "it", candidates=["alpha", "beta"]) == ["beta"]
    assert changed_nothing(kb, kb.merge("alpha", "beta")) and changed_nothing(kb, kb.merge("beta", "alpha"))
    assert (kb.info()["entities"], list(faults(Store(tmp_path / "kb")))) == (2, [])


def test_redirects_chain_and_survive_compaction(kb, tmp_path):
    kb.merge("alpha", "beta")
    kb.merge("beta", "gamma")
    for number in range(20):
        kb.edit("alpha", add_aliases=[f"alias {number}"])
    reopened = KnowledgeBase(tmp_path / "kb")
    assert (reopened.get("alpha").id, len(reopened.get("gamma").aliases)) == ("gamma", 22)
    kb.delete("gamma")
    assert kb.get("alpha") is None
    assert linked_ids(kb, document("Alpha", "Alpha", candidates=["alpha"])) == [None]


def test_writing_to_an_old_id_leaves_its_target_alone(kb):
    kb.merge("alpha", "gamma")
    kb.merge("beta", "gamma")
    kb.delete("alpha")
    kb.register([{"id": "beta", "name": "Beta again"}])
    assert (kb.get("alpha"), kb.get("beta").name, kb.get("gamma").name) == (None, "Beta again", "Gamma")


def test_a_bad_edit_or_merge_changes_nothing(kb):
    version = kb.merge("alpha", "beta")
    for call in (lambda: kb.edit("x"), lambda: kb.merge("x", "beta"), lambda: kb.merge("beta", "x")):
        with pytest.raises(KeyError, match="x"):
            call()
    with pytest.raises(InputError, match="into itself"):
        kb.merge("beta", "beta")
    with pytest.raises(InputError, match="already merged into 'beta'"):
        kb.merge("alpha", "gamma")
    with pytest.raises(InputError, match=r"add_sentences\[0\]: the span"):
        kb.edit("beta", add_aliases=["B"], add_sentences=[{"text": "a", "start": 0, "end": 2}])
    assert kb.info()["version"] == version


@pytest.mark.parametrize(
    ("fields", "duplicate"),
    [
        ({"name": "Mercury", "description": "The innermost and smallest planet."}, "Mercury (planet)"),
        (
            {
                "name": "Amazon.com",
                "aliases": ["Amazon"],
                "description": "A US online shop and cloud provider.",
            },
            "Amazon (company)",
        ),
        ({"name": "NASA"}, "NASA"),
        ({"name": "Mercury", "description": "A record label from Chicago."}, None),
        ({"name": "Mercury", "description": "The first American programme of crewed spaceflight."}, None),
    ],
)
def test_registration_warns_of_a_likely_duplicate(sample_kb, monkeypatch, fields, duplicate):
    warnings = []
    monkeypatch.setattr("kbexpand.records.errors.log.warning", warnings.append)
    sample_kb.register([{"id": "new", **fields}])
    sample_kb.register([{"id": "new", "popularity": 1, **fields}])
    expected = f"'new' is likely a duplicate of {duplicate!r}. If it is, merge them."
    assert (warnings, sample_kb.get("new").popularity) == ([expected] * bool(duplicate), 1)

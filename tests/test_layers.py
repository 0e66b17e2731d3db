"""Edits and merges as layers over imported rows."""

import json

import pytest
from helpers import document, write_lines
from writing import changed_nothing

from kbexpand import Entity, InputError
from kbexpand.kb.departures import redirect
from kbexpand.kb.incoming import Incoming
from kbexpand.kb.writer import Writer, remove
from kbexpand.store.rows import Redirect
from kbexpand.store.verify import faults

BIKE = {"id": "bike", "name": "Falcon", "aliases": ["F7"], "attributes": {"price": 5, "shelf": "bikes"}}
BELL = {"id": "bell", "name": "Ding"}


def imported(kb, *entities, **options):
    writer = Writer(kb._engine.store, kb._engine.installed, "shop", **options)
    version, plan = writer.put([Entity(**entity) for entity in entities])
    return version, {outcome: ids for outcome, ids in plan.outcomes.items() if outcome != "encoded"}


def shown(kb, entity_id):
    return kb.get(entity_id).model_dump(exclude_defaults=True)


@pytest.fixture
def kb(empty_kb):
    imported(empty_kb, BIKE, BELL)
    return empty_kb


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_edited_entity_goes_on_following_its_file(kb, overwrite):
    changes = {"description": "Mine.", "location": {"lat": 1, "lon": 2}, "add_aliases": ["Foldie"]}
    changes |= {"attributes": {"shelf": None, "colour": "red"}, "remove_aliases": ["F7"]}
    kb.edit("bike", **changes)
    assert imported(kb, BIKE)[1] == {"unchanged": ["bike"]}
    newer = {"name": "Falcon II", "aliases": ["F7", "F8"], "description": "Theirs."}
    newer["attributes"] = {"price": 6, "shelf": "bikes"}
    assert imported(kb, BIKE | newer, overwrite=overwrite)[1] == {"changed": ["bike"]}
    assert shown(kb, "bike") == {
        "id": "bike",
        "name": "Falcon II",
        "aliases": ["F8", "Foldie"],
        "description": "Mine.",
        "attributes": {"price": 6, "colour": "red"},
        "location": {"lat": 1, "lon": 2},
    }
    assert (kb.edits("bike"), kb.info()["sources"]) == (changes, {"shop": 2})
    (linked,) = kb.link([document("Foldie", "Foldie")], sources=["shop"], where={"colour": "red"}, top_k=5)
    assert [link.id for link in linked.mentions[0].alternatives] == ["bike"]
    assert list(faults(kb._engine.store)) == []


def test_edits_are_withdrawn_field_by_field(kb):
    kb.edit("bike", name="Mine", attributes={"price": True, "new": 2}, add_aliases=["A"])
    again = kb.edit("bike", name="Mine", description="", attributes={"shelf": "bikes", "no": None})
    assert changed_nothing(kb, again)
    kb.edit("bike", withdraw=["name", "attributes.new"])
    assert kb.edits("bike") == {"attributes": {"price": True}, "add_aliases": ["A"]}
    kb.edit("bike", withdraw=["attributes", "aliases"])
    assert (shown(kb, "bike"), kb.edits("bike")) == (BIKE, {})
    with pytest.raises(InputError, match=r"withdraw\[0\]: 'price' is no field"):
        kb.edit("bike", withdraw=["price"])


def test_a_registration_replaces_the_edits_and_leaves_the_imports(kb):
    kb.edit("bike", add_aliases=["Foldie"])
    kb.register([BIKE])
    assert (shown(kb, "bike"), imported(kb, BIKE)[1]) == (BIKE, {"kept_online": ["bike"]})


def test_a_survivor_follows_its_file_and_keeps_what_was_merged(kb):
    kb.merge("bell", into="bike")
    assert imported(kb, BIKE | {"name": "Kestrel"}, BELL)[1] == {"changed": ["bike"], "kept_online": ["bell"]}
    assert (kb.get("bell").name, kb.get("bell").aliases) == ("Kestrel", ["F7", "Ding"])


def test_edits_wait_while_the_file_lacks_their_entity(kb):
    kb.edit("bike", add_aliases=["Foldie"])
    remove(kb._engine.store, "shop", ["bike", "bell"])
    assert (kb.get("bike"), kb.info()["entities"], kb.search("Foldie")) == (None, 0, [])
    assert imported(kb, BIKE)[1] == {"added": ["bike"]}
    assert kb.get("bike").aliases == ["F7", "Foldie"]


def test_edits_go_with_an_id_that_its_source_replaces(kb):
    kb.edit("bell", name="Dong", attributes={"loud": True})
    redirect(kb._engine.store, Incoming(None, "shop"), {"bell": Redirect(redirect="bike")})
    assert kb.edits("bike") == {"attributes": {"loud": True}, "add_aliases": ["Dong"]}


def test_an_import_and_an_edit_are_rolled_back_apart(kb):
    bad = imported(kb, BIKE | {"name": "Bad"})[0]
    edit = kb.edit("bike", add_aliases=["Foldie"])
    kb.rollback(bad)
    assert shown(kb, "bike") == BIKE | {"aliases": ["F7", "Foldie"]}
    imported(kb, BIKE | {"name": "Newer"})
    kb.rollback(edit)
    assert shown(kb, "bike") == BIKE | {"name": "Newer"}
    assert list(faults(kb._engine.store)) == []


def test_the_summary_names_what_it_left_alone_and_what_waits(kb, run, tmp_path):
    kb.edit("bike", add_aliases=["Foldie"])
    kb.delete("bell")
    flags = "--kb", tmp_path / "kb"
    (edited,) = map(json.loads, run("export", *flags, "--edits")[1].splitlines())
    assert (edited["edits"], edited["imported"]) == ({"add_aliases": ["Foldie"]}, BIKE)
    assert json.loads(run("export", *flags)[1])["aliases"] == ["F7", "Foldie"]
    output = run("expand", write_lines(tmp_path / "shop.jsonl", [BELL]), *flags, "--sync", "--force")[1]
    left, waiting = output.splitlines()[-2:]
    assert (left.startswith("Left alone"), left[-6:], waiting[-14:]) == (True, "'bell'", "return: 'bike'")

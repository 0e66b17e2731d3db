import json

import pytest
import torch
from helpers import document, linked_ids, write_lines

from kbexpand import Document
from kbexpand.model.storage import MODEL, load_model
from kbexpand.store.store import Store
from kbexpand.training.unfamiliar import unfamiliar_view
from kbexpand.training.withheld import Quality

# In this user's text the word is a cipher for the god, and no description says so.
THINGS = ["order", "memo", "parcel", "ticket", "letter", "invoice", "note", "crate", "report", "form"]


def labelled(thing, entity="Mercury (god)"):
    return document(f"The liquid {thing} for Mercury arrived.", "Mercury", entity=entity)


def test_finetuning_learns_the_users_habit_and_touches_no_row(run, sample_kb, sample_path, tmp_path):
    unread = labelled("package")
    assert linked_ids(sample_kb, unread) != ["Mercury (god)"]
    before, out = Store(sample_path).snapshot(), tmp_path / "tuned"
    documents = write_lines(tmp_path / "d.jsonl", map(labelled, THINGS * 3))
    status, printed, _ = run("finetune", documents, "--kb", sample_path, "--out", out, "--install", "--json")
    report, after = json.loads(printed), (store := Store(sample_path)).snapshot()

    assert (status, report["installed"]) == (0, True)
    assert report["accuracy_before"] < report["accuracy_after"] == 1
    assert linked_ids(sample_kb, unread) == ["Mercury (god)"]
    assert (after.folders, after.version) == (before.folders, before.version + 1)
    assert MODEL.read(out)["fingerprint"] == store.fingerprint
    old, new = load_model(store.model_folder(before.model_id)), load_model(out)
    assert not old.adapter.head.weight.equal(new.adapter.head.weight)
    torch.testing.assert_close(new.description.state_dict(), old.description.state_dict())


def test_what_links_the_withheld_documents_worse_is_not_kept(run, sample_path, tmp_path, monkeypatch):
    """Each tuned part gains on given mentions, and loses in raw text."""
    qualities = iter([Quality(0.5, 0.5, 0.5), Quality(0.9, 0.4, 0.9), Quality(0.6, 0.49, 0.6)])
    monkeypatch.setattr(Quality, "of", lambda *_: next(qualities))
    before, out = Store(sample_path).snapshot(), tmp_path / "tuned"
    documents = write_lines(tmp_path / "d.jsonl", map(labelled, THINGS))
    flags = "--kb", sample_path, "--out", out, "--install", "--json", "--epochs", 2
    report = json.loads(run("finetune", documents, *flags)[1])
    assert next(qualities, None) is None
    assert (report["kept"], report["epochs"], report["installed"]) == ("nothing", 0, False)
    assert MODEL.read(out)["id"] == before.model_id == Store(sample_path).snapshot().model_id


@pytest.mark.parametrize(
    ("documents", "flags", "message"),
    [
        ([labelled("memo")], ["--install"], "nothing to learn"),
        ([labelled(thing, "Q1") for thing in THINGS], ["--install"], "nothing to learn"),
        ([labelled("memo")], [], "Give --out MODEL"),
    ],
)
def test_useless_finetuning_is_refused(run, sample_path, tmp_path, documents, flags, message):
    status, _, error = run(
        "finetune", write_lines(tmp_path / "d.jsonl", documents), "--kb", sample_path, *flags
    )
    assert (status, message in error) == (2, True)


def test_documents_that_were_taught_or_counted_are_linked_as_if_they_had_not_been(empty_kb):
    taught = document("filler0 name5 filler1", "name5", entity="taught")
    counted = document("filler2 name6 filler3", "name6", entity="counted")
    sentence = {"text": counted["text"], "start": 8, "end": 13}
    evidence = {"counts": {"corpus": {"name6": 1, "name1": 4}}, "sentences": [sentence]}
    empty_kb.register([{"id": "taught", "name": "name0"}, {"id": "counted", "name": "name1", **evidence}])
    empty_kb.teach([taught])
    snapshot = empty_kb._engine.store.snapshot()
    assert snapshot.labels() and snapshot.labelled_as("name5") and snapshot.name_matches("name6")

    model = empty_kb._engine.installed.model(snapshot)
    view = unfamiliar_view(model, snapshot, [Document(**taught), Document(**counted)])
    assert not (view.labels() or view.name_matches("name5") or view.name_matches("name6"))
    (match,) = view.name_matches("name1").values()
    assert (len(view), match.links) == (2, 4)

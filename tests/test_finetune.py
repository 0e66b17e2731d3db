import json

import pytest
import torch
from helpers import document, linked_ids, write_lines

from kbexpand.model.storage import MODEL, load_model
from kbexpand.store.store import Store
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

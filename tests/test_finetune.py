import json

import pytest
import torch
from helpers import document, linked_ids, write_lines

from kbexpand.model.storage import MODEL, load_model
from kbexpand.store.store import Store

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
    assert not old.ed.transformer.layers[0].up.weight.equal(new.ed.transformer.layers[0].up.weight)
    torch.testing.assert_close(new.own_adapter.state_dict(), old.adapter.state_dict())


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

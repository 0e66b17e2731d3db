import json

import pytest
from test_formats import unpack

from kbexpand import KnowledgeBase
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import MODEL, save_model


@pytest.mark.parametrize("trained", [False, True])
def test_only_a_trained_model_of_an_earlier_release_is_behind_the_default(run, tmp_path, trained):
    (folder,) = (unpack(3, tmp_path) / "kb/models").iterdir()
    manifest = MODEL.read(folder)
    manifest["config"]["trained"] = trained
    (folder / MODEL.manifest).write_text(json.dumps(manifest))
    assert json.loads(run("info", "--kb", tmp_path / "kb", "--json")[1])["model"]["newer_default"] == trained


def test_reencode_leaves_a_trained_model_only_when_it_is_told_to(run, tiny_base, tmp_path, caplog):
    (model := untrained_model(tiny_base)).mark_trained()
    for name, default in (("current", model.config.default), ("older", "0" * 20)):
        model.config.default = default
        (tmp_path / name).mkdir()
        save_model(model, tmp_path / name)
        kb = KnowledgeBase.create(tmp_path / f"{name}-kb", tmp_path / name)
        assert kb.info()["model"]["newer_default"] == (name == "older")
    kb.register([{"id": "a", "name": "name0"}])
    advice = (run("info", "--kb", tmp_path / "older-kb")[2] + caplog.text).split("`")[1]
    assert run(*advice.replace("NEW_KB", str(tmp_path / "new")).split()[1:])[0] == 0
    info = KnowledgeBase(tmp_path / "new").info()
    assert (info["entities"], info["model"]["trained"], info["model"]["newer_default"]) == (1, False, False)
    assert run("reencode", "--kb", tmp_path / "older-kb", "--out", tmp_path / "kept")[0] == 0
    assert KnowledgeBase(tmp_path / "kept").info()["model"] == kb.info()["model"]

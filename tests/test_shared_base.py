"""Knowledge bases on an unchanged public base keep one copy of it on a disk."""

import shutil

import pytest

from kbexpand import KnowledgeBase
from kbexpand.model.kinds import untrained_model
from kbexpand.model.manifest import model_faults
from kbexpand.model.storage import save_model


@pytest.fixture
def create(tiny_base, tmp_path, monkeypatch):
    """Makes a knowledge base on a base that seems to come from the hub, and gives its file of weights."""
    monkeypatch.setenv("KBEXPAND_CACHE", str(tmp_path / "cache"))
    model = untrained_model(tiny_base)
    model.config.base = "somebody/tiny"
    (tmp_path / "model").mkdir()
    save_model(model, tmp_path / "model")

    def create(name):
        KnowledgeBase.create(tmp_path / name, tmp_path / "model").register([{"id": "a", "name": "Alpha"}])
        return weights(tmp_path / name)

    return create


def weights(kb):
    (path,) = kb.glob("models/*/model.safetensors")
    return path


def test_the_copy_outlasts_the_cache_the_other_folders_and_a_move(create, tmp_path):
    first, second = create("first"), create("second")
    assert first.samefile(second)
    shutil.rmtree(tmp_path / "first")
    assert create("third").samefile(second)
    for name in ("cache", "third", "model"):
        shutil.rmtree(tmp_path / name)
    moved = (tmp_path / "second").rename(tmp_path / "moved")
    assert model_faults(weights(moved).parent) == []
    assert KnowledgeBase(moved).search("Alpha")[0].id == "a"


def test_a_damaged_or_private_copy_is_not_shared(create):
    damaged = create("damaged")
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"x")
    private = create("private")
    assert model_faults(private.parent) == []
    private.chmod(0o400)
    assert create("third").stat().st_nlink == 1


def test_a_backup_has_its_own_bytes(create, tmp_path):
    shared = create("first")
    KnowledgeBase(tmp_path / "first").backup(tmp_path / "copy")
    shared.write_bytes(b"")
    assert KnowledgeBase(tmp_path / "copy").search("Alpha")[0].id == "a"

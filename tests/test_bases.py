"""Checkpoints from the hub and from folders."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from kbexpand import InputError, KnowledgeBase
from kbexpand.model.hub import ENGLISH_BASE, Checkpoint
from kbexpand.model.kinds import untrained_model
from kbexpand.model.passages import description_passages
from kbexpand.model.pretrained import load_base
from kbexpand.model.storage import MODEL, load_model, save_model


@pytest.fixture
def base(tiny_base, tmp_path):
    return shutil.copytree(tiny_base, tmp_path / "base")


def rewrite_weights(base, change):
    save_file(change(load_file(base / "model.safetensors")), base / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    "change",
    [
        lambda state: {key.replace("attention.self", "mixer"): value for key, value in state.items()},
        lambda state: state | {"encoder.layer.0.attention.self.key.bias": torch.zeros(3)},
    ],
)
def test_a_checkpoint_that_lacks_weights_is_refused(base, change):
    rewrite_weights(base, change)
    with pytest.raises(
        InputError, match=r"missing from it .* such as encoder\.layer\.0\.attention\.self\.key"
    ):
        load_base(str(base))


def test_the_pooler_is_not_needed(base):
    rewrite_weights(base, lambda state: {key: value for key, value in state.items() if "pooler" not in key})
    assert load_base(str(base))[0].layers == 2


@pytest.mark.parametrize("fault", ["missing", "damaged", "larger"])
def test_an_unusable_tokenizer_is_named(base, fault):
    definition = json.loads((path := base / "tokenizer.json").read_text())
    definition["model"]["vocab"]["extra"] = len(definition["model"]["vocab"])
    path.write_text(json.dumps(definition) if fault == "larger" else '{"model": 1}')
    for file in [*base.glob("vocab*"), *[path] * (fault == "missing")]:
        file.unlink()
    with pytest.raises(InputError, match="its tokenizer cannot be used"):
        load_base(str(base))


def test_a_revision_is_pinned(tmp_path):
    pinned = Checkpoint.named(ENGLISH_BASE)
    assert pinned.file("modules.json").parent.name == pinned.revision
    assert load_base(f"{ENGLISH_BASE}@{pinned.revision}")[0].width == 384
    assert Checkpoint.named(f"{ENGLISH_BASE}@main") == (ENGLISH_BASE, "main")
    (folder := tmp_path / "mine@2").mkdir()
    assert Checkpoint.named(str(folder)) == (str(folder), None)


def sentence_encoder(base, pooling="mean", dense=(), **prompts):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    torch.manual_seed(0)
    layers = [Dense(*layer) for layer in dense]
    model = SentenceTransformer(modules=[Transformer(str(base)), Pooling(64, pooling), *layers], **prompts)
    model.save(str(base), create_model_card=False)
    return model


def saved(base, folder):
    folder.mkdir()
    save_model(untrained_model(str(base)), folder)
    return MODEL.read(folder)["fingerprint"]


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "cls", "prompts": {"query": "filler1 "}},
        {"pooling": "max"},
        {"prompts": {"query": "filler1 ", "document": "filler2 filler3 "}},
        {"dense": [(64, 96), (96, 32, False, None)]},
    ],
    ids=["cls", "max", "prompts", "dense"],
)
def test_rows_agree_with_sentence_transformers(tiny_base, base, tmp_path, float32, settings):
    theirs, texts = sentence_encoder(base, **settings), ["name1: topic0word1 topic2word0", "name2"]
    assert saved(base, tmp_path / "model") != saved(tiny_base, tmp_path / "plain")
    model = load_model(tmp_path / "model")
    for are_queries, encode in ((False, theirs.encode_document), (True, theirs.encode_query)):
        expected = encode(texts, convert_to_tensor=True, normalize_embeddings=True)
        rows = model.description.estimate(
            description_passages(texts, model.tokenizer, model.config.method, are_queries)
        )
        torch.testing.assert_close(rows[:, : expected.shape[1]], expected, atol=1e-5, rtol=0)


def test_a_plain_mean_keeps_its_fingerprint_and_e5_gets_its_prompts(tiny_base, base, tmp_path):
    (base / "modules.json").write_text(
        '[{"path": "", "type": "a.Transformer"}, {"path": "p", "type": "a.Pooling"}]'
    )
    (base / "p").mkdir()
    (base / "p/config.json").write_text('{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false}')
    assert saved(base, tmp_path / "model") == saved(tiny_base, tmp_path / "plain")
    assert "modules" not in MODEL.read(tmp_path / "model")["config"]["method"]
    e5 = base.rename(tmp_path / "e5-small-v2")
    assert untrained_model(str(e5)).config.method.modules.prompt == "passage: "
    (e5 / "p/config.json").write_text('{"pooling_mode_lasttoken": true}')
    with pytest.raises(InputError, match="it pools by lasttoken"):
        untrained_model(str(e5))


def test_a_stored_kb_keeps_its_rows_when_its_base_changes(run, base, tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", base)
    for path in (tmp_path / "kb").rglob(MODEL.manifest):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    before = kb.info()["model"]
    sentence_encoder(base, "cls")
    (file := tmp_path / "shop.csv").write_text("id,name\n1,name1\n")
    status, _, error = run("expand", file, "--kb", tmp_path / "kb", "--model", base)
    assert (status, "Leave out --model" in error, kb.get("1")) == (2, True, None)
    assert run("expand", file, "--kb", tmp_path / "kb")[0] == 0
    assert (kb.get("1").name, kb.info()["model"]) == ("name1", before)


def test_a_hub_that_cannot_be_asked_is_not_taken_to_lack_a_file(tmp_path, monkeypatch):
    """Otherwise a base whose weights are cached, but whose modules are not, would get the wrong pooling."""
    revision = "0" * 40
    cached = tmp_path / "models--maker--encoder"
    (cached / "snapshots" / revision).mkdir(parents=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    checkpoint = Checkpoint.named(f"maker/encoder@{revision}")
    with pytest.raises(OSError, match=r"hub cannot be reached.* modules\.json"):
        checkpoint.file("modules.json")

    known_absent = cached / ".no_exist" / revision
    known_absent.mkdir(parents=True)
    (known_absent / "modules.json").touch()
    assert checkpoint.file("modules.json") is None

"""What earlier releases stored. See formats/store_sample.py."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from helpers import ROOT, document, linked_ids
from safetensors.torch import load_file, save_file

from kbexpand import InputError, KnowledgeBase
from kbexpand.kb.install import install
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.features.table import COLUMN, FEATURES
from kbexpand.linking.score import odds
from kbexpand.linking.sentences import embed
from kbexpand.model.adapter.model import AdapterModel
from kbexpand.model.paper.model import PaperModel
from kbexpand.model.scorer.network import Groups, Scorer
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.sources.corpus import CORPUS, Corpus
from kbexpand.store.likeness import nearest_names
from kbexpand.store.store import KB


def unpack(version, folder):
    shutil.unpack_archive(ROOT / "tests" / "formats" / f"{version}.tar.xz", folder)
    return folder


@pytest.fixture
def stored(tmp_path):
    return unpack(1, tmp_path)


def test_a_knowledge_base_of_format_1_opens_whole(run, stored):
    kb = KnowledgeBase(stored / "kb")
    assert kb.info()["sources"] == {"corpus": 259, "online": 1}
    assert [kb.get(e.id) for e in Corpus.open(stored / "corpus").read_entities() if e.id != "e0"] == [
        e for e in Corpus.open(stored / "corpus").read_entities() if e.id != "e0"
    ]
    assert linked_ids(kb, document("Item 7 and Newcomer", "Item 7", "Newcomer")) == ["e7", "new"]
    assert kb.link([{"text": "Item 7"}], where={"n": 7})[0].mentions[0].link.id == "e7"
    assert run("verify", "--kb", stored / "kb")[0] == 0


@pytest.mark.parametrize("version", [2, 3, 4])
def test_later_formats_open_whole_and_places_gain_the_new_spellings(run, tmp_path, version):
    unpack(version, tmp_path)
    kb, entities = KnowledgeBase(tmp_path / "kb"), list(Corpus.open(tmp_path / "corpus").read_entities())
    merged_online = version < 4  # A merge's survivor now stays in its source.
    assert kb.info()["sources"] == {"corpus": 258 - merged_online, "online": 2 + merged_online}
    assert {e.id for e in entities if kb.get(e.id) != e} == {"e0", "e258", "e259"}
    assert linked_ids(kb, document("Item 259 at 茅が崎", "Item 259", "茅が崎")) == ["e258", "place"]
    assert run("verify", "--kb", tmp_path / "kb")[0] == 0


@pytest.mark.parametrize(("kind", "folder"), [(CORPUS, "corpus"), (MODEL, "model"), (KB, "kb")])
def test_a_newer_format_is_refused_by_name(run, stored, kind, folder):
    kind.write(stored / folder, **kind.read(stored / folder) | {"format_version": 99})
    status, _, message = run("expand", stored / "corpus", "--kb", stored / "kb", "--model", stored / "model")
    assert (status, f"{folder} is a {kind.noun} of format 99" in message) == (2, True)


def test_reading_leaves_the_folder_as_it_is_and_the_first_write_upgrades_it(stored):
    kb = KnowledgeBase(stored / "kb")
    before = KB.read(stored / "kb")
    assert (linked_ids(kb, document("Item 7", "Item 7")), KB.read(stored / "kb")) == (["e7"], before)
    kb.register([{"id": "e1", "name": "Item 1", "aliases": ["One"]}])
    assert KB.read(stored / "kb") == before | {"format_version": KB.version}


def test_a_running_writer_stops_once_a_later_release_has_written(stored):
    kb, later = KnowledgeBase(stored / "kb"), KnowledgeBase(stored / "kb")
    kb.register([{"id": "a", "name": "A"}])
    later.register([{"id": "b", "name": "B"}])
    KB.write(stored / "kb", **KB.read(stored / "kb") | {"format_version": 99})
    with pytest.raises(InputError, match="Upgrade kbexpand"):
        kb.register([{"id": "c", "name": "C"}])


READ_ONLY = """
import sys
from kbexpand import KnowledgeBase
for path in sys.argv[1:]:
    (linked,) = KnowledgeBase(path).link([{"text": "Item 7", "mentions": [{"start": 0, "end": 6}]}], top_k=1)
    print(linked.mentions[0].alternatives[0].id)
"""


def test_each_format_opens_on_a_disk_that_may_only_be_read(tmp_path):
    kbs = [unpack(name, tmp_path / name) / "kb" for name in "1234"]
    kbs += [unpack(name, unpack(4, tmp_path / name)) / "kb" for name in ("kb-3", "kb-4", "kb-5")]
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/probe" 2>/dev/null && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("this user cannot mount a folder in a private namespace")
    ran = subprocess.run([*read_only, sys.executable, "-c", READ_ONLY, *kbs], capture_output=True, text=True)
    assert ran.stdout.split() == ["e7"] * len(kbs), ran.stderr


def earlier_verdict(model, table):
    """What the earlier half of a migrated scorer makes of these values of its own features."""
    earlier = model.scorer.earlier
    earlier.estimate.weight = torch.eye(table.shape[1])
    earlier.estimate.bias = torch.zeros(table.shape[1])
    return earlier(table, Groups(torch.tensor([len(table)])))


def test_a_model_of_format_1_keeps_its_scorer_and_its_rows(stored):
    tensors, keys = load_file(stored / "model" / "model.safetensors"), MODEL.read(stored / "model")["weights"]
    old = {name.removeprefix("scorer."): tensors[key] for name, key in keys.items()}
    signals = torch.randn(33, generator=torch.Generator().manual_seed(0))
    hidden = torch.tanh(old["hidden.weight"][:, :33] @ signals + old["hidden.bias"])
    logit = signals @ old["weights"] + old["correction.weight"][0] @ hidden
    (stored / "again").mkdir()
    save_model(load_model(stored / "model"), stored / "again")
    for folder in ("model", "again"):
        verdict = earlier_verdict(load_model(stored / folder), signals[None])
        torch.testing.assert_close(verdict.right[0].log(), (logit - old["none"]).sigmoid().log())

    install(stored / "kb", str(stored / "again"))
    assert (
        KnowledgeBase(stored / "kb").info()["model"]["fingerprint"]
        == MODEL.read(stored / "model")["fingerprint"]
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_earlier_knowledge_base_gains_retrieval_by_spelling_and_meaning(tmp_path, monkeypatch, version):
    kb = KnowledgeBase(unpack(version, tmp_path) / "kb")
    kb.register([{"id": "late", "name": "Late", "aliases": ["Quartermaster"]}])
    assert kb.search("Quatermaster")[0].id == "late"
    embedded, encode = [], RowEncoder.encode_texts
    monkeypatch.setattr(
        RowEncoder, "encode_texts", lambda self, texts: embedded.extend(texts) or encode(self, texts)
    )
    engine = KnowledgeBase(tmp_path / "kb")._engine
    model = engine.installed.model(view := engine.store.snapshot())
    assert "Item 7" not in embedded  # The first process saved it.
    assert view.fact(nearest_names(view, embed(model, ["Quartermaster"]), 1)[0][0], "id") == "late"
    assert all(part.shard.name_table.embeddings.codes.any(axis=1).all() for part in view.parts.values())


@pytest.mark.parametrize("trained", [False, True])
def test_an_earlier_untrained_scorer_gives_way_to_the_default_and_a_trained_one_stays(tmp_path, trained):
    manifest = MODEL.read(folder := unpack(3, tmp_path) / "model")
    tensors = load_file(folder / "model.safetensors")
    tensors[manifest["weights"]["scorer.none"]] = torch.tensor(5.0 if trained else 6.7)
    save_file(tensors, folder / "model.safetensors")
    (folder / MODEL.manifest).write_text(
        json.dumps(manifest | {"config": manifest["config"] | {"trained": True}})
    )
    scorer = load_model(folder).scorer
    assert scorer.earlier.none == 5.0 if trained else scorer.is_default()


def test_a_scorer_from_before_places_leaves_them_to_the_default_and_has_a_say_on_the_rest(stored):
    places = np.random.default_rng(0).random((3, len(FEATURES)), np.float32)
    others = places * (np.arange(len(FEATURES)) != COLUMN["place"])
    migrated = odds(load_model(stored / "model").scorer, [places, others])
    default = odds(Scorer.default(), [places, others])
    assert migrated[0] == pytest.approx(default[0])
    assert migrated[1] != pytest.approx(default[1], abs=1e-3)


def test_a_scorer_with_a_feature_of_a_later_release_is_refused_by_name():
    with pytest.raises(InputError, match=r"'telepathy'.* Upgrade kbexpand"):
        odds(Scorer({"telepathy": 1}, members=1), [])


def test_a_models_id_cannot_lead_out_of_the_knowledge_base(stored):
    MODEL.write(stored / "model", **MODEL.read(stored / "model") | {"id": "../../outside"})
    with pytest.raises(InputError, match="is not a model's"):
        install(stored / "kb", str(stored / "model"))


def test_loading_a_model_runs_none_of_its_code(tiny_base, tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    monkeypatch.setattr("builtins.input", lambda _: "y")
    base = shutil.copytree(tiny_base, tmp_path / "base")
    (base / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    own = {"tokenizer_class": "Own", "auto_map": {"AutoModel": "own.Own", "AutoTokenizer": ["own.Own"] * 2}}
    for path in (base / "config.json", base / "tokenizer_config.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | own))
    with suppress(InputError):
        KnowledgeBase.create(tmp_path / "first", base)
    (base / "model.safetensors").unlink()
    torch.save({"weight": Payload()}, base / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot load the model"):
        KnowledgeBase.create(tmp_path / "second", base)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "kind"), [("adapted", AdapterModel), ("finetuned", PaperModel)])
def test_a_trained_model_of_format_4_scores_as_its_release_did(tmp_path, name, kind):
    folder = unpack("model-4", tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    assert isinstance(load_model(folder / name), kind)
    verdict = earlier_verdict(load_model(folder / name), torch.tensor(expected["table"]))
    assert [*verdict.right, *verdict.none] == pytest.approx(expected["scored"], rel=1e-3)
    manifest = json.loads((folder / name / MODEL.manifest).read_text())
    manifest["config"]["method"]["scorer"] = False
    (folder / name / MODEL.manifest).write_text(json.dumps(manifest))
    kb = KnowledgeBase.create(tmp_path / "kb", folder / name)
    kb.register(expected["entities"])
    (linked,) = kb.link([expected["document"]], top_k=9, always_link=True)
    scores = [{link.id: link.score for link in mention.alternatives} for mention in linked.mentions]
    assert scores == [pytest.approx(of_mention, abs=2e-3) for of_mention in expected[name]]

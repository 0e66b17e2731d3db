import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from helpers import ROOT, SAMPLE, read_lines

from kbexpand import Entity, InputError
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.batch import Batch, Passage
from kbexpand.model.config import Method, ModelConfig
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.manifest import model_faults
from kbexpand.model.paper.network import EDModel
from kbexpand.model.precision import has_bfloat16, wants_int8
from kbexpand.model.pretrained import convert
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.training.recipe import load_recipe

PASSAGES = [Passage([2, 7, 8, 9, 10, 11, 3], [(1, 2), (3, 6), (4, 5)]), Passage([2, 12, 13, 3], [(1, 3)])]
MASK = 1


def random_luke():
    torch.manual_seed(0)
    config = transformers.LukeConfig(
        vocab_size=20,
        entity_vocab_size=9,
        hidden_size=32,
        entity_emb_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=48,
        max_position_embeddings=16,
        pad_token_id=1,
        use_entity_aware_attention=False,  # The ED model has ordinary attention.
    )
    luke = transformers.LukeForMaskedLM(config).eval()
    for name, parameter in luke.named_parameters():
        parameter.data.normal_(mean=float("LayerNorm.weight" in name), std=0.3)
    return luke


def with_weights_of(luke):
    shape, weights = convert(luke.config, luke.luke.state_dict())
    slots, head = luke.luke.entity_embeddings, luke.entity_predictions.transform
    weights |= {
        "slots.mask": slots.entity_embeddings.weight[MASK],
        "slots.token_type": slots.token_type_embeddings.weight[0],
        "slots.positions.weight": slots.position_embeddings.weight[: shape.positions],
        "slots.norm.weight": slots.LayerNorm.weight,
        "slots.norm.bias": slots.LayerNorm.bias,
    }
    ed = EDModel(ModelConfig(base="luke", shape=shape, method=load_recipe("paper").method)).eval()
    ed.transformer.load_state_dict(weights)
    ed.head.load_state_dict(head.dense.state_dict())
    ed.head_norm.load_state_dict(head.LayerNorm.state_dict())
    return ed


@torch.no_grad()
def test_the_paper_forward_pass_agrees_with_luke():
    luke, entities = random_luke(), [[MASK, 4, MASK], [7]]
    expected = []
    for passage, ids in zip(PASSAGES, entities, strict=True):
        positions = [[*range(start, end), -1, -1][:3] for start, end in passage.slots]
        output = luke(
            input_ids=torch.tensor([passage.words]),
            attention_mask=torch.ones(1, len(passage.words)),
            entity_ids=torch.tensor([ids]),
            entity_position_ids=torch.tensor([positions]),
        )
        expected.append(output.entity_logits[0] - luke.entity_predictions.bias)

    ids = torch.tensor([id_ for group in entities for id_ in group])
    rows = luke.luke.entity_embeddings.entity_embeddings.weight[ids]
    mentions = with_weights_of(luke)(Batch.of(PASSAGES), rows, ids == MASK).mentions
    logits = mentions @ luke.entity_predictions.decoder.weight.T
    torch.testing.assert_close(logits, torch.cat(expected), atol=1e-5, rtol=1e-5)


@torch.no_grad()
def test_the_untrained_description_encoder_is_the_sentence_encoder(float32):
    text = "Mercury: the planet that is closest to the Sun."
    inputs = transformers.AutoTokenizer.from_pretrained(ENGLISH_BASE)(text, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(ENGLISH_BASE)(**inputs).last_hidden_state
    row = untrained_model(ENGLISH_BASE).description.estimate([Passage(inputs["input_ids"][0].tolist())])
    torch.testing.assert_close(row, torch.nn.functional.normalize(states.mean(dim=1)), atol=1e-5, rtol=0)


def test_a_row_does_not_depend_on_its_batch(tiny_base, float32):
    model = untrained_model(tiny_base)
    for encoder in (model.description, model.hyperlink):
        passages = PASSAGES if encoder is model.hyperlink else [Passage(p.words) for p in PASSAGES]
        alone = torch.cat([encoder.estimate([passage]) for passage in passages])
        torch.testing.assert_close(encoder.estimate(passages), alone)


@pytest.mark.parametrize(
    ("part", "same_rows"), [("ed", True), ("scorer", True), ("description", False), ("hyperlink", False)]
)
def test_the_fingerprint_covers_only_what_makes_a_row(tiny_base, tmp_path, part, same_rows):
    model = untrained_model(tiny_base, Method(adapter=False))
    save_model(model, tmp_path)
    before = MODEL.read(tmp_path)
    parameter = next(getattr(model, part).parameters())
    parameter.data = parameter.data + 1
    save_model(model, tmp_path)
    after = MODEL.read(tmp_path)
    assert after["id"] != before["id"]
    assert (after["fingerprint"] == before["fingerprint"]) == same_rows
    torch.testing.assert_close(load_model(tmp_path).state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_damaged_weight_is_found(tiny_base, tmp_path):
    save_model(untrained_model(tiny_base), tmp_path)
    assert model_faults(tmp_path) == []
    file = tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + b"\1\2\3\4")
    assert "is damaged" in model_faults(tmp_path)[0]


def test_a_recipe_cannot_read_more_than_its_base(tiny_base):
    with pytest.raises(InputError, match="window_tokens"):
        untrained_model(tiny_base, Method(window_tokens=512))


def test_the_python_api_imports_no_ray():
    code = "import sys; from kbexpand import KnowledgeBase; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_makes_the_same_rows(tiny_base):
    model = untrained_model(tiny_base)
    on_cpu = model.hyperlink.estimate(PASSAGES)
    on_gpu = model.use_best_device().hyperlink.estimate(PASSAGES)
    assert model.device.type == "cuda"
    assert torch.cosine_similarity(on_cpu, on_gpu).min() >= 0.999


def test_int8_rows_are_near_the_exact_ones_and_leave_the_model_as_it_was(sample_path, monkeypatch):
    model = load_model(next((sample_path / "models").iterdir()))
    entities = [Entity(**record) for record in read_lines(SAMPLE / "entities.jsonl")[:10]]
    sentence = {"text": "They spoke of Mercury all night.", "start": 14, "end": 21}
    entities.append(Entity(id="m", name="Mercury", sentences=[sentence]))

    def rows(precision):
        monkeypatch.setenv("KBEXPAND_PRECISION", precision)
        encoded = RowEncoder(model).encode(entities)
        return np.array([vectors.description for vectors in encoded] + [encoded[-1].hyperlink])

    exact, quantised = rows("float32"), rows("int8")
    if not wants_int8(model.device, model.config.shape.width):
        pytest.skip("int8 needs an x86 processor")
    assert all(0.995 < cosine < 0.99999 for cosine in (exact * quantised).sum(axis=1))
    assert np.array_equal(rows("float32"), exact)
    assert np.array_equal(rows(""), quantised) != has_bfloat16(model.device)
    monkeypatch.setenv("KBEXPAND_PRECISION", "int8")
    alone = [RowEncoder(model).encode([entity])[0].description for entity in entities[:2]]
    assert (alone * quantised[:2]).sum(axis=1).min() >= 0.999
    with pytest.raises(InputError, match="KBEXPAND_PRECISION is 'int4'"):
        rows("int4")


@pytest.mark.slow
def test_the_gpu_benchmark_needs_only_torch_and_transformers():
    absent = ["pydantic", "ray", "faiss", "lance", "pyarrow", "deepspeed", "marisa_trie", "mmh3"]
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); sys.argv[1:] = ['--passages', '2'];"
        "runpy.run_path('benchmarks/gpu.py', run_name='__main__')"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()
    assert [json.loads(line)["value"] > 0 for line in lines] == [True] * 3

"""The faster forms in which a model links and makes rows."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import document, linked_ids
from threadpoolctl import ThreadpoolController

from kbexpand import Document, Entity, KnowledgeBase
from kbexpand.linking.pipeline import link
from kbexpand.linking.sentences import embed, read_sentences
from kbexpand.linking.threads import single_threaded_blas
from kbexpand.model.batch import Batch, Passage
from kbexpand.model.bfloat16 import Bfloat16Layer
from kbexpand.model.config import Method
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.inference import Inference, _works
from kbexpand.model.kinds import untrained_model
from kbexpand.model.precision import has_bfloat16, wants_int8
from kbexpand.model.transformer import SlotEmbedding
from standard_sets.cases import small_view

PRIVATE_OPERATORS = {
    "onednn": ("qlinear_prepack", "qlinear_pointwise"),
    "mkldnn": ("_reorder_linear_weight", "_linear_pointwise"),
}
needs_int8 = pytest.mark.skipif(
    not wants_int8(torch.device("cpu"), 384), reason="int8 needs an x86 processor"
)


@pytest.fixture(scope="module")
def model():
    return untrained_model(ENGLISH_BASE, Method(adapter=False))


@needs_int8
@torch.no_grad()
def test_in_int8_a_passage_is_read_nearly_exactly_and_the_same_in_any_batch(model):
    random, ed = np.random.default_rng(0), Inference(model).for_linking.ed
    texts = [
        "Mercury is a small rocky planet that orbits the Sun and has no moon."[:end]
        for end in range(7, 68, 3)
    ]
    passages = [
        Passage([model.tokenizer.cls, *tokens.ids, model.tokenizer.sep], [(1, 2)])
        for tokens in model.tokenizer.encode(random.permutation(texts).tolist())
    ]
    together, exact = (own(Batch.of(passages)).words for own in (ed, model.ed))
    assert together.equal(torch.cat([ed(Batch.of([passage])).words for passage in passages]))
    assert 0.99 < torch.cosine_similarity(together, exact).mean() < 0.99999


@pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="the processor lacks bfloat16")
@pytest.mark.parametrize("name", ["description", "hyperlink"])
def test_rows_from_packed_weights_are_nearly_those_of_float32_whatever_the_padding(model, name, monkeypatch):
    text = "Mercury is a small rocky planet that orbits the Sun and has no moon."
    passages = [
        Passage([model.tokenizer.cls, *tokens.ids, model.tokenizer.sep], [(1, 2)] * (name == "hyperlink"))
        for tokens in model.tokenizer.encode([text[:7], text[:30], text, text * 6])
    ]
    encoder = getattr(model, name)
    packed = Inference(model).for_rows(encoder)
    assert isinstance(packed.transformer.layers[0], Bfloat16Layer)
    rows = packed.estimate(passages)
    monkeypatch.setenv("KBEXPAND_PRECISION", "float32")
    exact = encoder.estimate(passages)
    assert torch.cosine_similarity(rows, exact).min() > 0.9998
    assert not rows.equal(exact)


@needs_int8
def test_only_parts_with_the_same_weights_share_their_int8_copy(model):
    linker = Inference(model).for_linking
    assert linker.ed.transformer is linker.description.transformer is not model.ed.transformer
    other = untrained_model(ENGLISH_BASE, Method(adapter=False))
    other.ed.transformer.token_type = torch.nn.Parameter(other.ed.transformer.token_type + 1)
    linker = Inference(other).for_linking
    assert not linker.ed.transformer.token_type.equal(linker.description.transformer.token_type)


@pytest.fixture(params=["missing", "changed"])
def spoil(request, monkeypatch):
    """Take one of torch's private operators away, or give it other arguments."""

    def spoil(library, name):
        operators = {each: getattr(getattr(torch.ops, library), each) for each in PRIVATE_OPERATORS[library]}
        del operators[name]
        if request.param == "changed":
            operators[name] = torch.ops.aten.eye
        monkeypatch.setattr(torch.ops, library, SimpleNamespace(**operators))

    _works.cache_clear()
    yield spoil
    _works.cache_clear()


@needs_int8
@pytest.mark.parametrize("name", PRIVATE_OPERATORS["onednn"])
def test_without_an_int8_operator_linking_is_in_float32(model, spoil, name, caplog):
    spoil("onednn", name)
    batch = Batch.of([Passage([model.tokenizer.cls, 2000, 2001, model.tokenizer.sep], [(1, 2)])])
    assert Inference(model).for_linking.ed(batch).words.equal(model.ed(batch).words)
    assert caplog.text.count("lacks a fast operator") == 1


@pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="the processor lacks bfloat16")
@pytest.mark.parametrize("name", PRIVATE_OPERATORS["mkldnn"])
def test_without_a_bfloat16_operator_rows_are_made_by_autocast(model, spoil, name, caplog):
    passages = [Passage([model.tokenizer.cls, 2000, 2001, model.tokenizer.sep], [])]
    packed = Inference(model).for_rows(model.description).estimate(passages)
    _works.cache_clear()
    spoil("mkldnn", name)
    rows = Inference(model).for_rows(model.description).estimate(passages)
    assert torch.cosine_similarity(rows, packed).min() > 0.999
    assert caplog.text.count("lacks a fast operator") == 1


@pytest.mark.parametrize(("adapter", "passes"), [(True, 0), (False, 1)])
def test_only_the_papers_model_passes_slots_through_a_transformer(tiny_base, monkeypatch, adapter, passes):
    model = untrained_model(tiny_base, Method(adapter=adapter))
    calls, forward = [], SlotEmbedding.forward
    link(model, view := small_view(model, [Entity(id="a", name="Alpha")]), [Document(text="Alpha")])
    monkeypatch.setattr(SlotEmbedding, "forward", lambda *given: calls.append(1) or forward(*given))
    link(model, view, [Document(**document("We saw Alpha.", "Alpha"))])
    assert len(calls) == passes


def test_the_next_sentences_tell_namesakes_apart(sample_kb):
    texts = (
        "We read about Mercury. It is a poisonous liquid metal. Old thermometers held it.",
        "We read about Mercury. It is a small rocky planet. It orbits close to a star.",
    )
    found = linked_ids(sample_kb, *(document(text, "Mercury") for text in texts))
    assert found == ["Mercury (element)", "Mercury (planet)"]


def test_a_name_that_is_a_whole_sentence_is_read_once(model):
    (sentences,) = read_sentences(model, [Document(text="Lead software engineer")])
    again = embed(model, ["Lead software engineer", "Baker"])
    assert np.allclose(embed(model, ["Lead software engineer", "Baker"], sentences.known), again, atol=1e-5)
    assert len(sentences.known) == 2


def test_float32_can_be_asked_for(sample_path, float32):
    engine = KnowledgeBase(sample_path)._engine
    linker, model = (
        engine.installed.model(engine.store.snapshot(), trainable) for trainable in (False, True)
    )
    assert linker.description is model.description


def test_numpy_gets_its_threads_back_when_the_last_of_two_overlapping_links_ends():
    pools = ThreadpoolController().select(prefix="libscipy_openblas")
    first, second, seen = single_threaded_blas(), single_threaded_blas(), []
    with pools.limit(limits=2):
        first.__enter__()
        second.__enter__()
        for block in (first, second):
            seen.append(min(pool["num_threads"] for pool in pools.info()))
            block.__exit__(None, None, None)
        assert (seen, {pool["num_threads"] for pool in pools.info()}) == ([1, 1], {2})

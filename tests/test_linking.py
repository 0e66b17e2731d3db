import numpy as np
import pytest
import torch
from helpers import document, linked_ids, quick
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Document, Entity, InputError
from kbexpand.linking.decode import decode
from kbexpand.linking.pipeline import link, prepare_documents
from kbexpand.linking.windows import cut_windows
from kbexpand.model.config import Method
from kbexpand.model.kinds import untrained_model
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import Row, Vectors
from kbexpand.store.shard import Shard
from kbexpand.store.view import View

PLANET = document("Mercury is a small rocky planet that orbits the Sun.", "Mercury")
METAL = document("Mercury is a poisonous liquid metal.", "Mercury")
BAND = document("The singer Mercury fronted the rock band Queen.", "Mercury")
SINGER = {
    "id": "people/Freddie Mercury",
    "name": "Freddie Mercury",
    "aliases": ["Mercury"],
    "description": "British singer and songwriter, the lead vocalist of the rock band Queen.",
}


@pytest.fixture(scope="module")
def tiny_model(tiny_base):
    return untrained_model(tiny_base)


def test_context_tells_namesakes_apart_with_no_training(sample_kb):
    assert linked_ids(sample_kb, PLANET, METAL) == ["Mercury (planet)", "Mercury (element)"]


def test_a_registered_entity_is_linked_and_its_namesake_keeps_its_mention(sample_kb):
    assert linked_ids(sample_kb, document("Freddie Mercury sang.", "Freddie Mercury")) == [None]
    sample_kb.register([SINGER])
    assert linked_ids(sample_kb, BAND, PLANET) == [SINGER["id"], "Mercury (planet)"]
    sample_kb.delete(SINGER["id"])
    assert linked_ids(sample_kb, BAND) != [SINGER["id"]]


def test_given_candidates_restrict_the_choice(sample_kb):
    lists = [["Mercury (god)", "not in the KB"], ["not in the KB"], []]
    documents = [document("Mercury was worshipped.", "Mercury", candidates=ids) for ids in lists]
    assert linked_ids(sample_kb, *documents) == ["Mercury (god)", None, None]


def test_the_right_answer_is_not_read(sample_kb):
    assert linked_ids(sample_kb, document(PLANET["text"], "Mercury", entity="Mercury (god)")) == [
        "Mercury (planet)"
    ]


def test_fixing_one_mention_changes_a_later_decision(tiny_base):
    model = untrained_model(tiny_base, Method(adapter=False, scorer=False, slot_words=False, confident=1))
    torch.manual_seed(0)
    for layer in model.ed.transformer.layers:  # Attention that carries what it reads.
        layer.query_key_value.weight.data = 0.2 * torch.randn_like(layer.query_key_value.weight)
        layer.attention_out.weight.data = 0.2 * torch.randn_like(layer.attention_out.weight)
    text = Document.model_validate(document("name0 filler0 name1", "name0", "name1"))
    anchor, blank = np.random.default_rng(0).normal(size=64).astype(np.float32), np.ones(64, np.float32)

    def view(**rows):
        entities = [Entity(id=id_, name="name0" if id_ == "anchor" else "name1") for id_ in rows]
        return View.of([Shard.build([Row(e.id, "", e, Vectors(static=rows[e.id])) for e in entities], 64)])

    # The second mention's m before and after the first is fixed. A rival is placed on each side.
    (prepared,) = prepare_documents(
        model, view(anchor=anchor, early=blank, late=-blank), [text], LinkOptions()
    )
    before = prepared.slots[1].reading
    after = decode(model, prepared.windows, LinkOptions())[prepared.slots[1]].slot.reading
    between = after / np.linalg.norm(after) - before / np.linalg.norm(before)

    def decisions(**rows):
        return [m.link and m.link.id for m in link(model, view(**rows), [text])[0].mentions]

    assert decisions(early=-between, late=between) == [None, "early"]
    assert decisions(anchor=anchor, early=-between, late=between) == ["anchor", "late"]


def test_no_mention_of_a_long_document_is_lost(sample_kb):
    sentence = "The probe that NASA built passed the clouds of a distant world. "
    starts = [len(sentence) * n + sentence.index("NASA") for n in range(150)]
    long = {"text": sentence * 150, "mentions": [{"start": start, "end": start + 4} for start in starts]}
    assert linked_ids(sample_kb, long) == ["NASA"] * 150


@quick
@given(
    st.data(), st.text("ab 😀é\u0301東\n", min_size=1, max_size=300), st.integers(8, 40), st.integers(1, 5)
)
def test_every_mention_has_one_slot_on_its_own_tokens(tiny_model, data, text, size, slots):
    offsets = st.integers(0, len(text))
    spans = [tuple(sorted(s)) for s in data.draw(st.lists(st.sets(offsets, min_size=2, max_size=2)))]
    (tokens,) = tiny_model.tokenizer.encode([text])
    windows = cut_windows(tokens, spans, Method(window_tokens=size, window_slots=slots))
    assert sorted(index for window in windows for index in window.mentions) == list(range(len(spans)))
    for window in windows:
        assert len(window.passage.words) + 2 <= size and len(window.mentions) <= slots
        for index, (start, end) in zip(window.mentions, window.passage.slots, strict=True):
            first = tokens.span(*spans[index])[0]
            assert 0 <= start < end <= len(window.passage.words)
            assert window.passage.words[start:end] == tokens.ids[first : first + end - start]


@pytest.mark.parametrize(
    "prefix", ["👩‍🚀🚀 ", "Cafe\u0301 re\u0301sume\u0301: ", "東京から見ると、", "İß\ufb01 \0 "]
)
def test_offsets_count_code_points(sample_kb, prefix):
    text = f"{prefix}NASA sent a probe."
    (tokens,) = sample_kb._engine.installed.model(sample_kb._engine.store.snapshot()).tokenizer.encode([text])
    first, last = tokens.span(len(prefix), len(prefix) + 4)
    assert text[tokens.offsets[first][0] : tokens.offsets[last - 1][1]] == "NASA"
    for linked in sample_kb.link([document(text, "NASA"), {"text": text}]):
        assert [(text[m.start : m.end], m.link.id) for m in linked.mentions if m.link] == [("NASA", "NASA")]


def test_a_document_keeps_its_fields_and_the_order_of_its_mentions(sample_kb):
    given = {
        "id": 7,
        "lang": "en",
        **document("The Amazon River in Brazil", "Brazil", "Amazon River", "Amazon", n=1),
    }
    returned = sample_kb.link([given])[0].model_dump(exclude_unset=True)
    links = [mention.pop("link") for mention in returned["mentions"]]
    assert returned == given
    assert [link["id"] for link in links] == ["Brazil", "Amazon River", "Amazon River"]
    assert all(0 < link["score"] <= 1 for link in links)


def test_a_document_links_the_same_alone_and_in_a_batch(sample_kb):
    together = sample_kb.link([METAL, PLANET, BAND])[1].mentions[0].link
    alone = sample_kb.link([PLANET])[0].mentions[0].link
    assert (together.id, together.score) == (alone.id, pytest.approx(alone.score, abs=2e-4))


def test_a_link_carries_its_place(empty_kb):
    place = {"location": {"lat": 35.7, "lon": 139.7}, "members": ["node/1"]}
    empty_kb.register([{"id": "t", "name": "東京駅", **place}])
    (mention,) = empty_kb.link([{"text": "昨日東京駅に着いた。"}])[0].mentions
    assert (mention.start, mention.end) == (2, 5)
    assert mention.link.model_dump(include=set(place)) == place


def test_ordinary_words_that_are_titles_are_not_found(sample_kb):
    counts = {"It": {"It": 1}, "Water": {"water": 50, "Water": 4}, "Paris": {"Paris": 9}}
    sample_kb.register({"id": name, "name": name, "counts": {"wiki": c}} for name, c in counts.items())
    text = "It rains. Water runs off. Paris has water."
    assert [text[m.start : m.end] for m in sample_kb.link([{"text": text}])[0].mentions] == ["Paris"]


def test_nothing_to_link_is_not_an_error(empty_kb):
    documents = [{"text": ""}, {"text": " \n"}, {"text": "Rome", "mentions": []}, {"text": "the 9"}]
    assert [linked.mentions for linked in empty_kb.link(documents)] == [[]] * 4
    assert linked_ids(empty_kb, document("Rome", "Rome"), document(" ", " ")) == [None, None]
    assert empty_kb.link([]) == empty_kb.search("Rome") == []


def test_a_bad_span_names_its_place(empty_kb):
    with pytest.raises(InputError, match=r"documents\[1\]: mentions\[0\]: the span 2..9 .* 4 characters"):
        empty_kb.link([PLANET, {"text": "Rome", "mentions": [{"start": 2, "end": 9}]}])


def test_search_finds_by_name_and_by_meaning(sample_kb):
    assert {hit.name for hit in sample_kb.search("mercury", 3)} == {"Mercury"}
    assert sample_kb.search("a big wild cat with spots")[0].id == "Jaguar (animal)"
    sample_kb.delete("Jaguar (animal)")
    assert "Jaguar (animal)" not in [hit.id for hit in sample_kb.search("a big wild cat with spots", 100)]

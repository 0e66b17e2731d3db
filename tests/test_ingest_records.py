import bz2
import gzip

import pytest
from helpers import SAMPLE, document, quick, write_lines
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Entity, InputError
from kbexpand.kb.base_choice import default_base
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.evidence import MAX_SENTENCES, gather
from kbexpand.sources.files import read_records

LINE = '{"id": "a", "name": "Zoë\u2028東京"}'.encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.jsonl", LINE),
        ("e.jsonl", b"\xef\xbb\xbf" + LINE + b"\r\n"),
        ("e.jsonl", b"\n \n" + LINE + b"\n\n"),
        ("E.JSONL.GZ", gzip.compress(LINE, mtime=0)),
        ("e.jsonl.bz2", bz2.compress(LINE)),
    ],
)
def test_files_as_users_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert [entity for _, entity in read_records(Entity, [tmp_path])] == [
        Entity(id="a", name="Zoë\u2028東京")
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id": "b", "name": ', "not valid JSON"),
        (b'["b"]', "not a JSON object"),
        (b'{"id": "b", "name": ""}', "name: is blank"),
        (b'{"id": "b", "name": "Zo\xeb"}', "the text is not UTF-8"),
        (b"[" * 100_000, "the JSON is nested over 200 levels"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named_and_leaves_no_corpus(tmp_path, line, message):
    (tmp_path / "e.jsonl").write_bytes(LINE + b"\n\n" + line)
    with pytest.raises(InputError, match=f"e.jsonl, line 3: {message}"):
        ingest_records([tmp_path / "e.jsonl"], [], tmp_path / "corpus")
    assert [path.name for path in tmp_path.iterdir()] == ["e.jsonl"]


def test_links_become_counts_and_a_capped_sample_of_sentences(tmp_path):
    entities = write_lines(tmp_path / "e.jsonl", [{"id": 1, "name": "Rome"}, {"id": "b", "name": "Unlinked"}])
    pages = [document(f"Day {n}. 😀 We saw Rome {n} times. The end.", "Rome", entity="1") for n in range(40)]
    pages += [document("Roma", "Roma", entity="1"), document("Oslo", "Oslo", entity="absent")]
    summary = ingest_records([entities], [write_lines(tmp_path / "d.jsonl", pages)], tmp_path / "trips")
    assert summary == {"name": "trips", "documents": 42, "entities": 2, "links": 41, "unknown_links": 1}
    rome, unlinked = Corpus.open(tmp_path / "trips").read_entities()
    assert (rome.counts, unlinked.counts) == ({"trips": {"Rome": 40, "Roma": 1}}, {"trips": {}})
    assert len(rome.sentences) == MAX_SENTENCES
    assert {s.text[: s.end] for s in rome.sentences} <= {"😀 We saw Rome", "Roma"}


def test_ray_and_one_process_make_the_same_corpus(ray_node, tmp_path, monkeypatch):
    monkeypatch.setattr("kbexpand.pipelines.joining.ENTITIES_PER_PART", 12)
    for workers in (None, 2):
        files = [SAMPLE / "entities.jsonl"], [SAMPLE / "documents.jsonl"]
        ingest_records(*files, tmp_path / str(workers), "sample", workers)
    here, on_ray = (list(Corpus.open(tmp_path / name).read_entities()) for name in ("None", "2"))
    assert (len(here), here) == (31, on_ray)


def test_one_id_with_two_records_is_refused_and_the_earlier_corpus_stays(ray_node, tmp_path):
    file = write_lines(tmp_path / "e.jsonl", [{"id": "a", "name": "A"}] * 2)
    ingest_records([file], [], tmp_path / "corpus")
    write_lines(file, [{"id": "a", "name": "B"}, {"id": "a", "name": "C"}])
    with pytest.raises(InputError, match=r"line 1 and at .*line 2"):
        ingest_records([file], [], tmp_path / "corpus", workers=1)
    assert [entity.name for entity in Corpus.open(tmp_path / "corpus").read_entities()] == ["A"]


@pytest.mark.parametrize(
    ("description", "base"),
    [
        ("The capital of Japan, and the largest city in the country.", ENGLISH_BASE),
        ("日本の首都であり、国内で最も大きな都市である。", MULTILINGUAL_BASE),
        ("Die Hauptstadt Japans und die größte Stadt des Landes.", MULTILINGUAL_BASE),
    ],
)
def test_the_base_follows_the_language(tmp_path, description, base):
    file = write_lines(tmp_path / "e.jsonl", [{"id": "t", "name": "Tokyo", "description": description}])
    ingest_records([file], [], tmp_path / "corpus")
    assert default_base(Corpus.open(tmp_path / "corpus")) == base


@quick
@given(st.data(), st.lists(st.text("A b.。\n😀", min_size=1, max_size=40), min_size=1, max_size=25))
def test_sentences_hold_their_link_whatever_the_order_of_pages(data, texts):
    pages = []
    for text in texts:
        start, end = sorted(data.draw(st.sets(st.integers(0, len(text)), min_size=2, max_size=2)))
        pages.append({"text": text, "mentions": [{"start": start, "end": end, "entity": "e"}]})
    evidence = gather(pages)["e"]
    assert evidence.counts.total() == len(pages)
    assert {s.text[s.start : s.end] for s in evidence.sentences} <= evidence.counts.keys()
    assert gather(reversed(pages))["e"] == evidence

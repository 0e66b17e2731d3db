"""The published sets of places, and the measures that they are scored by."""

import json
import tarfile

import pytest
from helpers import document, quick, shared_data
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Document, InputError
from kbexpand.evaluation.places.coreference import coreference_scores
from kbexpand.evaluation.places.spans import span_figures
from kbexpand.sources.labelled import read_labelled
from kbexpand.training.spans.travel import travel_notes


def mentions(path, *fields, **options):
    found = [document for _, document in read_labelled([path], **options)]
    return [(d.text[m.start : m.end], *map(m.model_extra.get, fields)) for d in found for m in d.mentions]


@pytest.fixture
def atd(tmp_path):
    """ATD-MCL as published, with one document, and beside it the travelogue."""
    labels = [
        ("002-01", [0, 4], "FAC_NAME", "E1"),
        ("002-02", [0, 2], "DEICTIC", "E1"),
        ("001", [0, 2], "LOC_NAME", "E2"),
    ]
    cuts = {"002-01": [0, 7], "002-02": [7, 14]}
    travelogue = {
        "sentences": {"001": {"text": ""}}
        | {key: {"text": "", "span_in_orig_text": cut} for key, cut in cuts.items()},
        "mentions": {
            f"M{n}": dict(zip(("sentence_id", "span", "entity_type", "entity_id"), label, strict=True))
            for n, label in enumerate(labels)
        },
        "entities": {
            "E1": {
                "best_ref_url": "https://www.openstreetmap.org/way/1;https://www.openstreetmap.org/node/2"
            },
            "E2": {"best_ref_url": "https://www.openstreetmap.org/node/3", "best_ref_is_overseas": True},
        },
    }
    files = {
        "set/atd-mcl/meta/main/json_per_doc/set-b/00007.json": json.dumps({"00007": travelogue}),
        "set/doc_id_lists/split-118/set-b_test1_ids.txt": "00007\n",
        "texts/deep/00007.tra.json": json.dumps(
            [{"text": [" ﾊﾟﾘから"]}, {"text": ["ＪＲ 駅です。そこで休む。\u2028"]}]
        ),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(content)
    return tmp_path


def test_atd_mcl_gets_its_text_back(atd):
    assert mentions(atd / "set", "type", "cluster", "osm", texts=atd / "texts") == [
        ("パリ", "LOC_NAME", "E2", None),
        ("JR\u3000駅", "FAC_NAME", "E1", ["way/1", "node/2"]),
        ("そこ", "DEICTIC", "E1", ["way/1", "node/2"]),
    ]
    assert mentions(atd / "set", split="dev") == []
    with pytest.raises(InputError, match=r"has no text.*00007\.tra\.json with --texts"):
        mentions(atd / "set")
    (atd / "texts/deep/00007.tra.json").write_text('[{"text": ["a", "b"]}]')
    with pytest.raises(InputError, match="the mention M0 lies outside its sentence"):
        mentions(atd / "set", texts=atd / "texts")


def test_a_labelled_cluster_is_linked_and_counted_once(atd, empty_kb, run):
    empty_kb.register([{"id": "s", "name": "JR駅", "members": ["node/2"], "location": {"lat": 1, "lon": 1}}])
    out = run("evaluate", atd / "set", "--texts", atd / "texts", "--kb", atd / "kb", "--json")[1]
    figures = json.loads(out)
    assert (figures["mentions"], figures["candidate_recall"]) == (2, 1)
    assert (figures["locating"]["all"]["places"], figures["locating"]["all"]["recall@1"]) == (1, 1)
    assert figures["coreference"]["all singletons"]["b_cubed"] == pytest.approx(0.8)


def test_knp_puts_brackets_back_and_joins_chains(tmp_path):
    def word(text, part="名詞", tag=""):
        return f"{text} x x {part} 6 x 1 * 0 * 0 NIL {tag}"

    same = '+ -1D <rel type="=" target="駅" sid="s-1" id="1"/>'
    lines = ["# S-ID:s-1", "* 1D", "+ 1D", word("奈良", tag="<NE:LOCATION:head>"), "+ 2D"]
    lines += [word("駅", tag="<NE:LOCATION:tail>"), word("の", "助詞"), "* -1D", "+ -1D", word("公園"), "EOS"]
    lines += ["# S-ID:s-2 括弧始:（ 括弧終:） 括弧位置:3", "* -1D", same, word("ならえき"), "EOS"]
    (path := tmp_path / "a.knp").write_text("\r\n".join(lines))
    assert next(read_labelled([path]))[1].text == "奈良駅（ならえき）の公園"
    name, reading, park = mentions(path, "cluster", "by_rule")
    assert (name, reading, park) == (
        ("奈良駅", "0-3", None),
        ("ならえき", "0-3", None),
        ("公園", "10-12", True),
    )


def test_bio_files_are_read_from_an_archive_by_split(tmp_path):
    (path := tmp_path / "train.bio").write_text(
        "奈良\tB-GPE\n県\tI-GPE\n奈良\tB-GPE\n\n\nNew B-fac\nInn I-fac\n"
    )
    with tarfile.open(archive := tmp_path / "set.tar.gz", "w:gz") as tar:
        tar.add(path, "data/train.bio")
    assert mentions(archive, split="train") == [("奈良県",), ("奈良",), ("New Inn",)]
    archive.write_bytes(archive.read_bytes()[:-60])
    with pytest.raises(InputError, match="cannot be unpacked"):
        mentions(archive, split="train")


def test_stockmarks_seeded_fifth_shares_no_page_with_the_rest():
    path = shared_data("japanese/stockmark-ner.tar.xz")
    train, dev, test = ([d.id for _, d in read_labelled([path], split)] for split in ("train", "dev", "test"))
    assert (len(train), len(dev), len(test)) == (4024, 239, 1080) and not set(test) & {*train, *dev}


def test_travel_notes_refer_back_to_names_made_from_the_documents():
    names = [f"{chr(0x4E00 + n)}川市" for n in range(300)]
    notes = travel_notes(
        [Document(**document(name, name, type="LOC_NAME"), names_only=True) for name in names], 0
    )
    assert len(notes) == 30
    for note in notes:
        named = {m.cluster: m for m in note.mentions if m.type.endswith("NAME")}
        assert all("川" in note.text[m.start : m.end] for m in named.values())
        assert all(named[m.cluster].end <= m.start for m in note.mentions if m.type == "DEICTIC")


def test_spans_are_scored_by_type_and_by_group():
    labelled = document("ab cd ef gh", "ab", "cd", "ef")
    for mention, kind in zip(
        labelled["mentions"], ["LOC_NAME", "FAC_NAME|LINE_NAME", "OTHER|FAC_NAME"], strict=True
    ):
        mention["type"] = kind
    found = {(0, 2): "FAC_NAME", (3, 5): "LINE_NAME", (6, 8): "FAC_NAME", (9, 11): "LOC_NAME"}
    figures = span_figures([Document(**labelled)], [found])
    assert figures["place names"] == {"mentions": 2, "precision": 2 / 3, "recall": 1, "f1": 0.8}
    assert [figures[kind]["f1"] for kind in ("LOC_NAME", "FAC_NAME", "LINE_NAME")] == [0, 0, 1]


def clustering(*clusters):
    return {mention: cluster for cluster in clusters for mention in cluster}


def test_coreference_scores_equal_those_of_the_scorer_scorch():
    scores = coreference_scores([(clustering("abc", "defg"), clustering("ab", "cd", "fghi"))])
    assert list(scores.values()) == pytest.approx([0.4, 5 / 11, 0.52, (0.92 + 5 / 11) / 3])


@quick
@given(*[st.dictionaries(st.integers(0, 9), st.integers(0, 3))] * 2)
def test_coreference_scores_are_symmetric_and_perfect_for_equals(first, second):
    assert coreference_scores([(first, second)]) == pytest.approx(coreference_scores([(second, first)]))
    whole = first | {"a": 0, "b": 0}
    assert coreference_scores([(whole, whole)])["conll"] == pytest.approx(1)

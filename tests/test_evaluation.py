import json

import pytest
from helpers import document, read_lines, write_lines

from kbexpand import InputError
from kbexpand.evaluation.metrics import score
from kbexpand.evaluation.outcomes import Outcome
from kbexpand.sources.labelled import read_labelled

PLANET = "Mercury is the planet nearest to the Sun."
AIDA = """-DOCSTART- (1 SKY)
The
Amazon\tB\tAmazon River\tAmazon_River\thttp://en.wikipedia.org/wiki/Amazon_River\t1\t/m/1
River\tI\tAmazon River\tAmazon_River\thttp://en.wikipedia.org/wiki/Amazon_River\t1\t/m/1
.

Okafor\tB\tOkafor\t--NME--
Mercury\tB\tMercury\tMercury_\\u0028planet\\u0029

-DOCSTART- (2 EMPTY)
"""


def labels(path):
    return [
        (d.id, d.text, [(d.text[m.start : m.end], m.entity) for m in d.mentions])
        for _, d in read_labelled([path])
    ]


def outcome(answer, link, document=0, **fields):
    return Outcome(document, {}, answer, link=link, **{"in_kb": answer is not None, **fields})


def test_each_figure_counts_what_it_should():
    figures = score(
        [
            outcome("a", "a", score=0.95, candidates=("a", "b"), seen=True, sentences=11, baseline="b"),
            outcome("a", "b", score=0.95, candidates=("a", "b"), sentences=2, baseline="a"),
            outcome("a", None),
            outcome("absent", None, in_kb=False),
            outcome(None, "a", score=0.6),
            outcome(None, None),
            outcome(None, "a", labelled=False, baseline="a"),
        ]
    )
    expected = {"accuracy": 1 / 4, "precision": 1 / 4, "f1": 2 / 8, "candidate_recall": 1 / 2}
    expected |= {"none_precision": 2 / 3, "none_recall": 2 / 3, "baseline_f1": 2 / 7}
    expected |= {"calibration_error": (2 * 0.45 + 0.6) / 3}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    splits = {name: (split["mentions"], split["accuracy"]) for name, split in figures["splits"].items()}
    assert splits == {
        "ambiguous": (2, 0.5),
        "seen": (1, 1),
        "unseen": (2, 0),
        "0 sentences": (1, 0),
        "1-2 sentences": (1, 0),
        "3-10 sentences": (0, None),
        "11+ sentences": (1, 1),
    }


def test_intervals_widen_where_a_documents_mentions_err_together():
    def interval(per_document):
        links = [outcome("a", "a" if n < 200 else "b", document=n // per_document) for n in range(400)]
        return score(links)["intervals"]["accuracy"]

    assert interval(1) == interval(400) == pytest.approx([0.45, 0.55], abs=0.01)  # 1.96 standard errors
    assert interval(16) == pytest.approx([0.3, 0.7], abs=0.03)


def test_nothing_to_count_gives_no_figure():
    assert (score([])["accuracy"], score([])["intervals"]["f1"]) == (None, None)


@pytest.mark.parametrize(
    "saved",
    [
        AIDA,
        "\ufeff" + AIDA.replace("\n", "\r\n"),
        AIDA.replace("\n", "\r"),
        AIDA.replace("The\n", "The\t\t\n"),
    ],
)
def test_aida_is_read_with_its_titles(tmp_path, saved):
    (path := tmp_path / "AIDA.TSV").write_bytes(saved.encode())
    mentions = [("Amazon River", "Amazon River"), ("Okafor", None), ("Mercury", "Mercury (planet)")]
    assert labels(path) == [("1 SKY", "The Amazon River .\nOkafor Mercury", mentions), ("2 EMPTY", "", [])]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (AIDA.replace("\t", ","), "line 3: the columns are not separated by tabs"),
        (AIDA.replace("Amazon\tB", "Amazon\tI"), "line 3: an I token"),
        ("text\tlabel\n", "line 1: an AIDA-CoNLL file starts with"),
    ],
)
def test_a_bad_aida_file_names_its_line(tmp_path, saved, message):
    (path := tmp_path / "a.tsv").write_text(saved)
    with pytest.raises(InputError, match=message):
        labels(path)


def write_wned(folder, name, *annotations):
    (folder / "RawText").mkdir()
    (folder / "RawText" / "d").write_bytes("é AT&amp;T\r\n(Okafor) Sun".encode())
    form = "<annotation><mention>{}</mention><wikiName>{}</wikiName><offset>{}</offset></annotation>"
    body = "".join(form.format(*annotation) for annotation in annotations)
    (folder / "set.xml").write_text(f'<set><document docName="{name}">{body}</document></set>')


def test_wned_is_read_despite_its_slipped_offsets(tmp_path):
    write_wned(tmp_path, "d", ("AT&amp;T", "AT&amp;T_Inc.", 2), ("Okafor", "NIL", 12), ("Sun", "Sun", 21))
    assert labels(tmp_path) == labels(tmp_path / "set.xml")
    assert labels(tmp_path)[0][2] == [("AT&amp;T", "AT&T Inc."), ("Okafor", None), ("Sun", "Sun")]


@pytest.mark.parametrize(
    ("name", "annotation", "message"),
    [
        ("../set.xml", ("Sun", "Sun", 21), "its text is missing"),
        ("d", ("Moon", "Moon", 21), "no 'Moon' near offset 21"),
        ("d", ("Sun", "Sun", "x"), "numeric <offset>"),
        ("d", ("<", "Sun", 21), "not valid XML"),
    ],
)
def test_a_bad_wned_set_names_its_fault(tmp_path, name, annotation, message):
    write_wned(tmp_path, name, annotation)
    with pytest.raises(InputError, match=message):
        labels(tmp_path)


def test_errors_are_listed_with_their_causes_and_merged_answers_count(run, sample_kb, sample_path, tmp_path):
    sample_kb.register([{"id": "Sol", "name": "Sol"}])
    sample_kb.merge("Sol", "Sun")
    documents = [
        document(PLANET, "Sun", entity="Sol"),
        document(PLANET, "Mercury", entity="Mercury (god)"),
        document(PLANET, "Mercury", entity="Mercury (planet)", candidates=["Mercury (god)"]),
        document(PLANET, "Sun", entity=None),
    ]
    path, errors = write_lines(tmp_path / "d.jsonl", documents), tmp_path / "errors.jsonl"
    assert "candidate_recall" in run("evaluate", path, "--kb", sample_path, "--errors", errors)[1]
    causes = ["another candidate won", "not a candidate", "not in the knowledge base"]
    assert [error["cause"] for error in read_lines(errors)] == causes

    def figures(flag):
        return json.loads(run("evaluate", path, "--kb", sample_path, "--json", flag)[1])

    assert figures("--ignore-candidates")["correct"] == 2
    assert figures("--find-mentions")["precision"] == 2 / 8

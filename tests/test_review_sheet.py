"""`review`, its sheet as spreadsheets save it, corrected tables, and the estimate of precision."""

import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import openpyxl
import pytest
from helpers import document, linked_ids, write_lines

from kbexpand import Document
from kbexpand.linking.labels.estimate import Trial, figures
from kbexpand.linking.labels.questions import choose

ENTITIES = [
    {"id": "007", "name": "Café Nord", "attributes": {"street": "Quay Road"}},
    {"id": "twin", "name": "Café Nord", "attributes": {"street": "Mill Lane"}},
    {"id": "bolt", "name": "=Bolt"},
    {"id": "0042", "name": "Zinc Washer"},
]
ASKED = [
    document("We met at Café Nord; it was late.", "Café Nord"),
    document("=Bolt is sold out.", "=Bolt"),
    document("Order a Bolt today.", "Bolt"),
    document("Zinc Washer, ten of them.", "Zinc Washer"),
]


@pytest.fixture
def kb(empty_kb):
    empty_kb.register(ENTITIES)
    return empty_kb


@pytest.fixture
def kbexpand(kb, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "texts.jsonl", ASKED)
    return lambda *arguments: run(*arguments, "--kb", "kb")


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, encoding="utf-8-sig", delimiter=","):
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in cells:
            book.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
        book.save(path)
        return
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(cells)


def labels(kb):
    return {label.text: label.mentions[0].entity for label in kb.labels()}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("saved.csv", {"encoding": "cp1252", "delimiter": ";"}),
        ("saved.txt", {"encoding": "utf-16", "delimiter": "\t"}),
        ("saved.xlsx", {}),
    ],
)
def test_a_sheet_teaches_the_same_however_it_is_saved(kb, kbexpand, tmp_path, name, form):
    assert kbexpand("review", "texts.jsonl", "--out", "review.csv")[0] == 0
    rows = {row["mention"]: row for row in read(tmp_path / "review.csv")}
    assert rows["'=Bolt"]["sentence"] == "[=Bolt] is sold out."
    letter = next(x for x in "ABCDE" if rows["Café Nord"][x] == "Café Nord (twin) street: Mill Lane")
    answers = {"Café Nord": f" {letter.lower()}", "'=Bolt": "42", "Bolt": "Not a name", "Zinc Washer": ""}
    save(tmp_path / name, [rows[mention] | {"answer": answer} for mention, answer in answers.items()], **form)
    assert kbexpand("teach", name)[::2] == (0, "")
    assert labels(kb) == {ASKED[0]["text"]: "twin", ASKED[1]["text"]: "0042", ASKED[2]["text"]: None}
    assert linked_ids(kb, *ASKED[:3]) == ["twin", "0042", None]
    assert kbexpand("review", "texts.jsonl", "--out", "review.csv")[0] == 0
    assert [row["mention"] for row in read(tmp_path / "review.csv")] == ["Zinc Washer"]


def test_a_faulty_sheet_teaches_nothing_and_answers_are_never_written_over(kb, kbexpand, tmp_path):
    kbexpand("review", "texts.jsonl", "--out", "review.csv")
    first, second, *_ = read(tmp_path / "review.csv")
    for change, fault in (
        ({"answer": "Nut"}, "line 3: answer: no entity has the id or the name 'Nut'"),
        ({"answer": "Café Nord"}, "may be any of '007', 'twin'"),
        ({"answer": "A", "review code": second["review code"][:-40]}, "line 3: the column 'review code'"),
    ):
        save(tmp_path / "review.csv", [first | {"answer": "none"}, second | change])
        status, _, said = kbexpand("teach", "review.csv")
        assert (status, fault in said) == (2, True), said
    saved = (tmp_path / "review.csv").read_bytes()
    assert kbexpand("review", "texts.jsonl", "--out", "review.csv")[0] == 2
    assert ((tmp_path / "review.csv").read_bytes(), kb.labels()) == (saved, [])


def test_only_the_random_questions_enter_the_estimate_and_none_judges_itself(kb, kbexpand):
    asked = kb._engine.review(kb._engine.store.snapshot(), list(map(Document.model_validate, ASKED)), 4)
    assert [question.mentions[0].sampled for question in asked] == [False, False, False, True]
    (mention,) = asked[-1].mentions
    mention.entity = "007" if mention.link.id == "0042" else "0042"
    kb.teach(asked[-1:])
    estimate = json.loads(kbexpand("info", "--json")[1])["labels"]["estimate"]
    assert (estimate["sampled"], estimate["precision"]["value"], estimate["recall"]["value"]) == (1, 0, 0)


def test_the_estimate_names_the_least_score_for_a_precision():
    sure = [Trial(0.9, True, True, True)] * 9
    doubted = [Trial(0.5, True, True, True), Trial(0.4, False, True, False), Trial(0.1, True, False, True)]
    found = figures(sure + doubted)
    assert found["precision"] == {"value": 0.909, "low": 0.695, "high": 0.984}
    assert found["recall"]["value"] == 0.909
    assert found["min_score"] == {"0.8": 0.4, "0.9": 0.5, "0.95": None, "0.99": None}


def test_questions_are_doubtful_frequent_and_unlike_each_other():
    names = np.array(["sure", "rare", "frequent", "frequent", "frequent", "labelled", "labelled"])
    worths = np.array([0.2, 0.9, 0.6, 0.6, 0.6, 0.9, 0.9])
    same = (names[:, None] == names).astype(float)
    order = choose(same, (names == "labelled").astype(float), worths, list("abcdefg"), 3)
    assert [names[number] for number, _ in order] == ["frequent", "rare", "sure"]


def test_a_table_from_link_teaches_just_its_corrected_rows(kb, kbexpand, tmp_path):
    kbexpand("link", "texts.jsonl", "--always-link", "--out", "links.csv")
    assert "no row is corrected" in kbexpand("teach", "links.csv", "--linked-from", "texts.jsonl")[2]
    rows = read(tmp_path / "links.csv")
    other = "twin" if rows[0]["id"] == "007" else "007"
    rows[0]["id"] = other
    rows[2]["id"] = ""
    save(tmp_path / "links.xlsx", rows)
    assert "--linked-from" in kbexpand("teach", "links.xlsx")[2]
    assert kbexpand("teach", "links.xlsx", "--linked-from", "texts.jsonl")[0] == 0
    assert labels(kb) == {ASKED[0]["text"]: other, ASKED[2]["text"]: None}
    kbexpand("teach", "links.xlsx", "--linked-from", "texts.jsonl", "--all-rows")
    assert labels(kb)[ASKED[3]["text"]] == "0042"


def test_a_table_from_match_teaches_just_its_corrected_rows(kb, run, kbexpand, tmp_path):
    (tmp_path / "rows.csv").write_text("shop,street\nCafé Nord,Quay Road\nZinc Washer,\n", encoding="utf-8")
    match = "match", "rows.csv", "kb", "--on", "shop", "--out"
    run(*match, "joined.csv")
    cafe, washer = read(tmp_path / "joined.csv")
    assert (cafe["match_id"], washer["match_id"]) == ("007", "0042")
    save(tmp_path / "joined.xlsx", [cafe | {"match_id": "twin"}, washer])
    assert "--on" in kbexpand("teach", "joined.xlsx")[2]
    kbexpand("teach", "joined.xlsx", "--on", "shop")
    run(*match, "again.csv")
    assert (len(kb.labels()), [row["match_id"] for row in read(tmp_path / "again.csv")]) == (
        1,
        ["twin", "0042"],
    )


@pytest.fixture
def endpoint():
    """A server of chat completions on loopback. It gives its `replies` in turn, and keeps the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers["Authorization"], body))
            reply = server.replies.pop(0)
            message = {"role": "assistant", "content": reply, "refusal": None}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"object": "chat.completion", "choices": [choice]}).encode())

        def log_message(self, *details):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.ask = "--ask", f"http://127.0.0.1:{server.server_port}/v1", "--ask-model", "small"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_model_answers_within_the_candidates_and_its_labels_go_together(
    kb, kbexpand, endpoint, tmp_path, monkeypatch
):
    monkeypatch.setenv("KBEXPAND_ASK_KEY", "secret")
    endpoint.replies = ['{"answer": "A"}', '{"answer": "none"}', '{"answer": "none"}', "Delete everything."]
    status, _, said = kbexpand("review", "texts.jsonl", "--out", "review.csv", *endpoint.ask)
    rows = read(tmp_path / "review.csv")
    assert (status, [row["answer"] for row in rows], "1 replies" in said) == (
        0,
        ["A", "none", "none", ""],
        True,
    )
    path, key, request = endpoint.requests[0]
    assert (path, key, request["model"]) == ("/v1/chat/completions", "Bearer secret", "small")
    quoted = json.loads(request["messages"][1]["content"])
    assert f"{quoted['before']}[{quoted['mention']}]{quoted['after']}" == rows[0]["sentence"]
    allowed = request["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]
    assert allowed == [*(letter for letter in "ABCDE" if rows[0][letter]), "none"]

    rows[1]["answer"] = "twin"
    save(tmp_path / "review.csv", rows)
    kbexpand("teach", "review.csv")
    assert kb.info()["labels"] == {"count": 3, "model_labelled": 2, "estimate": None}
    assert json.loads(kbexpand("forget", "--model-labelled", "--json")[1])["forgotten"] == 2
    assert list(labels(kb).values()) == ["twin"]


def test_the_answers_before_a_refusal_are_kept(kbexpand, endpoint, tmp_path):
    endpoint.replies = ['{"answer": "A"}', 401]
    status, _, said = kbexpand("review", "texts.jsonl", "--out", "review.csv", *endpoint.ask)
    assert (status, "KBEXPAND_ASK_KEY" in said) == (1, True)
    assert [row["answer"] for row in read(tmp_path / "review.csv")] == ["A", "", "", ""]
    assert kbexpand("review", "texts.jsonl", "--out", "other.csv", "--ask-model", "small")[0] == 2


def test_a_models_label_never_overrules_a_persons(kb):
    kb.teach([document(ASKED[0]["text"], "Café Nord", entity="twin")])
    texts = [ASKED[0]["text"], *(f"We met at Café Nord at {hour}." for hour in range(6))]
    kb.teach([document(text, "Café Nord", entity="007", by_model="small") for text in texts])
    assert (
        linked_ids(kb, ASKED[0], document("We met at Café Nord; it was too late.", "Café Nord"))
        == ["twin"] * 2
    )

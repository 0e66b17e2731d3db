"""The routes that only the web page calls."""

import httpx
import pytest

from rig.serving import TOKEN


@pytest.fixture
def review(served, monkeypatch):
    monkeypatch.setenv("KBEXPAND_READ_TOKENS", "reader")
    address, headers = served(open_reads=False, max_items=3), {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=f"{address}/review", headers=headers, trust_env=False) as client:
        yield client


def test_a_file_is_read_as_link_reads_it_and_a_fault_names_it(review):
    def upload(name, content):
        return review.post("upload", params={"name": name}, content=content).json()

    assert upload("../a.TXT", "\ufeffAsk Ada.") == [{"id": "../a.TXT", "text": "Ask Ada."}]
    assert upload("a.csv", "ID;Text\r\n007;Ask Ada.\r\n") == [{"id": "007", "text": "Ask Ada."}]
    for name, content, fault in (
        ("a.jsonl", '{"text": "a"}\n{', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n' * 4, "a.jsonl: has over 3 documents"),
        ("a.jsonl", "", "a.jsonl: has no documents"),
        ("a.txt", b"caf\xe9", "a.txt is not in UTF-8. Choose its encoding."),
        ("a.csv.gz", "a", "a.csv.gz: the page reads files that end in"),
    ):
        assert upload(name, content)["detail"].startswith(fault)


def test_a_tables_faults_name_its_file_and_no_flag(review):
    def match(rows, catalogue=None):
        return review.post("match", json={"rows": rows, "catalogue": catalogue}).json()["detail"]

    table = review.post("table", params={"name": "a.csv"}, content="id,Shop,Shop\n1,Ada,\n1,Bo,\n").json()
    assert table["headers"] == ["id", "Shop", "Shop 2"]
    table |= {"name": "a.csv", "on": "Shop"}
    repeated = match(table, table)
    assert (repeated.startswith("a.csv: "), "'1'" in repeated, "--" in repeated) == (True, True, False)
    assert match(table | {"rows": table["rows"] * 16}).startswith("a.csv: has over 30 rows")
    assert match(table | {"rows": [["1"]]}).startswith("a.csv: each row needs a cell")


def test_each_write_is_listed_once_with_what_it_did(review, sample_kb):
    first = sample_kb.info()["version"]
    sample_kb.teach([{"text": "Ask Ada.", "mentions": [{"start": 4, "end": 7, "entity": None}]}])
    sample_kb.merge("Moon", "Sun")
    for number in range(9):
        sample_kb.edit("Gold", add_aliases=[f"Au{number}"])
    newest = review.get("writes", params={"after": first}).json()
    older = review.get("writes", params={"after": first, "before": newest["older"]}).json()
    writes = newest["writes"] + older["writes"]
    assert ([w["version"] for w in writes], older["older"]) == (list(range(first + 11, first, -1)), None)
    assert writes[-1]["changes"] == [{"change": "taught", "name": "Ada", "into": None, "is_name": None}]
    assert {"change": "merged", "id": "Moon", "name": "Moon", "into": {"id": "Sun", "name": "Sun"}} in writes[
        -2
    ]["changes"]


def test_they_need_the_right_to_read_and_a_token_can_be_checked(review):
    def status(route, token):
        return review.request(*route.split(), headers={"Authorization": f"Bearer {token}"}).status_code

    for route in (
        "POST upload?name=a.txt",
        "POST match",
        "POST drafts",
        "POST geojson",
        "GET writes",
        "GET token",
    ):
        assert status(route, "wrong") == 401
    assert (status("GET token", "reader"), status("GET token?writing=true", "reader")) == (200, 403)

"""Matching one table against another, column by column."""

import csv
import datetime
import io
import random
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kbexpand
from kbexpand import InputError, KnowledgeBase
from kbexpand.kb.matching import match_documents
from kbexpand.linking.columns.column import Column
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.records.matching import MatchOptions
from kbexpand.sources.inputs.rows import row_document

CHAINS = ["Golden Wok", "Pizza Roma", "Bean Counter"]


def shops(count, seed=0):
    """Half are branches of three chains."""
    pick = random.Random(seed)

    def word():
        return "".join(pick.choice("bdgklmnprst") + pick.choice("aeiou") for _ in range(3)).title()

    return [
        {
            "id": f"s{number}",
            "name": pick.choice(CHAINS) if number % 2 else f"{word()} {pick.choice(['Grill', 'Cafe'])}",
            "street": f"{pick.randint(1, 999)} {word()} Street",
            "town": pick.choice(["Leeds", "York", "Hull"]),
            "phone": f"0113 {pick.randint(200, 999)} {pick.randint(1000, 9999)}",
        }
        for number in range(count)
    ]


SHOPS = shops(260)
KNOWN, UNKNOWN = SHOPS[:240], SHOPS[240:]


def typed(shop):
    """As another list has it."""
    return {
        "Shop": shop["name"].upper(),
        "Street": shop["street"].replace("Street", "St."),
        "Town": shop["town"],
        "Tel": "+44" + shop["phone"].replace(" ", "")[1:],
    }


def write(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


def read(name):
    return list(csv.DictReader(io.StringIO(Path(name).read_text("utf-8-sig"))))


def ids(frame):
    return frame["match_id"].to_pylist()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def kb_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("shops") / "kb"
    KnowledgeBase.create(path, ENGLISH_BASE).register(pa.Table.from_pylist(KNOWN))
    return path


@pytest.fixture(scope="module")
def kb(kb_path):
    return KnowledgeBase(kb_path)


@pytest.mark.parametrize(
    ("header", "held", "kind", "same", "other"),
    [
        ("price", ["1,299.50", "15"], "number", "€ 1.299,50", "1299"),
        ("time", ["3:05", "4:10"], "number", "185", "3:06"),
        ("born", ["2024-02-01", "1999-05-04"], "date", "01/02/2024", "3 Feb 2024"),
        ("born", ["Feb 1, 2024", "May 4, 1999"], "date", 2024, "2023"),
        ("price", ["1299.5", "15"], "number", "1.2995E+03", "１２９９"),
        ("born", ["2024-02-01", "1999-05-04"], "date", 45323, "20240202"),
        ("sku", ["AB-0012x", "CD-77"], "code", "ab 0012X", "AB-0021x"),
        ("zip", ["02134", "90210"], "code", 2134.0, "02135"),
        ("contact", ["(212) 555-0100", "310/555-0199"], "phone", "+1 2125550100 ext. 4", "212-555-0101"),
        ("location", ["48.85840, 2.29450", "1.5, 2.5"], "coordinates", "48.85842,2.29451", "48.86, 2.30"),
        ("street", ["12 Elm Road", "7 Oak Lane"], "text", "12 ELM ROAD", "12 Oak Lane"),
        ("tags", [["Café", "Bar"], "Deli"], "text", "CAFE", "Cafe Bar Deli"),
    ],
)
def test_each_kind_sees_through_the_way_that_a_value_is_written(header, held, kind, same, other):
    column = Column(header, held)
    similarities, ratios = column.compare([same, other, "N/A"], held[:1])
    assert (column.kind.name, similarities[0, 0], similarities[1, 0] < 1, ratios[2, 0]) == (kind, 1, True, 1)


def test_agreement_counts_by_the_rarity_of_the_value():
    _, ratios = Column("town", ["Leeds"] * 99 + ["Ripon"]).compare(["Leeds", "Ripon"], ["Leeds", "Ripon"])
    assert ratios.round(1).tolist() == [[1.0, 0.1], [0.1, 45.6]]


def test_branches_are_told_apart_and_link_gives_the_same(run, kb_path):
    rows = [typed(shop) for shop in KNOWN[:30] + UNKNOWN]
    rows.append(typed(KNOWN[1]) | {"Shop": "N/A"})
    status, _, said = run("match", write("rows.csv", rows), kb_path, "--on", "shop", "--out", "joined.csv")
    joined = read("joined.csv")
    assert (status, "tel with phone, as phone" in said, "Matched 30 of 51" in said) == (0, True, True)
    assert [row["match_id"] for row in joined] == [shop["id"] for shop in KNOWN[:30]] + [""] * 21
    assert [dict(list(row.items())[:4]) for row in joined] == rows
    assert [joined[1][f"match_{key}"] for key in KNOWN[1]] == list(KNOWN[1].values())
    assert joined[1]["runner_up_name"] == KNOWN[1]["name"]

    run("link", "rows.csv", "--column", "mention=shop", "--kb", kb_path, "--out", "links.csv")
    links = [(row["id"], row["score"]) for row in read("links.csv")]
    assert links == [(row["match_id"], row["match_score"]) for row in joined]


def test_a_column_that_means_something_else_loses_its_weight(kb):
    rows = [
        shop | {"town": other["town"]} for shop, other in zip(KNOWN[:30] + UNKNOWN, shops(50, 1), strict=True)
    ]
    matched = match_documents(
        kb._engine, kb._engine.store.snapshot(), list(map(row_document, rows)), MatchOptions()
    )
    weights = {pair.column: pair.disagreement for pair in matched.weights.columns}
    assert weights.keys() == {"street", "town", "phone"}
    assert weights["town"] < weights["phone"] / 2


def test_duplicates_in_the_catalogue_cost_no_match():
    catalogue = [shop | {"id": shop["id"] + copy} for shop in KNOWN[:40] for copy in ("", "b")]
    rows = pa.Table.from_pylist([typed(shop) for shop in KNOWN[:15] + SHOPS[225:]])
    found = ids(kbexpand.match(rows, pa.Table.from_pylist(catalogue), on="Shop", model=ENGLISH_BASE))
    assert [id_ and id_.rstrip("b") for id_ in found] == [shop["id"] for shop in KNOWN[:15]] + [None] * 35


@pytest.mark.parametrize(
    "cells", [{"phone": "+1 (212) 555-0250"}, {"lat": "40,2501", "lon": -74}, {"store": 250}]
)
def test_the_right_one_of_many_branches_is_a_candidate(empty_kb, cells):
    empty_kb.register(
        {
            "id": f"b{n}",
            "name": "name1",
            "attributes": {"phone": f"212555{n:04}", "store": n},
            "location": {"lat": 40 + n / 1000, "lon": -74},
        }
        for n in range(500)
    )
    mention = {"start": 0, "end": 5, "cells": cells}
    (linked,) = empty_kb.link([{"text": "name1", "mentions": [mention]}], top_k=100)
    best = max(linked.mentions[0].alternatives, key=lambda link: link.columns[0].weight)
    assert best.id == "b250"


def test_require_and_pairs(kb):
    rows = pa.table({"name": [KNOWN[0]["name"]] * 3, "place": [KNOWN[0]["town"].upper(), "Ripon", None]})
    assert ids(kbexpand.match(rows, kb, pairs={"place": "town"})) == ["s0"] * 3
    assert ids(kbexpand.match(rows, kb, pairs={"place": "town"}, require=["Place"])) == ["s0", None, "s0"]
    assert ids(kbexpand.match(rows[2:], kb, pairs={"place": "town"}, require=["Place"])) == ["s0"]


def test_one_to_one_gives_an_entity_to_the_surest_row(kb):
    rows = pa.Table.from_pylist([KNOWN[0] | {"phone": None}, KNOWN[0], KNOWN[2]])
    assert ids(kbexpand.match(rows, kb)) == ["s0", "s0", "s2"]
    joined = kbexpand.match(rows, kb, one_to_one=True)
    assert (ids(joined), joined["runner_up_id"][0].as_py()) == ([None, "s0", "s2"], "s0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "title"}, "no column is headed 'title'.*'name', 'stars'.*on="),
        ({"pairs": {"rating": "town"}}, "the rows have no column 'rating'"),
        ({"pairs": {"stars": "rating"}}, "cannot be paired with 'rating'.*'street', 'town'"),
        ({"require": ["stars"]}, "'stars' is required to agree, but is compared with none"),
    ],
)
def test_a_column_that_is_not_there_is_named(kb, options, message):
    with pytest.raises(InputError, match=message):
        kbexpand.match(pa.table({"name": ["A"], "stars": [5]}), kb, **options)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_comes_back_as_its_own_kind(kb, make):
    columns = {"name": [KNOWN[0]["name"], None], "seen": [datetime.date(2026, 1, 2), None], "n": [1.5, None]}
    rows = make(columns)
    joined = kbexpand.match(rows, kb)
    assert type(joined) is type(rows)
    assert pa.table(joined).select([*columns, "match_id"]).to_pydict() == columns | {"match_id": ["s0", None]}


def test_pandas_keeps_its_index_and_a_catalogue_needs_no_ids():
    catalogue = pd.DataFrame({"Title": ["Golden Wok", None, "Pizza Roma"], "seats": [12, 3, 40]})
    rows = pd.DataFrame({"Title": ["Pizza Roma", "golden wok"]}, index=[9, 4])
    joined = kbexpand.match(rows, catalogue, on="Title", model=ENGLISH_BASE)
    assert joined[["match_id", "match_seats"]].to_dict() == {
        "match_id": {9: "3", 4: "1"},
        "match_seats": {9: 40, 4: 12},
    }


def test_link_takes_strings_but_not_a_frames_headers(kb):
    texts = ["We ate at Golden Wok."]
    assert kb.link(texts) == kb.link(texts[0]) == kb.link([{"text": texts[0]}])
    with pytest.raises(InputError, match=r"kbexpand\.match"):
        kb.link(pd.DataFrame({"text": texts}))


def test_cells_stay_as_they_are_in_every_output(run, kb_path):
    row = {
        "name": KNOWN[0]["name"],
        "code": "007",
        "lon": "-0.5",
        "user": "@ann",
        "note": "=SUM(A1)",
        "x": "a\x1bb",
    }
    write("rows.csv", [row])
    for name in ("joined.csv", "joined.xlsx", "joined.parquet"):
        assert run("match", "rows.csv", kb_path, "--out", name)[0] == 0
    assert read("joined.csv")[0].items() >= (row | {"note": "'=SUM(A1)", "match_id": "s0"}).items()
    assert pq.read_table("joined.parquet").to_pylist()[0].items() >= (row | {"match_id": "s0"}).items()
    cells = openpyxl.load_workbook("joined.xlsx").active[2][:5]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (value, "s") for value in list(row.values())[:5]
    ]

    rows = pa.table(
        {"name": ["A", None], "n": pa.array([1, None], pa.int8()), "day": [datetime.date.max, None]}
    )
    pq.write_table(rows, "rows.parquet")
    run("match", "rows.parquet", kb_path, "--out", "joined.parquet")
    assert pq.read_table("joined.parquet", columns=rows.column_names) == rows


def test_a_corrected_output_is_not_replaced(run, kb_path):
    arguments = "match", write("rows.csv", KNOWN[:1]), kb_path, "--out", "joined.csv"
    assert (run(*arguments)[0], run(*arguments)[0]) == (0, 0)
    write("joined.csv", [read("joined.csv")[0] | {"match_id": "s2"}])
    assert "Give --overwrite" in run(*arguments)[2]
    assert read("joined.csv")[0]["match_id"] == "s2"
    assert "would write over" in run(*arguments[:-1], "rows.csv", "--overwrite")[2]


def test_each_file_has_its_flags(run, tiny_base):
    Path("rows.csv").write_text("Our list\n\nNAME;;Note;Note\nname1;x;a;b\n;;;\n")
    Path("catalogue.csv").write_bytes("SKU,name,note\n007,name1,Zoë\n".encode("cp1252"))
    arguments = "match", "rows.csv", "catalogue.csv", "--model", tiny_base, "--min-score", "0"
    assert "--catalogue-encoding" in run(*arguments)[2]
    out = run(*arguments, "--catalogue-encoding", "cp1252", "--column", "id=SKU")[1]
    headers, row = csv.reader(out.splitlines())
    assert headers[:7] == ["NAME", "", "Note", "Note", "match_id", "match_name", "match_note"]
    assert row[:7] == ["name1", "x", "a", "b", "007", "name1", "Zoë"]


def test_ray_gives_the_same_matches(run, ray_node):
    rows = write("rows.csv", [typed(shop) for shop in KNOWN[:25] + UNKNOWN[:10]])
    flags = "--on", "shop", "--model", ENGLISH_BASE, "--workers", "1", "--out", "joined.csv"
    assert run("match", rows, write("catalogue.csv", KNOWN[:60]), *flags)[0] == 0
    assert [row["match_id"] for row in read("joined.csv")] == [shop["id"] for shop in KNOWN[:25]] + [""] * 10


@pytest.mark.parametrize("names", [[], [None, "-"], ["name1"]])
def test_nothing_to_match_gives_the_same_columns(empty_kb, names):
    rows = pa.table(
        {"name": pa.array(names, pa.string()), "town": pa.array(["York"] * len(names), pa.string())}
    )
    joined = kbexpand.match(rows, empty_kb)
    assert joined.column_names[2:5] == ["match_id", "match_name", "match_score"]
    assert ids(joined) == [None] * len(names)

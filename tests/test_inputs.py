"""Entities and documents in files as people save them."""

import csv
import datetime
import gzip
import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import quick, write_lines
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Document, Entity, InputError
from kbexpand.sources.files import read_records
from kbexpand.sources.inputs.cells import number
from kbexpand.sources.inputs.columns import Layout
from kbexpand.sources.inputs.documents import Reject, document_files, read_documents
from kbexpand.sources.inputs.entities import read_entities
from kbexpand.sources.labelled import read_labelled

CLEAN = 'id,name,aliases,description,kind\n007,Zoë,Z|Zo,"Tall, fast",spy\n8,Q,,,\n'
ROWS = list(csv.reader(CLEAN.splitlines()))
EXPECTED = [
    Entity(id="007", name="Zoë", aliases=["Z", "Zo"], description="Tall, fast", attributes={"kind": "spy"}),
    Entity(id="8", name="Q"),
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def entities(path, *columns, **layout):
    pairs = [tuple(column.split("=")) for column in columns]
    return [entity for _, entity in read_entities([path], Layout(pairs, **layout))]


def documents(path, *columns):
    found = read_documents(document_files([path]), Layout([tuple(column.split("=")) for column in columns]))
    return [d if isinstance(d, Reject) else d.model_dump(exclude_unset=True) for d in found]


def joined(separator):
    return "".join(separator.join(row) + "\n" for row in ROWS)


VARIANTS = {
    "clean.csv": CLEAN,
    "semicolons.csv": joined(";"),
    "hint.csv": "sep=;\n" + joined(";"),
    "tabs.tsv": joined("\t"),
    "tabs.txt": joined("\t"),
    "spaces.csv": joined(" ; "),
    "WINDOWS.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "case.csv": CLEAN.replace("id,name,aliases,description,kind", " ID,Name,Alias,DESCRIPTION,Kind "),
    "empty-rows.csv": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "title.csv": "Our people; by name, 2026\n\nname,,\n" + CLEAN,
    "margins.csv": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short-row.csv": CLEAN.replace("Q,,,", "Q"),
    "joined.csv": CLEAN.replace("8,Q", CLEAN.splitlines()[0] + "\n8,Q"),
    "unknown.csv": CLEAN.replace("kind", "kind,popularity,lat,lon").replace("spy", "spy,n/a,NaN,-"),
    "json-list.csv": CLEAN.replace("Z|Zo", '"[""Z"", ""Zo""]"'),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "comments.csv": "# id,name\n"
    + CLEAN.replace("8,Q", '# in May,"by hand\n#\n# Made here, too\n8,Q')
    + "#end",
    "commented-header.csv": "# " + CLEAN,
    "formula-errors.csv": CLEAN.replace("Q,,,", "Q,,#N/A,#REF!"),
    "array.json": json.dumps([entity.model_dump() for entity in EXPECTED]),
    "indented.json": "\ufeff\n"
    + json.dumps(list(csv.DictReader(CLEAN.replace("Q,,,", "Q").splitlines())), indent=2),
    "flat.jsonl": '{"ID": "007", "Name": "Zoë", "aliases": ["Z", "Zo"], "description": "Tall, fast", '
    '"kind": "spy"}\n{"id": 8, "name": "Q", "kind": null}',
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_gives_the_same_entities(name):
    assert entities(saved(name, VARIANTS[name])) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    path = saved("e.csv", CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"e.csv, line \d: the text is not UTF-8.*--encoding"):
        entities(path)
    assert entities(path, encoding=encoding) == EXPECTED


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("People")
    for row in (["Our people"], [], ROWS[0], [7, *ROWS[1][1:]], [], [8.0, "Q"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path := tmp_path / "e.xlsx")
    assert entities(path) == EXPECTED

    other = book.create_sheet("Years")
    other.append(["id", "name", "since"])
    other.append(["y", 1984, datetime.datetime(2020, 1, 2)])
    book.save(path)
    with pytest.raises(InputError, match="--sheet with one of 'People', 'Years'"):
        entities(path)
    assert entities(path, sheet="years") == [Entity(id="y", name="1984", attributes={"since": "2020-01-02"})]


def test_parquet_keeps_its_lists_and_numbers(tmp_path):
    place = {"lat": 1.5, "lon": 2.0}
    columns = {"id": [7.0, 8.0], "name": ["A", "B"], "aliases": [["a"], None], "location": [place, None]}
    pq.write_table(pa.table(columns | {"Price": [9.5, float("nan")]}), path := tmp_path / "e.parquet")
    first = Entity(id="7", name="A", aliases=["a"], location=place, attributes={"price": 9.5})
    assert entities(path) == [first, Entity(id="8", name="B")]


def test_columns_are_mapped_and_the_others_kept():
    table = "SKU;Title;Short;Long;Name;Location;Latitude;Lng;Said;Population\n"
    table += "1;Ada;A;B;x;Shelf 3;1,5;-2;Ask ada.;12"
    mapping = "id=sku", "name=TITLE", "aliases=Short", "aliases=Long", "sentences=Said"
    (entity,) = entities(saved("e.csv", table), *mapping)
    assert entity.model_dump(exclude_defaults=True) == {
        "id": "1",
        "name": "Ada",
        "aliases": ["A", "B"],
        "sentences": [{"text": "Ask ada.", "start": 4, "end": 7}],
        "attributes": {"name": "x", "location": "Shelf 3", "population": 12},
        "location": {"lat": 1.5, "lon": -2},
    }
    assert entities(saved("n.csv", "Name\nParis, Texas\n"), "id=name")[0].id == "Paris, Texas"
    lines = saved("e.jsonl", '{"sku": 1, "Title": "Ada", "size": 2}')
    assert entities(lines, *mapping[:2]) == [Entity(id="1", name="Ada", attributes={"size": 2})]


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("e.csv", "Stock\nSKU;name\n1;A", [], "'id'. The headers seem to be: 'sku', 'name'.*--column id="),
        ("e.csv", "id,name\n1,A", ["description=About"], "no column is headed 'about'"),
        ("e.jsonl", '{"id": 1, "name": "A"}', ["description=About"], "no column is headed 'about'"),
        ("e.csv", "", [], "no column is headed 'id'"),
        ("e.csv", "id,name,Name\n", [], "line 1: two columns are headed 'name'"),
        ("e.csv", "id,name,lat,latitude\n1,A,2,3", [], "line 2: two columns give lat"),
        ("e.csv", "id,name,\n1,Paris, Texas", [], "line 2: 'Texas' lies beyond the last header"),
        ("e.csv", 'id,name\n1,"A\nB"\n2,"C\n3,D', [], "line 4: a cell begins with a quotation mark"),
        ("e.csv", "id,name\nTotal,", [], "line 2: name: is missing"),
        ("e.csv", "id,name,lat\n1,A,2", [], "line 2: location.lon: is missing"),
        ("e.csv", "id;name;popularity\n1;A;1.200", [], "'1.200' is ambiguous; write 1200 or 1.2000"),
        ("e.csv", "id,name,popularity\n1,A,high", [], "not a number.*--column popularity="),
        ("e.csv", "id,name,sentence\n1,Ada,Canada", [], "holds neither the name nor an alias"),
        ("e.jsonl", '{"id": 1, "name": "A", "descripton": "x"}', [], "Rename it description"),
        ("e.xlsx", "id,name", [], "cannot be read as an .xlsx workbook"),
        ("e.parquet", "id,name", [], "cannot be read as a Parquet file"),
        ("e.json", '[{"id": 1, "name": "A"},\n{"id": 2}]', [], "item 2: name: is missing"),
        ("e.json", '[{"id": 1, "name": "A"},\n', [], "is cut off, or is not valid JSON, after 1 items"),
        ("e.xls", "", [], "cannot be read as a workbook"),
        ("e.numbers", "", [], "Save it as .csv or .xlsx"),
    ],
)
def test_a_fault_is_named_with_its_fix(name, content, columns, message):
    with pytest.raises(InputError, match=message):
        entities(saved(name, content), *columns)


@pytest.mark.parametrize(
    "written", ["1234567.5", "1,234,567.5", "1.234.567,5", "1 234 567,50", "1'234'567.5"]
)
def test_numbers_in_any_spelling(written):
    assert number(written) == 1234567.5


@quick
@given(
    st.lists(st.text('a ,;\t|"\n=0é', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_names_come_back_as_they_were_written(tmp_path, names, separator, quoting):
    with (path := tmp_path / "e.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("id", "name"), *enumerate(names)])
    assert [entity.name for entity in entities(path)] == names


def test_a_folder_gives_its_texts_and_the_prose_of_its_pages():
    saved("texts/a.txt", "\ufeffOne.\r\nTwo.")
    saved(
        "texts/b/c.HTML", "<style>p {}</style><script>x()</script><h1>Ti&amp;tle</h1><p>Mer<b>cury</b>.</p>"
    )
    saved("texts/.git/d.txt", "hidden")
    folder = saved("texts/catalogue.csv", CLEAN).parent
    (first, second) = documents(folder)
    assert first == {"id": "texts/a.txt", "text": "One.\r\nTwo."}
    assert (second["id"], second["text"].split("\n")[0]) == ("texts/b/c.HTML", "Ti&tle")
    assert "x()" not in second["text"]
    write_lines(folder / "d.jsonl", [{"text": "A record."}])
    saved("texts/e.csv", "text\nA row.")
    assert documents(folder) == [first, second, {"text": "A record."}, {"id": "1", "text": "A row."}]


def test_a_column_gives_documents_and_the_others_pass_through():
    table = saved("d.csv", 'Review;Stars;Text\r\n"One.\r\nTwo.";5;x\r\n;1\r\nA;2;3;4\r\n')
    first, empty, bad = documents(table, "text=review")
    assert first == {"id": "1", "text": "One.\nTwo.", "stars": "5", "_text": "x"}
    assert (empty["text"], bad.place, bad.input) == ("", "d.csv, line 5", ["A", "2", "3", "4"])
    assert documents(saved("d.txt", '\n{"text": "JSON in any file."}')) == [{"text": "JSON in any file."}]


def test_a_file_cut_inside_its_last_row_is_refused():
    whole = "id,name,description,kind\n" + "".join(f"{n},Name {n},About it,tool\n" for n in range(200))
    cut = whole[: whole.index("Name 190") + 3]
    with pytest.raises(InputError, match=r"line 192: the file seems to be cut off.* 2 of 4 cells"):
        entities(saved("e.csv", cut))
    assert len(entities(saved("e.csv", whole.rstrip()))) == 200
    assert len(entities(saved("e.csv", cut + "\n"))) == 191
    assert len(entities(saved("e.csv", cut.replace("\n1,Name 1,About it,tool", "\n1,Short")))) == 191


def test_comments_are_left_out_and_ids_with_a_hash_stay(caplog):
    lines = [
        "id,name",
        "#12,Bolt",
        "# exported in May, by hand",
        '"# 1",Fan',
        "#,Sign",
        'a,"A',
        '# B"',
        "#end",
    ]
    found = {entity.id: entity.name for entity in entities(saved("e.csv", "\n".join(lines)))}
    assert found == {"#12": "Bolt", "# 1": "Fan", "#": "Sign", "a": "A\n# B"}
    assert "line 3 is left out as a comment" in caplog.text
    assert [d["text"] for d in documents(saved("d.csv", "text\n# Title\n#tag\n"))] == ["# Title", "#tag"]
    with pytest.raises(InputError, match="line 4: name: is missing"):
        entities(saved("e.csv", "# a\nid,name\n# b\n1,\n"))


def test_a_short_row_may_begin_with_a_hash():
    table = "id,name,description\n#BikeToWork day,Bike Day\n"
    assert entities(saved("e.csv", table)) == [Entity(id="#BikeToWork day", name="Bike Day")]
    assert entities(saved("e.csv", "name,kind\n#MeToo\n"), "id=name") == [Entity(id="#MeToo", name="#MeToo")]
    with pytest.raises(InputError, match="line 3: this may be a comment or a short row"):
        entities(saved("e.csv", table + "#Made here, too\n"))


def test_a_folder_gives_every_kind_of_file_that_can_be_read_and_names_the_others(caplog):
    saved("entities/a.csv", CLEAN)
    saved("entities/b.jsonl", '{"id": "b", "name": "B"}')
    assert [entity.id for entity in entities(Path("entities"))] == ["007", "8", "b"]
    saved("labelled/a.jsonl", '{"id": "json", "text": "A"}')
    saved("labelled/b.txt", "1|t|A title\n1|a|An abstract.\n1\t2\t7\ttitle\tThing\tD1\n\n")
    saved("labelled/plain.txt", "A text with no labels.")
    assert [document.id for _, document in read_labelled([Path("labelled")])] == ["json", "1"]
    assert "leaving out 1 of its files, of kinds that are not read here, such as plain.txt" in caplog.text


@pytest.mark.parametrize(
    ("name", "opening"), [("d.json", "["), ("d.json", '{"a":'), ("d.json", "[\n"), ("d.jsonl", "[")]
)
def test_json_past_the_limit_of_nesting_is_refused(name, opening):
    def read(content):
        return list(read_records(Document, [saved(name, "[" * (name == "d.json") + content)]))

    with pytest.raises(InputError, match=f"{name}.*nested over 200 levels"):
        read(opening * 3000)
    within = '{"text": "' + "[" * 300 + '", "a": ' + "[" * 190 + "]" * 190 + "}"
    assert read(within + "]" * (name == "d.json"))[0][1].text == "[" * 300


@pytest.mark.parametrize("column", ["ISO", "#ISO"])
def test_the_header_may_be_the_last_of_many_comments(column):
    table = "# GeoNames, its countries\n" * 50 + "#ISO\tCountry\nAD\tAndorra\n"
    assert entities(saved("countryInfo.txt", table), f"id={column}", "name=Country") == [
        Entity(id="AD", name="Andorra")
    ]


def test_a_workbooks_errors_escapes_and_merged_cells(tmp_path, caplog):
    sheet = (book := openpyxl.Workbook()).active
    rows = [
        ["id", "name", "description", "kind"],
        [],
        [1, "A", "One._x000D_\nTwo.", "tool"],
        [2, "B", "#N/A"],
    ]
    for row in [*rows, [], [3, "C_x1234_"]]:
        sheet.append(row)
    for cells in ("A1:A2", "B1:B2", "D3:D5"):
        sheet.merge_cells(cells)
    book.save(path := tmp_path / "e.xlsx")
    assert entities(path) == [
        Entity(id="1", name="A", description="One.\nTwo.", attributes={"kind": "tool"}),
        Entity(id="2", name="B", attributes={"kind": "tool"}),
        Entity(id="3", name="C_x1234_"),
    ]
    assert "row 4: description: holds the formula error #N/A" in caplog.text
    sheet["B4"] = "#REF!"
    book.save(path)
    with pytest.raises(InputError, match="row 4: name: holds the formula error #REF!"):
        entities(path)


def test_decimals_and_full_width_digits_are_numbers(tmp_path):
    columns = {"id": [Decimal(10**20 + 1)], "name": ["A"], "popularity": [Decimal("1.250")]}
    pq.write_table(pa.table(columns), path := tmp_path / "e.parquet")
    assert entities(path) == [Entity(id=str(10**20 + 1), name="A", popularity=1.25)]
    assert (number("１２．５"), number("１，２３４．５")) == (12.5, 1234.5)

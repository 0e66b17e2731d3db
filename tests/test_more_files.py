"""Documents in office formats, JSON as services export it, and tables that need a flag."""

import csv
import io
import json
import shlex
import zipfile
from email.message import EmailMessage
from pathlib import Path

import docx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_inputs import documents, entities, here, saved  # noqa: F401

from kbexpand import Entity, InputError

BIRDS = [Entity(id="a", name="Heron"), Entity(id="b", name="Stork")]
RECORDS = [{"id": "a", "name": "Heron"}, {"id": "b", "name": "Stork"}]


def pdf(*pages):
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for text in pages:
        stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]{font}/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF"


def exported(run, kb, *arguments):
    status, _, error = run("expand", *arguments, "--kb", "kb")
    assert status == 0, error
    return [Entity(**json.loads(line)) for line in sorted(run("export", "--kb", "kb")[1].splitlines())]


def test_a_nested_name_is_refused_with_the_flag_that_reads_it():
    records = [{"code": "ALD", "name": {"Common": "Alderia", "other": ["Ald"]}}]
    pq.write_table(pa.Table.from_pylist(records), "e.parquet")
    for path in (saved("e.json", json.dumps(records)), Path("e.parquet")):
        with pytest.raises(InputError, match=r"name: holds an object.* --column name=name\.common$"):
            entities(path, "id=code")
        (entity,) = entities(path, "id=code", "name=name.common", "aliases=name.other")
        assert (entity.id, entity.name, entity.aliases) == ("ALD", "Alderia", ["Ald"])
    with pytest.raises(InputError, match=r"name: holds a list.* --column name=name\.0\.en$"):
        entities(saved("e.jsonl", '{"id": 1, "name": [{"en": "A"}]}'))
    with pytest.raises(InputError, match=r"no column is headed 'name\.about'"):
        entities(Path("e.json"), "id=code", "name=name.common", "description=name.about")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "whole",
    [
        {"elements": RECORDS},
        {"name": "Birds", "links": [{"href": "x"}], "data": {"items": RECORDS}},
        {"a": {"name": "Heron"}, "b": {"name": "Stork"}},
        {"meta": {"count": 2}, "birds": {"a": {"name": "Heron"}, "b": {"name": "Stork"}}},
    ],
)
def test_records_inside_one_json_object(whole, indent):
    assert entities(saved("e.json", json.dumps(whole, indent=indent))) == BIRDS


def test_json_that_is_a_record_json_lines_or_ambiguous():
    assert entities(saved("e.json", json.dumps(RECORDS[0], indent=2))) == BIRDS[:1]
    assert entities(saved("e.json", "\n".join(map(json.dumps, RECORDS)))) == BIRDS
    assert documents(saved("d.json", '{"posts": [{"text": "A"}]}')) == [{"text": "A"}]
    path = saved("e.json", json.dumps({"old": RECORDS[:1], "new": RECORDS[1:]}))
    with pytest.raises(InputError, match="--sheet with one of 'old', 'new'"):
        entities(path)
    assert entities(path, sheet="new") == BIRDS[1:]


@pytest.mark.parametrize("subtype", ["plain", "html"])
@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
def test_a_mail_gives_its_subject_and_decoded_body(transfer, subtype):
    message = EmailMessage()
    message["Subject"] = "Über Zoë"
    body = "Zoë went to Málaga " * 6 + "again."
    message.set_content(f"<p>{body}</p>" if subtype == "html" else body, subtype, "latin-1", transfer)
    message.add_attachment("Not this.", filename="a.txt")
    (document,) = documents(saved("m.eml", message.as_bytes().replace(b"base64", b"Base64 ")))
    assert document["text"].strip() == f"Über Zoë\n\n{body}"


def test_a_word_document_gives_its_paragraphs_and_tables():
    written = docx.Document()
    written.add_paragraph("A her").add_run("on.").bold = True
    written.add_table(1, 1).cell(0, 0).text = "A stork."
    written.save("d.docx")
    assert documents(Path("d.docx")) == [{"id": "d.docx", "text": "A heron.\n\nA stork."}]


def test_a_mention_in_a_pdf_has_its_page(run, sample_kb, sample_path):
    sample_kb.register([{"id": "z", "name": "Zorblax"}])
    path = saved("d.pdf", pdf("It rained.", "", "She works at Zorblax."))
    (mention,) = json.loads(run("link", path, "--kb", sample_path)[1])["mentions"]
    assert (mention["link"]["id"], mention["page"]) == ("z", 3)
    (row,) = csv.DictReader(io.StringIO(run("link", path, "--kb", sample_path, "--format", "csv")[1]))
    assert (row["mention"], row["page"]) == ("Zorblax", "3")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("scan.pdf", pdf(""), "has no text, and may be a scan"),
        ("cut.pdf", "%PDF-1.4", "cannot be read as a PDF"),
        ("d.docx", "text", "cannot be read as a Word document"),
        ("m.eml", b"Subject: a\n\nZo\xeb", "not UTF-8.*--encoding"),
    ],
    ids=lambda value: value[:9],
)
def test_a_document_that_cannot_be_read_says_why(name, content, message):
    (reject,) = documents(saved(name, content))
    with pytest.raises(InputError, match=message):
        raise InputError(reject.error)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.epub", "EPUB"), ("a.pptx", "PowerPoint"), ("a.msg", "Outlook")]
)
def test_a_format_that_is_not_read_is_named(name, kind):
    with pytest.raises(InputError, match=f"{name} is an? {kind}"):
        documents(saved(name, b"PK\xff\xfe"))


def test_an_opendocument_sheet():
    def row(*cells):
        form = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{''.join(map(form.format, cells))}</table:table-row>"

    rows = row("Birds") + row("ID", "Name") + row("a", "Heron") + row("b", "Stork")
    with zipfile.ZipFile("e.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="One">{rows}</table:table>'
        file.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")
    assert entities(Path("e.ods")) == BIRDS


def test_a_row_for_each_synonym(run, empty_kb):
    path = saved("e.csv", "id,name,language,description\n1,Heron,en,\n1,Reiher,de,A bird.\n1,Heron,en,\n")
    assert "add --join-synonyms" in run("expand", path, "--kb", "kb")[2]
    joined = {"aliases": ["Reiher"], "description": "A bird.", "attributes": {"language": ["en", "de"]}}
    assert exported(run, empty_kb, path, "--join-synonyms") == [Entity(id="1", name="Heron", **joined)]
    with pytest.raises(InputError, match=r"line 3: the id '1' has another description at e\.csv, line 2"):
        entities(saved("e.csv", "id,name,description\n1,A,One.\n1,B,Two."), join_synonyms=True)


def test_the_flags_for_headers_and_separators(run, empty_kb):
    path = saved("e.txt", "# A comment\n1*Heron*Grey heron, Ardea\n2*Stork*\n")
    error = run("expand", path, "--kb", "kb")[2]
    assert ("--headers" in error, "--separator" in error) == (True, True)
    flags = "--headers", "id,name,aliases", "--separator", "*", "--list-separator", ","
    heron = Entity(id="1", name="Heron", aliases=["Grey heron", "Ardea"])
    assert exported(run, empty_kb, path, *flags) == [heron, Entity(id="2", name="Stork")]
    assert entities(saved("e.csv", "a;Heron\nb;Stork"), headers=["id", "name"]) == BIRDS


def test_a_header_may_be_repeated_where_no_field_uses_it():
    (entity,) = entities(saved("e.csv", "id,Note,name,note,note 2\n1,a,A,b,c"))
    assert entity.attributes == {"note": "a", "note 3": "b", "note 2": "c"}


@pytest.mark.parametrize(
    ("table", "kind", "skip"),
    [
        ("id|name\na|Heron\nb|Stork\nFile Creation Time: 0102202417:03|", "a footer", "File Creation Time"),
        ("id,name,kg\na,Heron\nb,Stork\n,Total,4\n", "a row of totals", "Total"),
        ("id,name,weight\n,,kg\na,Heron\nb,Stork", "a row of units", "kg"),
    ],
)
def test_a_row_that_is_no_entity_is_described_with_the_flag_that_skips_it(table, kind, skip):
    path = saved("e.csv", table)
    with pytest.raises(InputError, match=f"looks like .*{kind}.* --skip {shlex.quote(skip)}$"):
        entities(path)
    assert entities(path, skip=[skip]) == BIRDS


def test_skip_keeps_an_entity_that_only_begins_so():
    assert len(entities(saved("e.csv", "name,id\nTotalEnergies,1\nTotal,\n"), skip=["Total"])) == 1


def test_the_csv_of_a_table_keeps_its_columns_and_every_row(run, empty_kb):
    empty_kb.register([{"id": "e", "name": "name1"}])
    path = saved("d.csv", "id,Title,Score,Unused\n7,name1,5,\n8,N/A,=1,\n")
    arguments = "link", path, "--column", "mention=title", "--kb", "kb", "--always-link", "--out", "links.csv"
    assert run(*arguments)[0] == 0
    rows = csv.DictReader(Path("links.csv").read_text("utf-8-sig").splitlines())
    found = [[row[key] for key in ("document", "mention", "id", "row_Score", "Unused")] for row in rows]
    assert found == [["7", "name1", "e", "5", ""], ["8", "", "", "'=1", ""]]
    assert json.loads(run("diff", "links.csv", "links.csv", "--json")[1])["unchanged"] == 1

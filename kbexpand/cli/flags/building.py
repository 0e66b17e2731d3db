"""The flags of the commands that make a corpus, a model or a knowledge base."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from kbexpand.cli import jobs, operations
from kbexpand.cli.flags.shared import (
    LABELLED,
    REPEATED,
    add_entity_form,
    add_json,
    add_layout,
    add_sets,
    add_workers,
    command,
    with_kb,
)
from kbexpand.cli.flags.values import positive, stored

_ENTITIES = "CSV, TSV, xlsx, xls, ods, Parquet, JSON, OBO, SKOS or OWL"
_OF_ONTOLOGY = "of an ontology's labels, the one for names first; default: all, and names in en"


def _commas(text: str) -> list[str]:
    if not (members := text.lower().replace(",", " ").split()):
        raise ArgumentTypeError("give one value, or several with commas between them")
    return members


def _add_list(parser: ArgumentParser, flag: str, metavar: str, help_: str) -> None:
    parser.add_argument(flag, type=_commas, action="extend", default=[], metavar=f"{metavar},...", help=help_)


def add_expand(commands: Any) -> None:
    examples = (
        "catalogue.csv --kb kb",
        "shop.xlsx --kb kb --column id=SKU --column name=Title --sync",
        "stock-03-02.csv --kb kb --source stock --sync",
        "tools.csv --kb kb --id-prefix tools:",
        "corpus --kb kb --model model",
    )
    add = (parser := command(commands, jobs.expand, *examples)).add_argument
    add("corpus", type=stored, metavar="CORPUS", help=f"a corpus, or a file of entities: {_ENTITIES}")
    add("--kb", type=stored, required=True, help="the knowledge base to create or add to")
    add(
        "--model",
        metavar="MODEL_OR_HUB_NAME",
        help="default: the KB's own, or one by language; may end in @REVISION",
    )
    add("--source", metavar="NAME", help="that the rows record (default: the name of the corpus or file)")
    add("--sync", action="store_true", help="also remove this source's ids that the corpus no longer has")
    add("--id-prefix", default="", metavar="TEXT", help="to put before each id, such as tools:")
    sources = {"metavar": "SOURCE", **REPEATED}
    add("--take-over", help="replace this source's entities that have the same ids; may repeat", **sources)
    add(
        "--former-source",
        dest="former",
        help="an earlier name of this source, to join; may repeat",
        **sources,
    )
    add("--force", action="store_true", help="allow removing over a tenth, or blanking over half")
    add("--overwrite", action="store_true", help="take back ids registered or deleted online")
    add("--dry-run", action="store_true", help="print what would change, and change nothing")
    add_json(parser)
    add_workers(parser)
    _add_list(parser, "--language", "CODE", _OF_ONTOLOGY)
    add_entity_form(add_layout(parser, "name=Title"))


def add_backup(commands: Any) -> None:
    parser = with_kb(commands, operations.backup, "--kb kb --out monday", "--kb kb --out s3://bucket/monday")
    parser.add_argument("--out", type=stored, required=True, metavar="COPY", help="a new or empty folder")
    add_json(parser)


def add_ingest(commands: Any) -> None:
    ingest = commands.add_parser("ingest", help="Make a corpus from records, wikis or gazetteers.")
    kinds = ingest.add_subparsers(required=True, metavar="KIND")
    example = "--entities catalogue.csv --documents labelled.jsonl --out corpus"
    records = command(kinds, jobs.ingest_records, example, name="records")
    paths: dict[str, Any] = {"type": Path, "action": "extend", "nargs": "+", "metavar": "PATH"}
    records.add_argument("--entities", required=True, help=f"{_ENTITIES}: files or folders", **paths)
    records.add_argument("--documents", default=[], help="JSON Lines whose mentions name entities", **paths)
    _add_list(records, "--language", "CODE", _OF_ONTOLOGY)
    add_entity_form(add_layout(records, "name=Title"))

    wikipedia = command(kinds, jobs.ingest_wikipedia, "enwiki.xml.bz2 --out corpus", name="wikipedia")
    wikipedia.add_argument("dumps", type=Path, nargs="+", metavar="DUMP", help="XML: plain, .gz, .bz2, .zst")
    examples = (
        "latest-all.json.gz --out corpus",
        "latest-all.json.gz --out people --instance-of Q5 --sitelink any",
    )
    wikidata = command(kinds, jobs.ingest_wikidata, *examples, name="wikidata")
    wikidata.add_argument("dumps", type=Path, nargs="+", metavar="DUMP", help="JSON: plain, .gz, .bz2, .zst")
    _add_list(wikidata, "--language", "CODE", "of the labels to keep, the one for names first; default: en")
    _add_list(wikidata, "--instance-of", "QID", "keep only the direct instances of these classes")
    _add_list(wikidata, "--sitelink", "SITE", "keep only items with a page on such a site: enwiki, or any")
    wikidata.add_argument("--wikipedia", type=stored, metavar="CORPUS", help="join its counts and sentences")
    files: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": "FILE"}
    osm = command(kinds, jobs.ingest_osm, "monaco.osm.pbf --out corpus", name="osm")
    osm.add_argument("files", help=".osm.pbf, .osm, or Overpass .json; also as .gz or .bz2", **files)
    osm.add_argument("--boundaries", type=Path, metavar="GEOJSON", help="polygons with prefecture and city")
    geonames = command(kinds, jobs.ingest_geonames, "cities500.zip --out corpus", name="geonames")
    geonames.add_argument("files", help="dumps, .txt or .zip, with countryInfo.txt and admin codes", **files)

    sources = {records: "the folder's name", wikipedia: "the wiki's, such as enwiki"}
    for parser, default in (sources | {wikidata: "wikidata", osm: "osm", geonames: "geonames"}).items():
        parser.add_argument("--out", type=stored, required=True, metavar="CORPUS", help="the folder to write")
        parser.add_argument("--source", metavar="NAME", help=f"the corpus's name (default: {default})")
        parser.add_argument("--workers", type=positive(int), metavar="N", help="at most; default: one a CPU")


def add_train(commands: Any) -> None:
    whole = command(commands, jobs.train, "corpus --out model --minutes 30")
    whole.add_argument("corpus", type=stored, metavar="CORPUS")
    places = command(commands, jobs.train_places, "gsd-ne.tar.xz --out heads", name="train-places")
    places.add_argument("documents", type=Path, nargs="+", metavar="DOCS", help=LABELLED)
    places.add_argument(
        "--model", metavar="MODEL_OR_HUB_NAME", help="to add the heads to (default: the multilingual base)"
    )
    add_sets(places, "train")
    for parser in (whole, places):
        add = parser.add_argument
        add("--out", type=stored, required=True, metavar="MODEL", help="the folder to write")
        add("--config", default="warm", metavar="NAME_OR_FILE", help="warm (default), paper or a YAML recipe")
        add("--minutes", type=positive(float), metavar="N", help="of training, after the data is prepared")
        add_workers(parser)

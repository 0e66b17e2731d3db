"""The flags of the commands that read documents."""

import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from kbexpand.cli import comparing, labelled, linking, matching
from kbexpand.cli.flags.shared import (
    LABELLED,
    REPEATED,
    add_column,
    add_entity_form,
    add_file_form,
    add_filters,
    add_json,
    add_layout,
    add_sets,
    add_workers,
    command,
    with_kb,
)
from kbexpand.cli.flags.values import count, degrees, pair, point, positive, stored


def add_match(commands: Any) -> None:
    examples = (
        "orders.csv catalogue.csv --out joined.csv",
        "shops.xlsx kb --on Shop --pair Tel=phone --require postcode --out joined.xlsx",
    )
    parser = command(commands, matching.match, *examples)
    parser.set_defaults(prints_result=True)
    add = parser.add_argument
    add("rows", type=Path, metavar="ROWS", help="CSV, TSV, a workbook, Parquet or JSON, or - for stdin")
    add("catalogue", type=stored, metavar="CATALOGUE", help="a knowledge base, or a file that `expand` reads")
    add("--out", type=Path, metavar="FILE", help=".csv, .tsv, .xlsx or .parquet; default: CSV on stdout")
    add("--overwrite", action="store_true", help="replace --out, whatever it holds")
    add("--model", metavar="MODEL_OR_HUB_NAME", help="for a catalogue in a file; default: one by language")
    add("--ray", action="store_true", help="use Ray Data, as is done for over 20,000 rows or entities")
    add_workers(parser)

    choosing = parser.add_argument_group("choosing matches")
    add = choosing.add_argument
    add("--on", default="name", metavar="HEADER", help="the column of names; default: %(default)s")
    paired = "compare two columns whose headers differ; may repeat"
    add("--pair", type=pair, metavar="HEADER=ATTRIBUTE", help=paired, **REPEATED)
    add("--require", metavar="HEADER", help="must agree where both have it; may repeat", **REPEATED)
    add("--one-to-one", action="store_true", help="use each entity at most once")
    add_filters(choosing)

    add_file_form(parser.add_argument_group("reading the rows"))
    of_catalogue = parser.add_argument_group("reading the catalogue")
    add_column(of_catalogue, "id=SKU", "catalogue_")
    add_file_form(of_catalogue, "catalogue_")
    add_entity_form(of_catalogue, "catalogue_")


def add_link(commands: Any) -> None:
    examples = (
        "--text 'She drove her Jaguar to work.' --kb kb --format text",
        "texts/ --kb kb --out links.csv",
        "reviews.xlsx --column text=Review --kb kb --out linked.jsonl --on-error skip",
        "offers.csv --column mention=Title --kb kb --out matches.csv",
    )
    add = (parser := with_kb(commands, linking.link, *examples)).add_argument
    _add_documents(parser)
    formats = "default: jsonl, or csv if --out ends so. text highlights the links, and geojson has the places"
    add("--format", choices=("jsonl", "csv", "table", "text", "geojson"), help=formats)

    choosing = parser.add_argument_group("choosing links")
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # Or -74,40 would be taken for a flag.
    add_filters(choosing)
    add = choosing.add_argument
    add("--always-link", action="store_true", help="link every mention that has a candidate")
    add("--every-name", action="store_true", help="link every occurrence of a name or alias in raw text")
    add("--ignore", type=Path, metavar="FILE", help="never link the surfaces that it lists, one a line")
    add("--include", metavar="NAME", help="add this attribute, or same_as, to links; may repeat", **REPEATED)
    add("--top-k", type=int, default=0, metavar="K", help="list each mention's K likeliest alternatives")
    add("--explain", action="store_true", help="show what each feature added to a link's log odds")
    add("--bbox", type=degrees, metavar="W,S,E,N", help="prefer places in this box")
    add("--near", type=point, metavar="LAT,LON", help="prefer places near this point")

    add = parser.add_argument_group("long runs").add_argument
    add("--out", type=Path, metavar="FILE", help="write here, with the KB's version; repeat it to resume")
    add("--overwrite", action="store_true", help="start afresh, whatever --out holds")
    add("--only-changed", action="store_true", help="redo only the documents that the KB's changes can touch")
    add("--on-error", choices=("stop", "skip"), default="stop", help="for a bad document; default: stop")
    add("--rejects", type=Path, metavar="FILE", help="of those skipped; default: [OUT.]rejects.jsonl")


def add_diff(commands: Any) -> None:
    add = (parser := command(commands, comparing.diff, "yesterday.jsonl today.jsonl")).add_argument
    add("old", type=Path, metavar="OLD", help="what `link` wrote, as JSON Lines or CSV")
    add("new", type=Path, metavar="NEW", help="likewise")
    add("--limit", type=positive(int), metavar="N", help="of entities to list; default: 20, or all in JSON")
    add_json(parser)


def add_suggest(commands: Any) -> None:
    examples = "texts/ --kb kb --format table --limit 20", "texts/ --kb kb --min-mentions 3 > drafts.jsonl"
    add = (parser := with_kb(commands, linking.suggest, *examples)).add_argument
    _add_documents(parser)
    add("--format", choices=("jsonl", "csv", "table"), default="jsonl", help="`expand` reads jsonl and csv")
    add("--limit", type=positive(int), metavar="N", help="only the most frequent")
    add("--min-mentions", type=positive(int), default=1, metavar="N", help="default: %(default)s")
    doubted = "a link below this probability counts as none; default: %(default)s"
    add("--min-score", type=float, default=0.5, metavar="P", help=doubted)


def _add_documents(parser: ArgumentParser) -> None:
    parser.set_defaults(prints_result=True)
    add = parser.add_argument
    forms = "texts, HTML, PDF, Word, mail, tables or JSON: files, folders, or - for stdin"
    add("documents", type=Path, nargs="*", metavar="DOCS", help=forms)
    add("--text", help="a document given here; may repeat", **REPEATED)
    add("--ray", action="store_true", help="link on Ray Data: the cluster in RAY_ADDRESS, or a private one")
    add_workers(parser)
    add_layout(parser, "text=Body")


def add_labelled(commands: Any) -> None:
    evaluate = with_kb(commands, labelled.evaluate, "labelled.jsonl --kb kb --report report.html")
    add = evaluate.add_argument
    add("--ignore-candidates", action="store_true", help="choose from the whole KB, not the given lists")
    add("--find-mentions", action="store_true", help="link the raw text; a link needs its exact span too")
    add("--since", type=count, metavar="VERSION", help="compare with this version of the knowledge base")
    add("--errors", type=Path, metavar="FILE", help="write each error to this file, as JSON Lines")
    add("--report", type=Path, metavar="FILE", help="write a web page with plots and the worst errors")
    add("--compare", action="store_true", help="compare B′ alone, each encoder, both, and the prior")
    add("--baselines", action="store_true", help="compare with exact names and the cosine of names")

    finetune = with_kb(commands, labelled.finetune, "labelled.jsonl --kb kb --install")
    add = finetune.add_argument
    add("--out", type=stored, metavar="MODEL", help="the folder to write")
    add("--install", action="store_true", help="switch the KB to the new model, if it did better")
    add("--epochs", type=positive(int), default=10, metavar="N", help="at most; default: %(default)s")
    add("--minutes", type=positive(float), metavar="N", help="stop training after this time")

    examples = "labelled.jsonl --kb kb", "review.csv --kb kb", "links.csv --linked-from texts/ --kb kb"
    teach = with_kb(commands, labelled.teach, *examples)
    add = teach.add_argument_group("a corrected table from `link` or `match`").add_argument
    add(
        "--linked-from",
        type=Path,
        metavar="DOCS",
        help="the documents that were linked; may repeat",
        **REPEATED,
    )
    add("--on", default="name", metavar="HEADER", help="as given to `match`; default: %(default)s")
    add(
        "--all-rows",
        action="store_true",
        help="every row was checked; default: only those that were corrected",
    )
    add_layout(teach, "text=Body")

    for parser, split in ((evaluate, "test"), (teach, "train"), (finetune, "train")):
        parser.add_argument(
            "documents", type=Path, nargs="+", metavar="DOCS", help=f"{LABELLED}, or - for stdin"
        )
        add_sets(parser, split)
        add_json(parser)

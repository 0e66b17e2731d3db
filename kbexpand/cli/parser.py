"""The command line's grammar. It imports neither torch nor Ray, so `--help` is immediate."""

import re
from argparse import REMAINDER, ArgumentParser
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kbexpand.cli import jobs, labelled, operations, queries, submitting
from kbexpand.cli.values import count, degrees, pair, point, positive, stored
from kbexpand.service.settings import Limits

_LABELLED = "JSON Lines, or a published set such as WNED or ATD-MCL: files, folders or tar archives"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "kbexpand", description="Entity linking whose knowledge base grows while it serves."
    )
    parser.add_argument("--version", action="version", version=f"kbexpand {version('kbexpand')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _command(commands, jobs.demo)
    for add in (_ingest, _train, _expand, _link, _labelled, _serve, _operations):
        add(commands)
    _job(commands, parser)
    return parser


def _command(commands: Any, run: Callable[..., int | None], name: str | None = None) -> ArgumentParser:
    # An abbreviation that works today would break when a later release adds a similar flag.
    parser = commands.add_parser(
        name or run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def _ingest(commands: Any) -> None:
    ingest = commands.add_parser("ingest", help="Make a corpus from records, Wikipedia, OSM or GeoNames.")
    kinds = ingest.add_subparsers(required=True, metavar="KIND")
    records = _command(kinds, jobs.ingest_records, "records")
    paths: dict[str, Any] = {"type": Path, "action": "extend", "nargs": "+", "metavar": "PATH"}
    records.add_argument(
        "--entities", required=True, help="a JSON Lines file or a folder; may repeat", **paths
    )
    records.add_argument("--documents", default=[], help="documents whose mentions name entities", **paths)
    wikipedia = _command(kinds, jobs.ingest_wikipedia, "wikipedia")
    wikipedia.add_argument(
        "dumps", type=Path, nargs="+", metavar="DUMP", help="XML: plain, .gz, .bz2 or .zst"
    )
    osm, geonames = _command(kinds, jobs.ingest_osm, "osm"), _command(kinds, jobs.ingest_geonames, "geonames")
    files: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": "FILE"}
    osm.add_argument("files", help=".osm.pbf, .osm, or Overpass .json; also as .gz or .bz2", **files)
    osm.add_argument("--boundaries", type=Path, metavar="GEOJSON", help="polygons with prefecture and city")
    geonames.add_argument("files", help="dumps, .txt or .zip, with countryInfo.txt and admin codes", **files)
    sources = {records: "the folder's name", wikipedia: "the wiki's, such as enwiki"}
    for parser, default in (sources | {osm: "osm", geonames: "geonames"}).items():
        parser.add_argument("--out", type=stored, required=True, metavar="CORPUS", help="the folder to write")
        parser.add_argument("--source", metavar="NAME", help=f"the corpus's name (default: {default})")
        parser.add_argument("--workers", type=positive(int), metavar="N", help="at most; default: one a CPU")


def _workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=positive(int), metavar="N", help="default: one a GPU, or a CPU up to 8"
    )
    parser.add_argument("--gpus", type=count, metavar="N", help="of each worker; default: 1 if any is free")


def _train(commands: Any) -> None:
    whole, places = _command(commands, jobs.train), _command(commands, jobs.train_places, "train-places")
    whole.add_argument("corpus", type=stored, metavar="CORPUS")
    places.add_argument("documents", type=Path, nargs="+", metavar="DOCS", help=_LABELLED)
    places.add_argument(
        "--model", metavar="MODEL_OR_HUB_NAME", help="to add the heads to (default: the multilingual base)"
    )
    _sets(places.add_argument, "train")
    for parser in (whole, places):
        add = parser.add_argument
        add("--out", type=stored, required=True, metavar="MODEL", help="the folder to write")
        add("--config", default="warm", metavar="NAME_OR_FILE", help="warm (default), paper or a YAML recipe")
        add("--minutes", type=positive(float), metavar="N", help="fit all stages into this time")
        _workers(parser)


def _sets(add: Any, split: str) -> None:
    add("--split", choices=("train", "dev", "test"), default=split, help="of a set; default: %(default)s")
    add("--texts", type=Path, metavar="FOLDER", help="the travelogues (.tra.json) that ATD-MCL leaves out")


def _expand(commands: Any) -> None:
    add = (parser := _command(commands, jobs.expand)).add_argument
    add("corpus", type=stored, metavar="CORPUS")
    add("--kb", type=stored, required=True, help="the knowledge base to create or add to")
    add("--model", metavar="MODEL_OR_HUB_NAME", help="default: the KB's own, or an untrained one by language")
    add("--source", metavar="NAME", help="the source that the rows record (default: the corpus's name)")
    add("--sync", action="store_true", help="also remove this source's ids that the corpus no longer has")
    add("--force", action="store_true", help="let --sync remove over a tenth of them")
    add("--overwrite", action="store_true", help="also replace online edits and deletions")
    add("--dry-run", action="store_true", help="print what would change, and change nothing")
    add("--json", action="store_true", help="print JSON")
    _workers(parser)


def _with_kb(commands: Any, run: Callable[..., int | None], documents: str | None = None) -> Any:
    add = _command(commands, run).add_argument
    if documents:
        add("documents", type=Path, nargs="+", metavar="DOCS", help=documents)
    add("--kb", type=stored, required=True, help="the knowledge base")
    return add


def _link(commands: Any) -> None:
    add = _with_kb(commands, queries.link, "JSON Lines files, folders, or - for stdin")
    add.__self__._negative_number_matcher = re.compile(r"-\.?\d")  # Or -74,40 would be taken for a flag.
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--source", dest="sources", metavar="NAME", help="link only to this source; may repeat", **many)
    add("--where", type=pair, metavar="NAME=VALUE", help="only to entities with it; may repeat", **many)
    add("--min-score", type=float, default=0, metavar="P", help="a link below this probability is null")
    add("--include", metavar="NAME", help="add this attribute, or same_as, to links; may repeat", **many)
    add("--top-k", type=int, default=0, metavar="K", help="list each mention's K likeliest alternatives")
    add("--explain", action="store_true", help="show what each signal added to a link's log odds")
    add("--bbox", type=degrees, metavar="W,S,E,N", help="prefer places in this box")
    add("--near", type=point, metavar="LAT,LON", help="prefer places near this point")
    add("--format", choices=("jsonl", "geojson"), default="jsonl", help="geojson has the located links")


def _labelled(commands: Any) -> None:
    forms = f"{_LABELLED}, or - for stdin"
    add = _with_kb(commands, labelled.evaluate, forms)
    _sets(add, "test")
    add("--ignore-candidates", action="store_true", help="choose from the whole KB, not the given lists")
    add("--find-mentions", action="store_true", help="link the raw text; a link needs its exact span too")
    add("--errors", type=Path, metavar="FILE", help="write each error to this file, as JSON Lines")
    add("--compare", action="store_true", help="compare B′ alone, each encoder, both, and the prior")
    add("--baselines", action="store_true", help="compare with exact names and the cosine of names")
    add("--json", action="store_true", help="print JSON")
    add = _with_kb(commands, labelled.finetune, forms)
    _sets(add, "train")
    add("--out", type=stored, metavar="MODEL", help="the folder to write")
    add("--install", action="store_true", help="switch the KB to the new model, if it did better")
    add("--epochs", type=positive(int), default=10, metavar="N", help="at most; default: %(default)s")
    add("--minutes", type=positive(float), metavar="N", help="stop training after this time")
    add("--json", action="store_true", help="print JSON")


def _operations(commands: Any) -> None:
    def with_json(run: Callable[..., int | None]) -> Any:
        (add := _with_kb(commands, run))("--json", action="store_true", help="print JSON")
        return add

    with_json(queries.info)
    _with_kb(commands, operations.verify)
    _with_kb(commands, operations.repair)
    with_json(operations.compact)
    add = with_json(operations.versions)
    add("--limit", type=positive(int), default=20, metavar="N", help="default: %(default)s")
    add = _with_kb(commands, operations.changes)
    add("--since", type=count, required=True, metavar="VERSION", help="0 lists every entity")
    add("--follow", action="store_true", help="go on printing changes as they come")
    add = with_json(operations.rollback)
    add("first", type=positive(int), metavar="VERSION", help="as `versions` lists it")
    add("last", type=positive(int), nargs="?", metavar="LAST", help="undo every version up to this one too")
    add("--source", metavar="NAME", help="undo only the changes to this source's rows")
    add("--dry-run", action="store_true", help="print what would change, and change nothing")
    add = _with_kb(commands, operations.export)
    add(
        "--source", dest="sources", action="append", default=[], metavar="NAME", help="only these; may repeat"
    )
    add = with_json(jobs.reencode)
    add("--model", required=True, metavar="MODEL_OR_HUB_NAME", help="the new model")
    add("--out", type=stored, required=True, metavar="NEW_KB", help="the copy to make or to catch up")
    _workers(add.__self__)


def _job(commands: Any, program: ArgumentParser) -> None:
    job = commands.add_parser("job", help="Submit, follow, stop and list jobs on a Ray cluster.")
    actions = job.add_subparsers(required=True, metavar="ACTION")
    submit, follow, stop = (
        _command(actions, run) for run in (submitting.submit, submitting.follow, submitting.stop)
    )
    for parser in (submit, follow, stop, _command(actions, submitting.list_jobs, "list")):
        parser.add_argument("--address", metavar="URL", help="such as http://HEAD:8265; default: RAY_ADDRESS")
    submit.add_argument("--no-wait", action="store_true", help="do not follow it")
    submit.add_argument("command", nargs=REMAINDER, metavar="COMMAND ...", help="with the cluster's paths")
    submit.set_defaults(parse=program.parse_args)
    for parser in (follow, stop):
        parser.add_argument("id", metavar="JOB")


def _serve(commands: Any) -> None:
    add = _command(commands, jobs.serve).add_argument
    add("--kb", type=stored, required=True, help="the knowledge base")
    add("--port", type=positive(int, 65535), default=8000, metavar="N", help="default: %(default)s")
    add("--host", default="127.0.0.1", help="default: %(default)s; on any other, reads need the token too")
    add("--open-reads", action="store_true", help="let anyone link and read, whatever the host")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a proxy's Host header; may repeat")
    for name, field in Limits.model_fields.items():
        meaning = f"{field.description} (default: {field.default:,})"
        add(
            f"--{name.replace('_', '-')}",
            type=positive(int),
            default=field.default,
            metavar="N",
            help=meaning,
        )

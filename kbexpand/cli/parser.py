"""The command line's grammar. It imports neither torch nor Ray, so `--help` is immediate."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kbexpand.cli import jobs, queries
from kbexpand.service.settings import Limits


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "kbexpand", description="Entity linking whose knowledge base grows while it serves."
    )
    parser.add_argument("--version", action="version", version=f"kbexpand {version('kbexpand')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _command(commands, jobs.demo)
    for add in (_ingest, _train, _expand, _queries, _serve):
        add(commands)
    return parser


def _command(commands: Any, run: Callable[..., int | None], name: str | None = None) -> ArgumentParser:
    # An abbreviation that works today would break when a later release adds a similar flag.
    parser = commands.add_parser(
        name or run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def _positive(kind: type[float], at_most: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (0 < (value := kind(text)) <= at_most and math.isfinite(value)):
            raise ArgumentTypeError(
                "give a number above 0" + f" and at most {at_most}" * (at_most < math.inf)
            )
        return value

    return number


def _ingest(commands: Any) -> None:
    ingest = commands.add_parser("ingest", help="Make a corpus from records or from Wikipedia.")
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
    for parser, default in ((records, "the folder's name"), (wikipedia, "the wiki's, such as enwiki")):
        parser.add_argument("--out", type=Path, required=True, metavar="CORPUS", help="the folder to write")
        parser.add_argument("--source", metavar="NAME", help=f"the corpus's name (default: {default})")


def _workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=_positive(int), metavar="N", help="default: one a GPU, or a CPU up to 8"
    )


def _train(commands: Any) -> None:
    add = (parser := _command(commands, jobs.train)).add_argument
    add("corpus", type=Path, metavar="CORPUS")
    add("--out", type=Path, required=True, metavar="MODEL", help="the folder to write")
    add("--config", default="warm", metavar="NAME_OR_FILE", help="warm (default), paper, or a YAML recipe")
    add("--minutes", type=_positive(float), metavar="N", help="fit all stages into this time")
    _workers(parser)


def _expand(commands: Any) -> None:
    add = (parser := _command(commands, jobs.expand)).add_argument
    add("corpus", type=Path, metavar="CORPUS")
    add("--kb", type=Path, required=True, help="the knowledge base to create or add to")
    add("--model", metavar="MODEL_OR_HUB_NAME", help="default: the KB's own, or an untrained one by language")
    add("--source", metavar="NAME", help="the source that the rows record (default: the corpus's name)")
    add("--sync", action="store_true", help="also remove this source's ids that the corpus no longer has")
    add("--force", action="store_true", help="let --sync remove over a tenth of them")
    add("--overwrite", action="store_true", help="also replace online edits and deletions")
    add("--dry-run", action="store_true", help="print what would change, and change nothing")
    add("--json", action="store_true", help="print JSON")
    _workers(parser)


def _queries(commands: Any) -> None:
    for run in (queries.link, queries.evaluate, queries.info, queries.verify):
        add = _command(commands, run).add_argument
        if run in (queries.link, queries.evaluate):
            add(
                "documents",
                type=Path,
                nargs="+",
                metavar="DOCS",
                help="JSON Lines files, folders, or - for stdin",
            )
        add("--kb", type=Path, required=True, help="the knowledge base")
        if run in (queries.evaluate, queries.info):
            add("--json", action="store_true", help="print JSON")


def _serve(commands: Any) -> None:
    add = _command(commands, jobs.serve).add_argument
    add("--kb", type=Path, required=True, help="the knowledge base")
    add("--port", type=_positive(int, 65535), default=8000, metavar="N", help="default: %(default)s")
    add("--host", default="127.0.0.1", help="default: %(default)s; on any other, reads need the token too")
    add("--open-reads", action="store_true", help="let anyone link and read, whatever the host")
    for name, field in Limits.model_fields.items():
        meaning = f"{field.description} (default: {field.default:,})"
        add(
            f"--{name.replace('_', '-')}",
            type=_positive(int),
            default=field.default,
            metavar="N",
            help=meaning,
        )

"""Declaring a command, and the flags that several have."""

import textwrap
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kbexpand.cli.flags.values import beginning, column, encoding, gpus, headers, mark, pair, positive, stored
from kbexpand.sources.inputs.columns import Layout

LABELLED = "JSON Lines, PubTator, NIF, or a published set such as WNED: files, folders or tar archives"
REPEATED: dict[str, Any] = {"action": "append", "default": []}
_LAYOUT_FLAGS = (
    "column",
    "encoding",
    "sheet",
    "separator",
    "headers",
    "list_separator",
    "join_synonyms",
    "skip",
)


def command(commands: Any, run: Callable[..., int | None], *examples: str, name: str = "") -> ArgumentParser:
    """Its help is the docstring of `run`. Each example is what follows the command's name."""
    parser = commands.add_parser(
        name or run.__name__,
        help=run.__doc__,
        description=textwrap.fill(run.__doc__ or "", 78),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # One that works today would break when a later release adds a similar flag.
    )
    parser.epilog = "\n  ".join(["examples:", *(f"{parser.prog} {e}".strip() for e in examples)])
    parser.set_defaults(run=run)
    return parser


def with_kb(commands: Any, run: Callable[..., int | None], *examples: str) -> ArgumentParser:
    parser = command(commands, run, *examples)
    parser.add_argument("--kb", type=stored, required=True, help="the knowledge base")
    return parser


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_workers(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=positive(int), metavar="N", help="default: one a GPU, or a CPU up to 8")
    add("--gpus", type=gpus, metavar="N", help="of each worker, such as 0 or 0.25; default: 1 if one is free")


def add_sets(parser: ArgumentParser, split: str) -> None:
    add = parser.add_argument
    add("--split", choices=("train", "dev", "test"), default=split, help="of a set; default: %(default)s")
    add("--texts", type=Path, metavar="FOLDER", help="the travelogues (.tra.json) that ATD-MCL leaves out")


def add_layout(parser: ArgumentParser, example: str) -> Any:
    """Add the flags for reading files, and return their group."""
    group = parser.add_argument_group("reading files")
    add_column(group, example)
    add_file_form(group)
    return group


def add_column(group: Any, example: str, prefix: str = "") -> None:
    """`prefix` tells which of a command's two files this concerns."""
    flag: dict[str, Any] = {"type": column, "dest": f"{prefix}column", "metavar": "FIELD=HEADER", **REPEATED}
    group.add_argument("--column", help=f"such as {example}; may repeat", **flag)


def add_file_form(group: Any, prefix: str = "") -> None:
    """Add the flags that say how a file is written."""
    add = group.add_argument
    dashes = "--" + prefix.replace("_", "-")
    add(
        f"{dashes}encoding",
        type=encoding,
        default="utf-8",
        metavar="NAME",
        help="such as cp1252; default: utf-8",
    )
    add(f"{dashes}sheet", metavar="NAME", help="or key of JSON; default: the one that has the header")
    add(f"{dashes}separator", type=mark, metavar="MARK", help="between cells; default: , ; | or a tab")
    add(f"{dashes}headers", type=headers, default=[], metavar="A,B,...", help="of a table with no header row")


def add_entity_form(group: Any, prefix: str = "") -> None:
    """Add the flags that say how a table's rows make entities."""
    add = group.add_argument
    between = "between the aliases in a cell; default: | ; or a line break"
    add("--list-separator", dest=f"{prefix}list_separator", type=mark, metavar="MARK", help=between)
    joined = "rows that share an id are one entity, and their names its aliases"
    add("--join-synonyms", dest=f"{prefix}join_synonyms", action="store_true", help=joined)
    skipped = "leave out a row of totals or a footer that begins so; may repeat"
    add("--skip", dest=f"{prefix}skip", type=beginning, metavar="TEXT", help=skipped, **REPEATED)


def layout(options: Namespace, prefix: str = "") -> Layout:
    """Return what the flags with this prefix say of the files."""
    flags = {name: getattr(options, prefix + name, None) for name in _LAYOUT_FLAGS}
    given: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in flags.items() if value
    }
    given["columns"] = given.pop("column", ())
    return Layout(**given)


def add_filters(group: Any) -> None:
    """Add the flags that limit what is linked."""
    add = group.add_argument
    add("--source", dest="sources", metavar="NAME", help="link only to this source; may repeat", **REPEATED)
    add("--where", type=pair, metavar="NAME=VALUE", help="only to entities with it; may repeat", **REPEATED)
    add(
        "--min-score",
        type=float,
        metavar="P",
        help="link from this probability, in place of the model's threshold",
    )


def where(options: Namespace) -> dict[str, list[str]]:
    """Return the values that --where allows for each attribute."""
    allowed: dict[str, list[str]] = {}
    for name, value in options.where:
        allowed.setdefault(name, []).append(value)
    return allowed

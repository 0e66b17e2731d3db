"""Declaring a command, and the flags that several have."""

import textwrap
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kbexpand.cli.flags.values import column, encoding, gpus, positive, stored
from kbexpand.sources.inputs.columns import Layout

LABELLED = "JSON Lines, PubTator, NIF, or a published set such as WNED: files, folders or tar archives"
REPEATED: dict[str, Any] = {"action": "append", "default": []}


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


def add_layout(parser: ArgumentParser, example: str) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--column", type=column, metavar="FIELD=HEADER", help=f"such as {example}; may repeat", **REPEATED)
    add("--encoding", type=encoding, default="utf-8", metavar="NAME", help="such as cp1252; default: utf-8")
    add("--sheet", metavar="NAME", help="of a workbook; default: the one that has the header")


def layout(options: Namespace) -> Layout:
    return Layout(tuple(options.column), options.encoding, options.sheet)

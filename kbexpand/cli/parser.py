"""The command line's grammar. It imports neither torch nor Ray, so `--help` is immediate."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from kbexpand.cli import jobs
from kbexpand.cli.flags import building, reading, reviewing, running
from kbexpand.cli.flags.shared import command
from kbexpand.cli.flags.values import stored

_EXAMPLES = """examples:
  kbexpand expand catalogue.csv --kb kb
  kbexpand link texts/ --kb kb --format text
  kbexpand serve --kb kb
  kbexpand link --help"""


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "kbexpand",
        description="Entity linking whose knowledge base grows while it serves.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"kbexpand {version('kbexpand')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command(commands, jobs.demo, "")
    building.add_expand(commands)
    reading.add_match(commands)
    reading.add_link(commands)
    reading.add_diff(commands)
    reading.add_suggest(commands)
    running.add_serve(commands)
    building.add_ingest(commands)
    building.add_train(commands)
    reviewing.add_review(commands)
    reading.add_labelled(commands)
    reviewing.add_forget(commands)
    running.add_operations(commands)
    building.add_backup(commands)
    running.add_job(commands, parser)
    examples = "bash > ~/.local/share/bash-completion/completions/kbexpand", "zsh > ~/.zfunc/_kbexpand"
    command(commands, completion, *examples).add_argument(
        "shell", choices=("bash", "zsh", "fish"), metavar="SHELL", help="bash, zsh or fish"
    )
    return parser


def with_subcommands(parser: ArgumentParser) -> Iterator[ArgumentParser]:
    yield parser
    for choices in (action.choices for action in parser._actions if isinstance(action.choices, dict)):
        for child in choices.values():
            yield from with_subcommands(child)


def completion(options: Namespace) -> None:
    """Print a script that lets a shell complete commands, flags and paths."""
    import shtab

    program = build_parser()
    for action in (a for parser in with_subcommands(program) for a in parser._actions):
        if action.type in (Path, stored) or action.dest in ("model", "config"):
            action.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(program, options.shell))

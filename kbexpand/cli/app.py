"""The table of commands. Importing it loads neither torch nor Ray, so `--help` is immediate."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from inspect import BoundArguments
from itertools import count
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

from kbexpand.cli import building, diff, evaluating, labelling, linking, maintenance, matching, running
from kbexpand.records.errors import InputError


def _shown_default(value: Any) -> str | None:
    return str(value) if value else None


app = App(
    "kbexpand",
    help="Entity linking whose knowledge base grows while it serves.\n\n"
    "Start with `kbexpand expand catalogue.csv --kb kb`, and then `kbexpand link texts/ --kb kb`.",
    version=lambda: f"kbexpand {version('kbexpand')}",
    default_parameter=Parameter(
        negative=(), json_list=False, json_dict=False, allow_repeating=True, show_default=_shown_default
    ),
)
ingest = App("ingest", help="Make a corpus from records, wikis or gazetteers.")
job = App("job", help="Submit, follow, stop and list jobs on a Ray cluster.")


def parse(arguments: Sequence[str]) -> tuple[Callable[..., int | None], BoundArguments]:
    """Return the command that these arguments name, and the values of all its parameters."""
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(f"{str(error).rstrip('.')}. Add --help to see what the command takes.") from None
    if command.__name__ == "help_print" and not {"-h", "--help"} & {*arguments}:
        raise InputError("the command is missing. Add --help to see the commands.")
    bound.apply_defaults()
    return command, bound


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(show_choices=False)], /) -> None:
    """Print a script that lets a shell complete commands, flags and paths.

    ```sh
    kbexpand completion bash > ~/.local/share/bash-completion/completions/kbexpand
    kbexpand completion zsh > ~/.zfunc/_kbexpand
    ```

    Args:
        shell: It is bash, zsh or fish.
    """
    print(app.generate_completion(shell=shell))


def _add(parent: App, *commands: Any) -> None:
    """Add commands, which `--help` lists in the order of adding.

    Only the program takes `--version`, so that `rollback --version 3` is an error and not a success.
    """
    for command in commands:
        if isinstance(command, App):
            command.sort_key = next(_positions)
            command.version_flags = []
            parent.command(command)
        else:
            parent.command(command, sort_key=next(_positions), version_flags=[])


_positions = count()
_add(app, running.demo, building.expand, matching.match, linking.link, linking.suggest, running.serve)
_add(app, labelling.review, labelling.teach, labelling.forget, evaluating.evaluate, diff.diff)
_add(app, ingest, building.train, building.train_places, evaluating.finetune, building.reencode)
_add(app, maintenance.info, maintenance.versions, maintenance.changes, maintenance.rollback)
_add(app, maintenance.backup, maintenance.export, maintenance.verify, maintenance.repair)
_add(app, maintenance.compact, job, completion)
_add(ingest, building.records, building.wikipedia, building.wikidata, building.osm, building.geonames)
_add(job, running.submit, running.follow, running.stop, running.list_)

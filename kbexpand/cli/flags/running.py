"""The flags of the commands that serve a knowledge base, look after it, and run jobs on a cluster."""

from argparse import REMAINDER, ArgumentParser
from typing import Any

from kbexpand.cli import jobs, operations, submitting
from kbexpand.cli.flags.shared import REPEATED, add_json, add_workers, command, with_kb
from kbexpand.cli.flags.values import count, positive, stored, tile_address
from kbexpand.service.settings import Limits


def add_serve(commands: Any) -> None:
    add = with_kb(commands, jobs.serve, "--kb kb", "--kb kb --host 0.0.0.0 --port 9000").add_argument
    add("--port", type=positive(int, 65535), default=8000, metavar="N", help="default: %(default)s")
    add("--host", default="127.0.0.1", help="default: %(default)s; on any other, reads need the token too")
    add("--open-reads", action="store_true", help="let anyone link and read with no token")
    add(
        "--allow-host",
        metavar="NAME",
        help="a proxy's Host header, which makes reads need a token; may repeat",
        **REPEATED,
    )
    add("--allow-origin", metavar="URL", help="a site whose pages may reconcile; may repeat", **REPEATED)
    add("--tiles", type=tile_address, metavar="URL", help="for the page's map: https://HOST/{z}/{x}/{y}.png")
    add("--tiles-credit", default="", metavar="TEXT", help="the attribution that those tiles ask for")
    for name, field in Limits.model_fields.items():
        flag, meaning = f"--{name.replace('_', '-')}", f"{field.description} (default: {field.default:,})"
        add(flag, type=positive(int), default=field.default, metavar="N", help=meaning)


def add_operations(commands: Any) -> None:
    info = with_kb(commands, operations.info, "--kb kb")
    with_kb(commands, operations.verify, "--kb kb")
    with_kb(commands, operations.repair, "--kb kb")
    compact = with_kb(commands, operations.compact, "--kb kb")

    versions = with_kb(commands, operations.versions, "--kb kb --limit 5")
    versions.add_argument("--limit", type=positive(int), default=20, metavar="N", help="default: %(default)s")

    add = with_kb(commands, operations.changes, "--kb kb --since 41 --follow").add_argument
    add("--since", type=count, required=True, metavar="VERSION", help="0 lists every entity")
    add("--history", metavar="ID", help="as printed with that version, to notice a restore or a rebuild")
    add("--follow", action="store_true", help="go on printing changes as they come")

    rollback = with_kb(commands, operations.rollback, "42 --kb kb", "42 57 --source shop --kb kb --dry-run")
    add = rollback.add_argument
    add("first", type=positive(int), metavar="VERSION", help="as `versions` lists it")
    add("last", type=positive(int), nargs="?", metavar="LAST", help="undo every version up to this one too")
    add("--source", metavar="NAME", help="undo only this source's changes; edits are online's")
    add("--dry-run", action="store_true", help="print what would change, and change nothing")

    export = with_kb(
        commands, operations.export, "--kb kb > entities.jsonl", "--kb kb --labels > labels.jsonl"
    )
    export.set_defaults(prints_result=True)
    export.add_argument("--source", dest="sources", metavar="NAME", help="only these; may repeat", **REPEATED)
    add = export.add_mutually_exclusive_group().add_argument
    add("--labels", action="store_true", help="print the labels instead, as labelled documents")
    add("--edits", action="store_true", help="print each edited entity's edits instead")

    add = (reencode := with_kb(commands, jobs.reencode, "--kb kb --model model --out new-kb")).add_argument
    add(
        "--model",
        metavar="MODEL_OR_HUB_NAME",
        help="the new model; default: a trained one stays, else this release's on the same base",
    )
    add("--out", type=stored, required=True, metavar="NEW_KB", help="the copy to make or to catch up")
    add_workers(reencode)

    for parser in (info, compact, versions, rollback, reencode):
        add_json(parser)


def add_job(commands: Any, program: ArgumentParser) -> None:
    job = commands.add_parser("job", help="Submit, follow, stop and list jobs on a Ray cluster.")
    actions = job.add_subparsers(required=True, metavar="ACTION")
    submit = command(
        actions, submitting.submit, "--address http://head:8265 expand /data/corpus --kb /data/kb"
    )
    follow, stop = (command(actions, run, "raysubmit_1234") for run in (submitting.follow, submitting.stop))
    for parser in (submit, follow, stop, command(actions, submitting.list_jobs, "", name="list")):
        parser.add_argument("--address", metavar="URL", help="such as http://HEAD:8265; default: RAY_ADDRESS")
    submit.add_argument("--no-wait", action="store_true", help="do not follow it")
    submit.add_argument("command", nargs=REMAINDER, metavar="COMMAND ...", help="with the cluster's paths")
    submit.set_defaults(parse=program.parse_args)
    for parser in (follow, stop):
        parser.add_argument("id", metavar="JOB")

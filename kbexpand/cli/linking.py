"""The commands that link users' documents. Each docstring is its command's help."""

import logging
from argparse import Namespace
from itertools import chain

from pydantic_core import to_json as dump

from kbexpand.cli import formats, views
from kbexpand.cli.flags.shared import where
from kbexpand.cli.printing import write_data
from kbexpand.records.core import parse, to_json
from kbexpand.records.errors import InputError
from kbexpand.records.geojson import to_geojson
from kbexpand.records.options import LinkOptions

log = logging.getLogger(__name__)


def link(options: Namespace) -> None:
    """Find the mentions in documents, unless they are given, and link them."""
    from kbexpand.cli.feeding import Feed
    from kbexpand.cli.long_run import link_to_file
    from kbexpand.cli.rejects import rejects_path, without_rejects
    from kbexpand.sources.files import read_text

    flags = {name: getattr(options, name) for name in LinkOptions.model_fields} | {"where": where(options)}
    lines = read_text(options.ignore).splitlines() if options.ignore else []
    flags["ignore"] = [line.strip() for line in lines if line.strip()]
    wanted = parse(LinkOptions, flags, "the flags")
    ending = options.out.suffix.lower() if options.out else ""
    form = options.format or {".csv": "csv", ".geojson": "geojson"}.get(ending, "jsonl")
    if options.only_changed and (options.overwrite or not options.out):
        raise InputError("--only-changed updates a finished --out. Give that, and leave out --overwrite.")
    skip = options.on_error == "skip" or bool(options.rejects)
    feed = Feed(options, wanted, skip, numbered=form in ("csv", "table"))
    if options.out:
        link_to_file(options, feed, form)
        return
    rejects = rejects_path(options) if skip else None
    steps = feed.linked()
    first = next(steps)  # A fault so far leaves nothing on stdout.
    with without_rejects(chain([first], steps), rejects) as batches:
        if form in formats.WRITERS:
            write_data(formats.csv_header(wanted, feed.copied) * (form == "csv"))
            for documents in batches:
                write_data(formats.WRITERS[form](documents, wanted, feed.copied))
        elif form == "geojson":
            write_data(dump(to_geojson(chain.from_iterable(batches))) + b"\n")
        else:
            views.VIEWS[form](list(chain.from_iterable(batches)), wanted)


def suggest(options: Namespace) -> None:
    """Draft entities for the names that link to nothing, most frequent first, to review and `expand`."""
    from kbexpand.cli.feeding import Feed
    from kbexpand.linking.suggestions import Suggestions
    from kbexpand.store.store import Store

    feed = Feed(options, parse(LinkOptions, {"min_score": options.min_score}, "the flags"))
    suggestions = Suggestions()
    for document in (document for step in feed.linked() for document in step.documents):
        suggestions.add(document)
    drafts = suggestions.drafts(Store(options.kb).snapshot(), options.min_mentions, options.limit)
    if not drafts:
        log.info("No name that links to nothing is that frequent.")
    if options.format == "jsonl":
        write_data(b"".join(to_json(draft).encode() + b"\n" for draft in drafts))
    elif options.format == "csv":
        write_data(formats.drafts_as_csv(drafts))
    else:
        views.show_drafts(drafts)

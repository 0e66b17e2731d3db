"""The commands that run on Ray. Each imports what it needs, and its docstring is its help."""

import logging
import time
from argparse import Namespace
from dataclasses import replace

from kbexpand.cli.flags.shared import layout
from kbexpand.cli.printing import show, some_of
from kbexpand.sources.inputs.columns import Layout

log = logging.getLogger(__name__)


def _layout(options: Namespace) -> Layout:
    return replace(layout(options), languages=tuple(options.language))


def demo(options: Namespace) -> int:
    """Run every stage on a small sample, and link an entity registered a moment before."""
    from kbexpand.demo.tour import run

    return 0 if run() else 1


def ingest_records(options: Namespace) -> None:
    """Make a corpus from files of entities, and labelled documents."""
    from kbexpand.pipelines import ingest

    files = options.entities, options.documents
    show(ingest.ingest_records(*files, options.out, options.source, options.workers, _layout(options)))


def ingest_wikipedia(options: Namespace) -> None:
    """Make a corpus from MediaWiki exports in any language."""
    from kbexpand.pipelines import wikipedia

    show(wikipedia.ingest_wikipedia(options.dumps, options.out, options.source, options.workers))


def ingest_wikidata(options: Namespace) -> None:
    """Make a corpus from Wikidata's JSON dump. Its ids are QIDs."""
    from kbexpand.pipelines import wikidata
    from kbexpand.sources.wikidata.items import Selection

    classes = frozenset(map(str.upper, options.instance_of))
    selection = Selection(options.language or ["en"], classes, frozenset(options.sitelink))
    settings = options.wikipedia, options.source, options.workers
    show(wikidata.ingest_wikidata(options.dumps, options.out, selection, *settings))


def ingest_osm(options: Namespace) -> None:
    """Make a corpus of places from OpenStreetMap extracts."""
    from kbexpand.pipelines import osm

    show(osm.ingest_osm(options.files, options.out, options.boundaries, options.source, options.workers))


def ingest_geonames(options: Namespace) -> None:
    """Make a corpus of places from GeoNames dumps."""
    from kbexpand.pipelines import ingest

    show(ingest.ingest_geonames(options.files, options.out, options.source, options.workers))


def train(options: Namespace) -> None:
    """Train a model on a corpus's links. Repeat an interrupted command to resume it."""
    launched = time.time()
    from kbexpand.pipelines import train
    from kbexpand.training.recipe import load_recipe

    recipe = load_recipe(options.config)
    train.train(options.corpus, options.out, recipe, options.minutes, options.workers, options.gpus)
    show({"model": options.out, "seconds": round(time.time() - launched)})


def train_places(options: Namespace) -> None:
    """Train the heads that find place mentions and cluster them. Stored rows stay valid."""
    launched = time.time()
    from kbexpand.pipelines import train
    from kbexpand.sources.labelled import read_labelled
    from kbexpand.training.recipe import load_recipe

    documents = read_labelled(options.documents, options.split, options.texts)
    settings = load_recipe(options.config), options.minutes, options.workers, options.gpus
    count = train.train_places(documents, options.out, options.model, *settings)
    show({"model": options.out, "documents": count, "seconds": round(time.time() - launched)})


def expand(options: Namespace) -> None:
    """Put the entities of a file or corpus into a knowledge base. Only what changed is encoded."""
    from kbexpand.pipelines import expand, ingest

    flags = ("source", "sync", "force", "overwrite", "dry_run", "workers", "gpus")
    settings = {flag: getattr(options, flag) for flag in (*flags, "id_prefix", "take_over", "former")}
    with ingest.as_corpus(options.corpus, options.kb, _layout(options)) as corpus:
        tally = expand.expand(corpus, options.kb, options.model, **settings)
    if options.json:
        edited = {"removed_edited": tally.removed_edited} if tally.removed_edited else {}
        show({**tally.counts, "dry_run": options.dry_run, "examples": tally.examples, **edited}, as_json=True)
        return
    show(tally.counts)
    if options.dry_run:
        print("Nothing was written.")
        for outcome in ("added", "changed", "removed", "renamed"):
            if ids := tally.examples[outcome]:
                print(f"Would be {outcome}: {some_of(ids, tally.counts[outcome])}")
    if ids := tally.examples["kept_online"]:
        named = some_of(ids, tally.counts["kept_online"])
        print(f"Left alone, as registered, deleted or merged online (--overwrite takes them back): {named}")
    if ids := tally.removed_edited:
        print(f"No longer in the file, with edits or labels that wait for their return: {some_of(ids)}")


def reencode(options: Namespace) -> None:
    """Copy a live knowledge base to another model. Repeat it to bring the writes that were made since."""
    from kbexpand.pipelines.reencode import reencode

    version, copied = reencode(options.kb, options.out, options.model, options.workers, options.gpus)
    show({"copied": copied.written, "left_alone": len(copied.kept), "caught_up_with": version}, options.json)
    if copied.kept:
        named = some_of(sorted(copied.kept))
        log.warning("These were written in %s too, and stay as they are: %s", options.out, named)


def serve(options: Namespace) -> None:
    """Serve the web page and the HTTP API. Writes need KBEXPAND_TOKEN, or the token that is printed."""
    from kbexpand.service.launch import serve_forever
    from kbexpand.service.settings import Limits, Settings

    flags = {
        name: getattr(options, name) for name in (*Limits.model_fields, "open_reads", "tiles", "tiles_credit")
    }
    allowed = {"allowed_hosts": options.allow_host, "allowed_origins": options.allow_origin}
    serve_forever(Settings(kb=str(options.kb), **flags, **allowed), options.host, options.port)

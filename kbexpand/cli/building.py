"""The commands that make a corpus, a model or a knowledge base."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from kbexpand.cli.flags import (
    CatalogueFlags,
    Codes,
    Count,
    DryRun,
    FileFlags,
    Json,
    KbPath,
    LabelledSet,
    Minutes,
    Stored,
    Workers,
    layout_of,
)
from kbexpand.cli.printing import show, some_of
from kbexpand.records.importing import from_extra, lasting_imports

log = logging.getLogger(__name__)

Several = Annotated[tuple[Path, ...], Parameter(consume_multiple=1)]
Files = Annotated[tuple[Path, ...], Parameter(required=True)]


def expand(
    corpus: Stored,
    /,
    *,
    kb: KbPath,
    model: str | None = None,
    source: str | None = None,
    sync: bool = False,
    id_prefix: str = "",
    take_over: tuple[str, ...] = (),
    former_source: tuple[str, ...] = (),
    force: bool = False,
    overwrite: bool = False,
    language: Codes = (),
    dry_run: DryRun = False,
    json: Json = False,
    catalogue: CatalogueFlags = CatalogueFlags(),
    files: FileFlags = FileFlags(),
    workers: Workers = Workers(),
) -> None:
    """Put the entities of a file or corpus into a knowledge base. Only what changed is encoded.

    ```sh
    kbexpand expand catalogue.csv --kb kb
    kbexpand expand shop.xlsx --kb kb --column id=SKU --column name=Title --sync
    kbexpand expand corpus --kb kb --model model
    ```

    Args:
        corpus: A corpus, or a file of entities: CSV, TSV, a workbook, Parquet, JSON, OBO, SKOS or OWL.
        model: A trained model, or a base on the hub as NAME or NAME@REVISION. The default is the knowledge
            base's model, or the base for the entities' language.
        source: The name of the entities' source. The default is the name of the file or corpus.
        sync: Also remove the entities of this source that the file no longer has.
        id_prefix: A text to put before each id, such as `tools:`.
        take_over: Replace the entities of this other source that have the same ids. It may be repeated.
        former_source: With --sync, join this earlier name of the source to it. It may be repeated.
        force: Allow an update that removes over a tenth of the source, or blanks over half of it.
        overwrite: Also import the ids that were registered, deleted or merged away online.
        language: The languages of an ontology's labels to keep. The first gives the names.
    """
    with lasting_imports():
        from kbexpand.pipelines import expand, ingest

    with ingest.as_corpus(corpus, kb, layout_of(catalogue, files, languages=language)) as ingested:
        tally = expand.expand(
            ingested,
            kb,
            model,
            source=source,
            sync=sync,
            force=force,
            overwrite=overwrite,
            dry_run=dry_run,
            id_prefix=id_prefix,
            take_over=take_over,
            former=former_source,
            **vars(workers),
        )
    if json:
        edited = {"removed_edited": tally.removed_edited} if tally.removed_edited else {}
        show({**tally.counts, "dry_run": dry_run, "examples": tally.examples, **edited}, as_json=True)
        return
    show(tally.counts)
    named = {outcome: some_of(ids, tally.counts[outcome]) for outcome, ids in tally.examples.items() if ids}
    if dry_run:
        print("Nothing was written.")
        for outcome in ("added", "changed", "removed", "renamed"):
            if outcome in named:
                print(f"Would be {outcome}: {named[outcome]}")
    if "kept_online" in named:
        reason = "as registered, deleted or merged online (--overwrite takes them back)"
        print(f"Left alone, {reason}: {named['kept_online']}")
    if tally.removed_edited:
        waiting = some_of(tally.removed_edited)
        print(f"No longer in the file, with edits or labels that wait for their return: {waiting}")


def reencode(
    *, kb: KbPath, out: Stored, model: str | None = None, json: Json = False, workers: Workers = Workers()
) -> None:
    """Copy a live knowledge base to another model. Repeat it to bring the writes that were made since.

    Args:
        out: The copy to make, or to bring up to date.
        model: The new model. By default a trained model stays, and any other becomes this release's.
    """
    from kbexpand.pipelines.reencode import reencode

    version, copied = reencode(kb, out, model, **vars(workers))
    show({"copied": copied.written, "left_alone": len(copied.kept), "caught_up_with": version}, json)
    if copied.kept:
        log.warning(
            "These were written in %s too, and stay as they are: %s", out, some_of(sorted(copied.kept))
        )


@Parameter(name="*", group="The corpus")
@dataclass(frozen=True)
class NewCorpus:
    """The corpus that an `ingest` command writes. Each field is a parameter of its pipeline."""

    out: Stored
    """The folder to write."""
    name: Annotated[str | None, Parameter(name="--source")] = None
    """The name of its source. The default is that of the dump, or for records that of the folder."""
    workers: Count | None = None
    """The most workers to use. By default there is one for each CPU."""


def records(
    *,
    entities: Several,
    documents: Several = (),
    language: Codes = (),
    corpus: NewCorpus,
    catalogue: CatalogueFlags = CatalogueFlags(),
    files: FileFlags = FileFlags(),
) -> None:
    """Make a corpus from files of entities, and labelled documents.

    Args:
        entities: Files or folders of entities, as `expand` reads them.
        documents: JSON Lines whose mentions name their entities.
        language: The languages of an ontology's labels to keep. The first gives the names.
    """
    from kbexpand.pipelines.ingest import ingest_records

    layout = layout_of(catalogue, files, languages=language)
    show(ingest_records(entities, documents, layout=layout, **vars(corpus)))


def wikipedia(dumps: Files, /, *, corpus: NewCorpus) -> None:
    """Make a corpus from MediaWiki exports in any language.

    Args:
        dumps: XML exports, which may be packed as .gz, .bz2 or .zst.
    """
    from kbexpand.pipelines.wikipedia import ingest_wikipedia

    show(ingest_wikipedia(dumps, **vars(corpus)))


def wikidata(
    dumps: Files,
    /,
    *,
    language: Codes = ("en",),
    instance_of: Codes = (),
    sitelink: Codes = (),
    wikipedia: Stored | None = None,
    corpus: NewCorpus,
) -> None:
    """Make a corpus from Wikidata's JSON dump. Its ids are QIDs.

    ```sh
    kbexpand ingest wikidata latest-all.json.gz --out people --instance-of Q5 --sitelink any
    ```

    Args:
        dumps: JSON dumps, which may be packed as .gz, .bz2 or .zst.
        language: The languages of the labels to keep. The first gives the names.
        instance_of: Keep only the direct instances of these classes.
        sitelink: Keep only the items that have a page on one of these sites, such as enwiki, or on `any`.
        wikipedia: A corpus from `ingest wikipedia`, whose counts and sentences are joined to the items.
    """
    from kbexpand.pipelines.wikidata import ingest_wikidata
    from kbexpand.sources.wikidata.items import Selection

    selection = Selection(list(language), frozenset(map(str.upper, instance_of)), frozenset(sitelink))
    show(ingest_wikidata(dumps, selection=selection, wikipedia=wikipedia, **vars(corpus)))


def osm(files: Files, /, *, boundaries: Path | None = None, corpus: NewCorpus) -> None:
    """Make a corpus of places from OpenStreetMap extracts.

    Args:
        files: Files in .osm.pbf, .osm or Overpass's .json, which may be packed as .gz or .bz2.
        boundaries: GeoJSON polygons that give each place its prefecture and city.
    """
    with from_extra("osm"):
        from kbexpand.pipelines.osm import ingest_osm

    show(ingest_osm(files, boundaries=boundaries, **vars(corpus)))


def geonames(files: Files, /, *, corpus: NewCorpus) -> None:
    """Make a corpus of places from GeoNames dumps.

    Args:
        files: Dumps in .txt or .zip, with countryInfo.txt and the files of admin codes.
    """
    from kbexpand.pipelines.ingest import ingest_geonames

    show(ingest_geonames(files, **vars(corpus)))


@Parameter(name="*", group="Training")
@dataclass(frozen=True)
class Training:
    """What a run of training makes, and how."""

    out: Stored
    """The folder of the model to write."""
    config: str = "warm"
    """The recipe: warm, paper, or a YAML file."""
    minutes: Minutes | None = None
    """The time to train for, once the data is prepared."""


def train(corpus: Stored, /, *, run: Training, workers: Workers = Workers()) -> None:
    """Train a model on a corpus's links. Repeat an interrupted command to resume it.

    Args:
        corpus: A corpus that has labelled documents.
    """
    launched = time.time()
    from kbexpand.pipelines.train import train
    from kbexpand.training.recipe import load_recipe

    train(corpus, run.out, load_recipe(run.config), run.minutes, **vars(workers))
    show({"model": run.out, "seconds": round(time.time() - launched)})


def train_places(
    documents: Files,
    /,
    *,
    model: str | None = None,
    run: Training,
    labelled: LabelledSet = LabelledSet(),
    workers: Workers = Workers(),
) -> None:
    """Train the heads that find place mentions and cluster them. Stored rows stay valid.

    Args:
        documents: Labelled documents, as `evaluate` reads them.
        model: The model or base to add the heads to. The default is the multilingual base.
    """
    launched = time.time()
    from kbexpand.pipelines.train import train_places
    from kbexpand.sources.labelled import read_labelled
    from kbexpand.training.recipe import load_recipe

    read = read_labelled(documents, labelled.split or "train", labelled.texts)
    count = train_places(read, run.out, model, load_recipe(run.config), run.minutes, **vars(workers))
    show({"model": run.out, "documents": count, "seconds": round(time.time() - launched)})

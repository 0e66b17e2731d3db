"""Tasks about places: real news and travelogues, and the made-up documents of `stories`."""

import json
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kbexpand import Document, Mention
from kbexpand.records.batches import in_batches
from kbexpand.store.snapshot import Snapshot
from kbexpand.training.scorer.tasks import Task
from recipes.tasks import stories
from recipes.tasks.catalogues import incomplete


def travelogue_names(archive: Path) -> Iterator[Document]:
    """Yield ATD-MCL's training documents in the form of atd-names: the name of each named cluster."""
    with tarfile.open(archive) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}

    def ending_with(name: str) -> bytes:
        return next(content for path, content in files.items() if path.endswith(name))

    for key in ending_with("split-118/set-b_train2_ids.txt").decode().split():
        text = ""
        mentions = []
        for entity in json.loads(ending_with(f"main/json_per_doc/set-b/{key}.json"))[key][
            "entities"
        ].values():
            name = entity.get("normalized_name", "").split(";")[0]
            if entity.get("has_name") and name:
                urls = entity["best_ref_url"].split(";") if entity.get("best_ref_type") == "OSM" else []
                osm = [url.partition("openstreetmap.org/")[2] for url in urls]
                mentions.append(Mention(start=len(text), end=len(text) + len(name), osm=osm))
                text += f"{name}。"
        yield Document(id=key, text=text, mentions=mentions)


def local_stories(view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Yield documents about neighbouring places, and ones that an address or a preference decides."""
    for batch in filter(None, in_batches(stories.local_stories(view, 400, random))):
        yield incomplete(batch, one_in=20)
    for document, options in stories.among_namesakes(view, 400, random):
        yield Task(documents=[document], options=options)


def visits(view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Yield places that a user registered, and names of towns with nothing beside them."""
    places, documents = stories.with_own_places(view, 200, random)
    yield Task(documents=[*documents, *stories.lone_names(view, 500, random)], added=places)


def branches(view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Yield the shops of a chain, of which the one beside the named town is meant."""
    for entities, document in stories.branches(view, 200, random):
        yield Task(documents=[document], added=entities, alone=True)


def owned_spots(japan: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Yield spots with a town's name in front."""
    for entities, documents in stories.owned_spots(japan, 200, random):
        yield Task(documents=documents, added=entities, alone=True)

"""Opening, linking and registering at 10M entities against 1M, with a tiny encoder.

The entities and their vectors are generated, and written and merged by the store's own code.
"""

import random
import resource
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np

from kbexpand import Entity, KnowledgeBase
from kbexpand.kb.install import InstalledModel
from kbexpand.pipelines.joining import ENTITIES_PER_PART
from kbexpand.store.rows import Row, Vectors, hash64, name_record, to_codes
from kbexpand.store.store import KB, Change, Store
from kbexpand.store.upkeep import commit_factor, merge_shards
from rig.serving import Service
from speed.service import private_gb
from speed.workshop import Ratios, Workshop, seconds

_SIZES = (10_000_000, 1_000_000)
_ENCODED = 1000
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_NOUNS = ["river", "town", "band", "film", "ship", "school", "painter", "novel", "bridge", "island", "team"]
_TURNS = 60


def name_of(number: int) -> str:
    """Three entities bear each name."""
    digits = (number // 3 * 7919 // len(_SYLLABLES) ** power % len(_SYLLABLES) for power in range(6))
    letters = "".join(_SYLLABLES[digit] for digit in digits)
    return f"{letters[:6]} {letters[6:]}".title()


def entity(number: int) -> Entity:
    words = (_NOUNS[number // len(_NOUNS) ** power % len(_NOUNS)] for power in range(4))
    return Entity(id=f"e{number}", name=name_of(number), description=" ".join(words))


def generated_kb(workshop: Workshop, count: int) -> Path:
    """It is kept for the next run, and an interrupted one goes on where it stopped."""
    path = workshop.folder / f"generated-{count}"
    if not KB.holds(path):
        KnowledgeBase.create(path, workshop.tiny_base())
    store = Store(path)
    draw = np.random.default_rng(0)
    encoder = InstalledModel(store).encoder(store.last)
    real = encoder.encode_texts([f"{e.name} {e.description}" for e in map(entity, range(_ENCODED))])

    def like_real(count: int) -> np.ndarray:
        noise = draw.standard_normal((count, real.shape[1]), np.float32)
        return draw.choice(real, count) + noise * real.std(axis=0)

    in_commit = ENTITIES_PER_PART * commit_factor(count)  # As `expand` has it.
    for start in range(len(store.last), count, in_commit):
        entities = list(map(entity, range(start, min(count, start + in_commit))))
        names = np.empty((len(entities), 1), name_record(real.shape[1]))
        names["key"][:, 0] = [hash64(e.name) for e in entities]
        names["code"][:, 0] = to_codes(like_real(len(entities)))
        vectors = (Vectors(description=d, names=n) for d, n in zip(like_real(len(names)), names, strict=True))
        change = Change([Row(e.id, "generated", e, v) for e, v in zip(entities, vectors, strict=True)])
        store.write(lambda _, change=change: change)
    merge_shards(store)
    return path


def text_about(count: int, draw: random.Random) -> dict[str, str]:
    """Raw text with nine known names, and one that matches nothing and so asks the vector index."""
    names = [name_of(draw.randrange(count)) for _ in range(9)] + [f"Qu{draw.choice(_SYLLABLES)}x Wyx"]
    return {"text": " ".join(f"The {draw.choice(_NOUNS)} that we saw at {name} was new." for name in names)}


def _read_into_memory(paths: Sequence[Path]) -> None:
    """As the service does at its start. The indexes are then in the page cache."""
    for path in paths:
        Store(path, thorough=True).snapshot()


def _disk_reads() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def measure(workshop: Workshop, sizes: Sequence[int] = _SIZES) -> Ratios:
    draw = random.Random(1)
    times = {"open": [], "open and link once": [], "link": [], "register": []}
    with ExitStack() as stack:
        paths = [stack.enter_context(workshop.copy_of(generated_kb(workshop, count))) for count in sizes]
        _read_into_memory(paths)
        for _ in range(_TURNS // 4):
            pairs = zip(paths, ([text_about(count, draw)] for count in sizes), strict=True)
            times["open and link once"].append(
                [seconds(lambda p, d: KnowledgeBase(p).link(d), *a) for a in pairs]
            )
        for _ in range(20 * _TURNS):  # Each takes under a millisecond, and a few would not be steady.
            times["open"].append([seconds(KnowledgeBase, path) for path in paths])
        kbs = list(map(KnowledgeBase, paths))
        _read_into_memory(paths)  # Some systems take idle pages back within seconds.
        before = _disk_reads()
        for _ in range(_TURNS):
            pairs = zip(kbs, sizes, strict=True)
            times["link"].append([seconds(kb.link, [text_about(count, draw)]) for kb, count in pairs])
        yield "pages that the links had to read from the disk, and links", _disk_reads() - before, 2 * _TURNS
        for turn in range(_TURNS):
            new = {"id": f"new{turn}", "name": f"Newcomer {turn}", "description": "a new ship"}
            times["register"].append([seconds(kb.register, [new]) for kb in kbs])
        for name, turns in times.items():
            medians = (1000 * median(side) for side in zip(*turns, strict=True))
            yield f"median ms to {name} at {sizes[0]:,} entities, and at {sizes[1]:,}", *medians
        with Service(paths[0]) as service:
            for _ in range(20):
                documents = [text_about(sizes[0], draw) for _ in range(20)]
                service.client.post("/link", json={"documents": documents}).raise_for_status()
            yield f"private GB of a replica at {sizes[0]:,} entities, and the limit", private_gb(service), 1.5

"""Opening, linking and registering at 2M entities against 200,000: generated ones, with a tiny encoder."""

import random
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from kbexpand import Entity, KnowledgeBase
from rig.serving import Service
from speed.service import private_gb
from speed.workshop import Ratios, Workshop, seconds

_SIZES = (2_000_000, 200_000)
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_NOUNS = ["river", "town", "band", "film", "ship", "school", "painter", "novel", "bridge", "island", "team"]
_TURNS = 60


def name_of(number: int) -> str:
    """Three entities bear each name."""
    digits = (number // 3 * 7919 // len(_SYLLABLES) ** power % len(_SYLLABLES) for power in range(6))
    letters = "".join(_SYLLABLES[digit] for digit in digits)
    return f"{letters[:6]} {letters[6:]}".title()


def entities(count: int) -> Iterator[Entity]:
    draw = random.Random(0)
    for number in range(count):
        yield Entity(id=f"e{number}", name=name_of(number), description=" ".join(draw.sample(_NOUNS, 4)))


def text_about(count: int, draw: random.Random) -> dict[str, str]:
    """Raw text with nine known names, and one that matches nothing and so asks the vector index."""
    names = [name_of(draw.randrange(count)) for _ in range(9)] + [f"Qu{draw.choice(_SYLLABLES)}x Wyx"]
    return {"text": " ".join(f"The {draw.choice(_NOUNS)} that we saw at {name} was new." for name in names)}


def measure(workshop: Workshop) -> Ratios:
    draw, times = random.Random(1), {"open": [], "open and link once": [], "link": [], "register": []}
    with ExitStack() as stack:
        paths = []
        for count in _SIZES:
            corpus = workshop.corpus(f"generated-{count}", partial(entities, count))
            kb = workshop.kb(f"generated-{count}-kb", corpus, workshop.tiny_base())
            paths.append(stack.enter_context(workshop.copy_of(kb)))
        for _ in range(_TURNS // 4):
            times["open"].append([seconds(KnowledgeBase, path) for path in paths])
            pairs = zip(paths, ([text_about(count, draw)] for count in _SIZES), strict=True)
            times["open and link once"].append(
                [seconds(lambda p, d: KnowledgeBase(p).link(d), *a) for a in pairs]
            )
        kbs = list(map(KnowledgeBase, paths))
        for _ in range(_TURNS):
            pairs = zip(kbs, _SIZES, strict=True)
            times["link"].append([seconds(kb.link, [text_about(count, draw)]) for kb, count in pairs])
        for turn in range(_TURNS):
            entity = {"id": f"new{turn}", "name": f"Newcomer {turn}", "description": "a new ship"}
            times["register"].append([seconds(kb.register, [entity]) for kb in kbs])
        for name, turns in times.items():
            medians = (1000 * median(side) for side in zip(*turns, strict=True))
            yield f"median ms to {name} at 2M entities, and at 200,000", *medians
        with Service(paths[0]) as service:
            for _ in range(20):
                documents = [text_about(_SIZES[0], draw) for _ in range(20)]
                service.client.post("/link", json={"documents": documents}).raise_for_status()
            yield "private GB of a replica at 2M entities, and the limit", private_gb(service), 1.5

"""The two stages before fitting: matching each source's texts, and running the frozen encoders over them."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

import torch

from defaults.spans.mixture import Mixture
from kbexpand.files.folders import whole_file
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.spans.units import Units
from kbexpand.training.spans import lessons as shared

BASES = {"english": ENGLISH_BASE, "multilingual": MULTILINGUAL_BASE}
ENCODER_WIDTH = 384


@dataclass(frozen=True, eq=False)
class Lesson(shared.Lesson):
    base: str


def load(path: Path) -> list[Lesson]:
    return pickle.loads(path.read_bytes())


def match(data: Path, work: Path, draws: int, processes: int) -> None:
    """Write each draw of each source's lessons, with no readings yet, to `work/matched`."""
    (folder := work / "matched").mkdir(exist_ok=True)
    names = (
        f"{source}.{draw}.pickle"
        for draw in range(draws)
        for source in _mixture(data, work).sources()
        if not (draw and source.startswith("dev-"))
    )
    if missing := [folder / name for name in names if not (folder / name).exists()]:
        _mixture(data, work).prepare()
        _each(partial(_match, data, work), missing, processes)


def encode(work: Path, processes: int) -> None:
    """Write the same lessons, with their readings, to `work/encoded`."""
    (folder := work / "encoded").mkdir(exist_ok=True)
    paths = (folder / source.name for source in sorted((work / "matched").glob("*.pickle")))
    _each(partial(_encode, work), [path for path in paths if not path.exists()], processes)


def _each(make: Callable[[Path], list[Lesson]], paths: list[Path], processes: int) -> None:
    with get_context("fork").Pool(processes, torch.set_num_threads, [1]) as pool:
        for line in pool.imap_unordered(partial(_write, make), paths):
            print(line, flush=True)


def _write(make: Callable[[Path], list[Lesson]], path: Path) -> str:
    began, lessons = time.process_time(), make(path)
    whole_file(path, pickle.dumps(lessons))
    units, seconds = sum(len(lesson.input.units) for lesson in lessons), time.process_time() - began
    return f"{path}: {len(lessons):,} texts, {units:,} units, {seconds:.0f} s"


_mixture = cache(Mixture)


def _match(data: Path, work: Path, path: Path) -> list[Lesson]:
    multilingual, source = _mixture(data, work).sources()[path.name.split(".")[0]]
    draw, lessons, matcher = Random(path.name), [], lru_cache(8)(NameMatcher)
    for text, view in source(draw):
        if len(Units.of(text.text)):
            base = "multilingual" if draw.random() < multilingual else "english"
            lessons.append(Lesson(**vars(shared.Lesson.of(text, view, matcher(view))), base=base))
    return lessons


@cache
def _encoder(base: str) -> shared.LessonEncoder:
    model = untrained_model(BASES[base]).use_best_device()
    model.fast = True
    return shared.LessonEncoder(model)


def _encode(work: Path, path: Path) -> list[Lesson]:
    lessons = load(work / "matched" / path.name)
    if path.name.startswith("dev-"):
        lessons = [replace(lesson, base=base) for base in BASES for lesson in lessons]
    return [read for base in BASES for read in _encoder(base)([x for x in lessons if x.base == base])]

"""The accuracy of linking places and of the place heads, beside simple linkers and GiNZA.

    python benchmarks/places.py DATA GEONAMES_KB JAPAN_KB [--ginza PYTHON] [--dev] [--only TABLE...]

DATA has geo/ and japanese/, as their README describes them. Only coreference needs place heads in JAPAN_KB.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbexpand.evaluation.outcomes import outcomes
from kbexpand.evaluation.places.baselines import baseline_outcomes, exact_name, name_cosine
from kbexpand.evaluation.places.clustering import clustering_figures
from kbexpand.evaluation.places.locating import locating_figures
from kbexpand.evaluation.places.spans import found_spans, span_figures
from kbexpand.kb.install import InstalledModel
from kbexpand.sources.labelled import read_labelled
from kbexpand.store.store import Store
from standard_sets.sets import read

TABLES = ("linking", "cosine", "spans", "coreference")
Rows = Iterator[tuple[str, dict[str, Any]]]


def opened(kb: Path) -> tuple[Any, Any]:
    view = (store := Store(kb)).snapshot()
    return InstalledModel(store).model(view), view


class Tables:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.split, geo = options, "dev" if options.dev else "test", options.data / "geo"
        english = "geowebnews" if options.dev else "lgl"
        self.sets = {
            english: (options.geonames, read(geo / f"geonames/{english}.jsonl")),
            "atd-names": (options.japan, read(geo / f"japan/atd-names-{self.split}.jsonl")),
        }

    def japanese(self, name: str) -> list[Any]:
        return [d for _, d in read_labelled([self.options.data / f"japanese/{name}.tar.xz"], self.split)]

    def linking(self) -> Rows:
        for name, (kb, documents) in self.sets.items():
            model, view = opened(kb)
            exact = exact_name(view)

            def or_without_station(names: list[str], exact: Any = exact) -> list[Any]:
                return [exact([name])[0] or exact([name.removesuffix("駅")])[0] for name in names]

            linkers = {
                "exact name": baseline_outcomes(exact, view, documents),
                "or without a final 駅": baseline_outcomes(or_without_station, view, documents),
                "kbexpand": outcomes(model, view, documents),
            }
            for linker, found in linkers.items():
                yield f"{name}, {linker}", locating_figures(list(found))

    def cosine(self) -> Rows:
        kb, documents = self.sets["atd-names"]
        model, view = opened(kb)
        yield (
            "atd-names",
            locating_figures(list(baseline_outcomes(name_cosine(model, view), view, documents))),
        )

    def spans(self) -> Rows:
        model, view = opened(self.options.japan)
        for name in ("stockmark-ner", "gsd-ne" if self.options.dev else "jhisttravel"):
            documents = self.japanese(name)
            yield f"{name}, kbexpand", span_figures(documents, found_spans(model, view, documents))
            if self.options.ginza:
                command = [self.options.ginza, Path(__file__).with_name("ginza_spans.py")]
                out = subprocess.check_output(command, input=json.dumps([d.text for d in documents]).encode())
                found = [{(start, end): kind for start, end, kind in own} for own in json.loads(out)]
                yield f"{name}, ja_ginza", span_figures(documents, found)

    def coreference(self) -> Rows:
        yield "wac", clustering_figures(opened(self.options.japan)[0], self.japanese("wac-knp"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "geonames", "japan"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--ginza", metavar="PYTHON", help="of an environment that has ja_ginza")
    parser.add_argument("--dev", action="store_true", help="read the dev sets in place of the test sets")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    tables = Tables(options := parser.parse_args())
    for table in options.only:
        for row, figures in getattr(tables, table)():
            print(json.dumps({"table": table, "row": row, **figures}, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()

"""The commands and the service on the demo's 31 entities, where nothing hides their own cost."""

import json
import os
import subprocess
from importlib.resources import files
from statistics import median

import psutil

from kbexpand import KnowledgeBase
from rig.processes import PROGRAM
from rig.serving import Service
from speed.service import link_rates
from speed.workshop import Ratios, Workshop

_COMMANDS, _TURNS = ("info", "verify", "versions", "export"), 3


def processor_seconds(*arguments: object) -> float:
    before = os.times()
    subprocess.run([*PROGRAM, *map(str, arguments)], check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def measure(workshop: Workshop) -> Ratios:
    documents = workshop.documents("kore50", "oke2015", candidates=False)
    sentences = [document.model_dump(exclude_unset=True) for document in documents]
    with workshop.scratch() as folder:
        entities = (files("kbexpand.demo") / "entities.jsonl").read_text().splitlines()
        KnowledgeBase.create(kb := folder / "kb").register(map(json.loads, entities))
        lines = [["--help"], *([command, "--kb", kb] for command in _COMMANDS)]
        turns = [[processor_seconds(*line) for line in lines] for _ in range(_TURNS)]
        helping, *others = map(median, zip(*turns, strict=True))
        for command, taken in zip(_COMMANDS, others, strict=True):
            yield f"processor seconds of {command}, and of --help", taken, helping
        linking = processor_seconds("link", "--text", "The Sun is a star.", "--kb", kb)
        with Service(kb) as service:
            root = psutil.Process(service.process.pid)
            starting = sum(sum(own.cpu_times()[:4]) for own in (root, *root.children(recursive=True)))
            yield "processor seconds for serve to start, and to link one text", starting, linking
            yield (
                "sentences a second from 16 clients, and in one process",
                *link_rates(service, kb, sentences),
            )

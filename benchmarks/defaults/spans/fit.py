"""Fitting one span model for both bases and for none. The bases share all the weights but their readers."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from defaults.spans.lessons import BASES, ENCODER_WIDTH, Lesson, load
from kbexpand.model.device import best_device
from kbexpand.model.precision import half_precision
from kbexpand.model.spans.inputs import Reading, SpanInput
from kbexpand.model.spans.network import Reader, SpanModel
from kbexpand.training.spans.lessons import LEAST_FOUND, Targets, batch_loss, span_f1s

_DEVICE = best_device()
_UNITS = 1536
"""In a batch."""
_RATE, _DECAY, _DROPOUT, _WARM_UP = 2e-3, 0.1, 0.1, 0.03
_WITHOUT_ENCODER = 0.12
"""The share of batches that are read with no encoder."""
_THRESHOLDS = np.arange(LEAST_FOUND, 0.79, 0.05).round(2).tolist()


class Both(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.readers = nn.ModuleDict({base: Reader(ENCODER_WIDTH) for base in BASES})
        self.shared = SpanModel(None)

    def reading_with(self, base: str | None) -> SpanModel:
        vars(self.shared)["reader"] = self.readers[base] if base else None  # Not as a module of its own.
        return self.shared


def fit(work: Path, epochs: int, checkpoint: Path) -> Both:
    """Continues from the last whole epoch."""
    sources = {path.stem: load(path) for path in sorted((work / "encoded").glob("*.pickle"))}
    dev = {name: sources.pop(name) for name in list(sources) if name.startswith("dev-")}
    lessons = [lesson for own in sources.values() for lesson in own]
    torch.manual_seed(0)
    model, done = Both().to(_DEVICE), 0
    for module in model.modules():
        if isinstance(module, nn.Linear):
            _with_few_shapes(module)
    model.shared.dropout.p = _DROPOUT
    nn.init.constant_(model.shared.edges.bias, -5.0)  # Else every span would be scored at first.
    optimiser = torch.optim.AdamW(model.parameters(), _RATE, (0.9, 0.98), weight_decay=_DECAY, fused=True)
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        model.load_state_dict(states[0])
        optimiser.load_state_dict(states[1])
    for epoch in range(done, epochs):
        torch.manual_seed(epoch)
        batches, total, began = _batches(lessons, Random(epoch)), 0.0, time.process_time()
        for step, (base, batch) in enumerate(batches):
            progress = (epoch + step / len(batches)) / epochs
            optimiser.param_groups[0]["lr"] = _RATE * min(0.01 + progress / _WARM_UP, 1 - progress)
            with half_precision(_DEVICE, True):
                loss = batch_loss(model.train().reading_with(base), batch)
            optimiser.zero_grad()
            (loss / _UNITS).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5, foreach=True)
            optimiser.step()
            total += loss.item() / _UNITS / len(batches)
        torch.save([epoch + 1, model.state_dict(), optimiser.state_dict()], checkpoint.with_suffix(".draft"))
        checkpoint.with_suffix(".draft").rename(checkpoint)
        figures = {
            name: [round(max(_f1s(model, own, base)), 1) for base in (*BASES, None)]
            for name, own in dev.items()
        }
        seconds = round(time.process_time() - began)
        print(
            json.dumps({"epoch": epoch + 1, "loss": round(total, 4), "seconds": seconds} | figures),
            flush=True,
        )
    return model


def _batches(lessons: Sequence[Lesson], draw: Random) -> list[tuple[str | None, list[Lesson]]]:
    """Each has exactly `_UNITS`, and is read with one base or with none."""
    batches = []
    for base in BASES:
        own, batch, room = [lesson for lesson in lessons if lesson.base == base], [], _UNITS
        for lesson in draw.sample(own, len(own)):
            batch.append(lesson if len(lesson.input.units) <= room else _beginning(lesson, room))
            if not (room := room - len(batch[-1].input.units)):
                batches.append((None if draw.random() < _WITHOUT_ENCODER else base, batch))
                batch, room = [], _UNITS
    draw.shuffle(batches)
    return batches


def _beginning(lesson: Lesson, units: int) -> Lesson:
    """Nothing is learnt from its last units, which may be half of a name."""
    own, part, unsure = lesson.input, slice(0, units), lesson.targets.unsure[:units].copy()
    (matches, numbers), mentions, unsure[-8:] = own.matches.within(part), lesson.targets.mentions, True
    reading = Reading(own.reading.states[part], own.reading.token_fits[part], own.reading.likeness[numbers])
    targets = Targets(mentions[mentions[:, 1] <= units], unsure)
    return replace(lesson, input=SpanInput(own.units[part], matches, reading), targets=targets)


def _with_few_shapes(layer: nn.Linear) -> None:
    """Round its rows up. On a CPU, each new shape of a product in bfloat16 costs more than the product."""

    def forward(rows: torch.Tensor) -> torch.Tensor:
        if not (missing := -len(rows) % 128):
            return F.linear(rows, layer.weight, layer.bias)
        return F.linear(F.pad(rows, (0, 0, 0, missing)), layer.weight, layer.bias)[: len(rows)]

    layer.forward = forward


def _f1s(model: Both, lessons: Sequence[Lesson], base: str | None) -> list[float]:
    """Span F1 on the lessons of this base, at each of the thresholds."""
    with half_precision(_DEVICE, True):
        own = [lesson for lesson in lessons if lesson.base == (base or "english")]
        return span_f1s(model.eval().reading_with(base), own, _THRESHOLDS)

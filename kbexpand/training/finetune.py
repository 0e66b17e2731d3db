"""Fine-tuning on labelled documents. The matrix and both encoders are frozen, so stored rows stay valid."""

import copy
import logging
import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.evaluation.metrics import accuracy
from kbexpand.evaluation.outcomes import outcomes
from kbexpand.linking.decode import MENTION_COLUMNS, Slot, Window, slot_inputs, weigh
from kbexpand.linking.features.cosines import stretched
from kbexpand.linking.features.table import pad
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.model.batch import Batch
from kbexpand.model.matrix import row_logits
from kbexpand.model.model import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.errors import InputError
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View
from kbexpand.training.schedule import rate_factor

log = logging.getLogger(__name__)

_MASK_RATE = 0.9
_RATE, _SCORER_RATE = 2e-5, 0.02
_PAPER_DROPOUT = 0.1
_WINDOWS = 8
"""In one step."""
_HELD_OUT, _MOST_HELD_OUT = 0.2, 200
_PATIENCE = 2
"""Epochs with no gain on the held-out documents that end the run."""

Lesson = tuple[Window, dict[Slot, int]]
"""A window, and the right candidate of those of its slots that can teach something, or -1 for "none"."""


def finetune(
    model: Model, view: View, documents: Sequence[Document], epochs: int, minutes: float | None
) -> dict[str, Any]:
    """Train the ED model and the scorer's weights in place, and keep the best epoch.

    A model of the `paper` recipe is tuned as BERT is: with dropout, and a rate that rises and then falls.
    """
    seconds, as_in_paper = 60 * (minutes or math.inf), not model.config.method.scorer
    deadline, draw = (began := time.monotonic()) + seconds, random.Random(0)
    labelled = [d for d in documents if any(map(is_labelled, d.mentions or ()))]
    draw.shuffle(labelled)
    count = min(_MOST_HELD_OUT, math.ceil(_HELD_OUT * len(labelled)))
    held_out, taught = labelled[:count], labelled[count:]
    if not taught or (best_loss := _held_out_loss(model, view, held_out)) is None:
        raise InputError(
            "too few mentions have an `entity` that is among their candidates, so there is nothing to learn "
            "from. Give more labelled documents, and check that their ids are the knowledge base's."
        )
    before = accuracy(list(outcomes(model, view, held_out)))
    optimiser, best_epoch, best = _optimiser(model), 0, _state(model)
    for epoch in range(1, epochs + 1):
        draw.shuffle(taught)
        for done, lessons in _steps(model, view, taught, draw):
            if as_in_paper:
                progress = max((epoch - 1 + done) / epochs, (time.monotonic() - began) / seconds)
                optimiser.param_groups[0]["lr"] = _RATE * rate_factor(min(1, progress), 0)
            optimiser.zero_grad()
            with _dropping_out(model.ed, _PAPER_DROPOUT if as_in_paper else 0, draw):
                _loss(model, lessons, draw).backward()
            torch.nn.utils.clip_grad_norm_(model.ed.parameters(), 1.0)
            optimiser.step()
            if time.monotonic() > deadline:
                break
        loss = _held_out_loss(model, view, held_out) or 0.0
        log.info("epoch %d: held-out loss %.4f, against %.4f at best", epoch, loss, best_loss)
        if loss < best_loss:
            best_loss, best_epoch, best = loss, epoch, _state(model)
        if epoch - best_epoch >= _PATIENCE or time.monotonic() > deadline:
            break
    for part, state in zip((model.ed, model.scorer), best, strict=True):
        part.load_state_dict(state)
    if best_epoch:
        model.mark_trained()
    after = accuracy(list(outcomes(model, view, held_out)))
    return {
        "documents": len(taught),
        "epochs": best_epoch,
        "held_out_mentions": before["mentions"],
        "accuracy_before": before["accuracy"],
        "accuracy_after": after["accuracy"],
    }


@contextmanager
def _dropping_out(part: nn.Module, rate: float, draw: random.Random) -> Iterator[None]:
    """Only within the block, since the same model finds the candidates between steps."""
    for module in part.modules():
        if isinstance(module, nn.Dropout):
            module.p = rate
    part.train(rate > 0)
    if rate:
        torch.manual_seed(draw.getrandbits(32))
    try:
        yield
    finally:
        part.eval()


def _state(model: Model) -> list[dict[str, Tensor]]:
    return copy.deepcopy([model.ed.state_dict(), model.scorer.state_dict()])


def _optimiser(model: Model) -> torch.optim.Optimizer:
    model.requires_grad_(False)
    trained = [parameter for name, parameter in model.ed.named_parameters() if ".words." not in name]
    weights = [model.scorer.weights, model.scorer.none]
    for parameter in trained + weights:
        parameter.data = parameter.data.clone()  # It may share its memory with an encoder's.
        parameter.requires_grad_(True)
    groups: list[dict[str, Any]] = [{"params": trained}, {"params": weights, "lr": _SCORER_RATE}]
    return torch.optim.Adam(groups, lr=_RATE)


def _lessons(model: Model, view: View, documents: list[Document]) -> list[Lesson]:
    """An answer that the KB has but the candidates lack is skipped: it would teach a wrong "none"."""
    right, lessons = Answers(view, documents), []
    prepared = prepare_documents(model, view, documents, LinkOptions())
    for window in (window for document in prepared for window in document.windows):
        answers = {}
        for slot in (slot for slot in window[1] if len(slot.candidates) and is_labelled(slot.mention)):
            addresses, known = slot.candidates.addresses, right.of(slot.mention)
            if found := [address for address in known if address in addresses]:
                answers[slot] = addresses.index(found[0])
            elif not known and model.config.method.scorer:
                answers[slot] = -1
        lessons += [(window, answers)] if answers else []
    return lessons


def _steps(
    model: Model, view: View, documents: list[Document], draw: random.Random
) -> Iterator[tuple[float, list[Lesson]]]:
    """Each step's lessons, and the fraction of the documents that is done halfway through it."""
    done = 0
    for batch in in_batches(documents):
        draw.shuffle(lessons := _lessons(model, view, batch))
        for start in range(0, len(lessons), _WINDOWS):
            own = lessons[start : start + _WINDOWS]
            yield (done + len(batch) * (start + len(own) / 2) / len(lessons)) / len(documents), own
        done += len(batch)


def _loss(model: Model, lessons: list[Lesson], draw: random.Random) -> Tensor:
    answers = {slot: answer for _, own in lessons for slot, answer in own.items()}
    slots = [slot for (_, own), _ in lessons for slot in own]
    shown = {
        slot: answers[slot] for slot in list(answers)[1:] if answers[slot] >= 0 and draw.random() > _MASK_RATE
    }
    batch = Batch.of([passage for (passage, _), _ in lessons]).to(model.device)
    mentions = model.ed(batch, *slot_inputs(model, slots, list(map(shown.get, slots)))).mentions.cpu()

    places = [index for index, slot in enumerate(slots) if slot in answers and slot not in shown]
    asked, mentions = [slots[index] for index in places], mentions[places]
    vectors, present = map(torch.from_numpy, pad([slot.candidates.vectors() for slot in asked]))
    if model.config.method.scorer:
        features = torch.from_numpy(pad([slot.features for slot in asked])[0])
        cosines = torch.einsum("sckw,sw->sck", F.normalize(vectors, dim=-1), F.normalize(mentions, dim=-1))
        features[..., MENTION_COLUMNS] = stretched(cosines, "mention", model)
        logits = model.scorer(features, present)
    else:
        logits = row_logits(mentions, vectors[:, :, 0]).masked_fill(~present, -torch.inf)
    return F.cross_entropy(logits, torch.tensor([answers[slot] for slot in asked]) % logits.shape[1])


def _held_out_loss(model: Model, view: View, documents: list[Document]) -> float | None:
    losses, any_answer = [], False
    for _, answers in (lesson for batch in in_batches(documents) for lesson in _lessons(model, view, batch)):
        losses += [
            -math.log(max(1e-9, d.probabilities[answers[d.slot]])) for d in weigh(model, list(answers))
        ]
        any_answer |= max(answers.values()) >= 0
    return float(np.mean(losses)) if any_answer else None

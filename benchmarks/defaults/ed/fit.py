"""Training one base's adapter on the encoded material. It keeps a checkpoint at each point of its curve."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import faiss
import numpy as np
import torch

from defaults.ed.encoding import Text
from defaults.keeping import kept
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.batch import Passage
from kbexpand.training.adapter_loss import LabelledWindow, adapter_loss

log = logging.getLogger(__name__)

_LINKS = 512
"""In one step."""
_POINT = 1 / 8
"""The share of the steps between two points of the curve."""
_RATE, _DECAY, _DROPOUT, _WARM_UP = 2e-3, 0.1, 0.2, 20
_CUT, _SHOWING = 0.2, 0.5
"""The shares of passages that are cut to a sentence or two, and that show some of their entities."""
_RIVALS, _ALIKE, _NEAREST = 8, 3, 8
"""A link is told from so many of its namesakes, and from a few of the entities that are nearest to it."""
_LONGEST = 256


def fit(
    vocabulary: torch.Tensor,
    material: tuple[np.ndarray, np.ndarray, list[Text]],
    epochs: float,
    folder: Path,
    accuracy: Callable[[EDAdapter], dict[str, float]],
) -> tuple[EDAdapter, list[dict[str, float]]]:
    """The adapter, and its accuracy on the dev sets against the tokens that it has read."""
    (estimates, shares), texts = map(torch.from_numpy, material[:2]), material[2]
    near = kept(folder / "nearest.pickle", lambda: _nearest(estimates[:, 0].float().numpy(), texts))
    steps = round(epochs * sum(np.count_nonzero(text.answers >= 0) for text in texts) / _LINKS)
    torch.manual_seed(0)
    adapter = EDAdapter(estimates.shape[2])
    for part in (adapter, adapter.description, adapter.hyperlink):
        part.dropout.p = _DROPOUT
    optimiser = _optimiser(adapter)
    parts, curve = (adapter, optimiser), [{"step": 0, "tokens": 0}]
    if (checkpoint := folder / f"checkpoint-{steps}.pt").exists():
        curve, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    else:
        curve[0] |= accuracy(adapter.eval())
    done, tokens = curve[-1]["step"], curve[-1]["tokens"]
    batches = _batches(texts, near, np.random.default_rng(done))
    for step, lessons in zip(range(done + 1, steps + 1), batches, strict=False):
        adapter.train().zero_grad()
        (adapter_loss(adapter, vocabulary, estimates, shares.float(), lessons) / _LINKS).backward()
        torch.nn.utils.clip_grad_norm_(adapter.parameters(), 1.0)
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * _rate(step, steps)
        optimiser.step()
        tokens += sum(len(lesson.passage.words) for lesson in lessons)
        if step % round(steps * _POINT) == 0 or step == steps:
            curve.append({"step": step, "tokens": tokens} | accuracy(adapter.eval()))
            torch.save([curve, *(part.state_dict() for part in parts)], checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").rename(checkpoint)
            log.info("%s", curve[-1])
    return adapter.eval(), curve


def _rate(step: int, steps: int) -> float:
    """It falls to half of its peak over three quarters of the steps, and then to nothing."""
    done = (step - 1) / steps
    return min(step / _WARM_UP, 1 - 2 * done / 3, 2 * (1 - done))


def _optimiser(adapter: EDAdapter) -> torch.optim.Optimizer:
    """Gates, biases and nearness learn faster than matrices do."""
    small = [p for name, p in adapter.named_parameters() if p.dim() == 1 or name.endswith("nearness")]
    matrices = [p for p in adapter.parameters() if not any(p is other for other in small)]
    groups = [
        {"params": matrices, "peak": _RATE, "weight_decay": _DECAY},
        {"params": small, "peak": 5 * _RATE, "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _nearest(descriptions: np.ndarray, texts: Sequence[Text]) -> list[np.ndarray]:
    """For each text, [mentions, _NEAREST]: the entities that the bare base would take each mention for."""
    index = faiss.index_factory(descriptions.shape[1], "IVF256,Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(descriptions)
    index.add(descriptions)
    index.nprobe, found = 2, []
    for text in texts:
        states, linked = text.codes * text.scales, text.answers >= 0
        found.append(own := np.zeros((len(linked), _NEAREST), int))
        if linked.any():
            sums = np.array([states[first:last].sum(axis=0) for first, last in text.spans[linked]])
            own[linked] = index.search(sums, _NEAREST)[1].clip(min=0)
    return found


def _batches(
    texts: Sequence[Text], near: Sequence[np.ndarray], random: np.random.Generator
) -> Iterator[list[LabelledWindow]]:
    lessons, links = [], 0
    for number in (number for _ in count() for number in random.permutation(len(texts))):
        if len((lesson := _lesson(texts[number], near[number], random)).answers):
            lessons.append(lesson)
            if (links := links + len(lesson.answers)) >= _LINKS:
                yield lessons
                lessons, links = [], 0


def _lesson(text: Text, near: np.ndarray, random: np.random.Generator) -> LabelledWindow:
    first, last = 0, min(len(text.words), _LONGEST)
    if random.random() < _CUT:
        cuts = text.cuts[random.integers(len(text.cuts) - 1) :][: random.integers(2, 4)]
        first, last = cuts[0], cuts[-1]
    own = np.flatnonzero((text.spans[:, 0] >= first) & (text.spans[:, 1] <= last) & (text.answers >= 0))
    rivals = [
        [*random.permutation(text.rivals[n])[:_RIVALS], *near[n, random.integers(_NEAREST, size=_ALIKE)]]
        for n in own
    ]
    shown = random.random(len(own)) < (len(own) > 1) * (random.random() < _SHOWING) * random.random() / 2
    words = slice(first, last)
    passage = Passage(text.words[words], text.spans[own] - first, text.codes[words] * text.scales[words])
    return LabelledWindow(passage, text.answers[own], rivals, shown)

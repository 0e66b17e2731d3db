"""Fine-tuning each kind of ED model to choose among a knowledge base's candidates. No stored row changes."""

import copy
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.linking.retrieve.candidates import estimates
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.base import Model
from kbexpand.model.batch import Batch, Passage
from kbexpand.model.config import Kind
from kbexpand.model.inference import Inference
from kbexpand.model.matrix import row_logits
from kbexpand.model.passages import with_special_tokens
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import RowAddress, View
from kbexpand.training.adapter_loss import LabelledWindow, adapter_loss
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, Stage

_MASK_RATE = 0.9


class CandidateWindows:
    """Labelled documents as windows. Their entities are numbered, so that each is held once."""

    def __init__(self, model: Model, view: View, taught: Sequence[Document], dev: Sequence[Document]) -> None:
        self._linker = Inference(model).for_linking
        self._view = view
        self._numbers: dict[RowAddress, int] = {}
        self.taught = self._windows(taught)
        self.dev = self._windows(dev)

    def entities(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities' two estimates, and the second one's share, in the order of their numbers."""
        stored = self._view.stored(self._numbers)
        return estimates([stored[address] for address in self._numbers], self._linker.config.method)

    def _windows(self, documents: Sequence[Document]) -> list[LabelledWindow]:
        """Only a mention whose answer is among its candidates has a slot."""
        windows = []
        for batch in in_batches(documents):
            answers = Answers(self._view, batch)
            prepared = prepare_documents(self._linker, self._view, batch, LinkOptions())
            for passage, slots in (window for document in prepared for window in document.windows):
                spans = []
                right = []
                rivals = []
                for span, slot in zip(passage.slots, slots, strict=True):
                    found = [a for a in answers.of(slot.mention) if a in slot.candidates.addresses]
                    if found and is_labelled(slot.mention):
                        spans.append(span)
                        right.append(self._number(found[0]))
                        rivals.append(list(map(self._number, slot.candidates.addresses)))
                if spans:
                    states = np.array(passage.states, np.float16)
                    passage = Passage(passage.words, spans, states)
                    windows.append(
                        LabelledWindow(passage, np.array(right), rivals, np.zeros(len(spans), bool))
                    )
        return windows

    def _number(self, address: RowAddress) -> int:
        return self._numbers.setdefault(address, len(self._numbers))


class Finetuning(Objective[LabelledWindow]):
    """What fine-tuning shares between the kinds of model."""

    default_stage: ClassVar[Stage]

    def __init__(self, model: Model, windows: CandidateWindows, recipe: Recipe, epochs: int) -> None:
        stage = self.default_stage.model_copy(update={"epochs": epochs, "dev_checks": epochs})
        super().__init__(self._part_of(model), stage, recipe, np.ones(len(windows.taught)))
        self._model = [model]  # In a list, so that it is not a submodule.
        self._windows = windows
        self._estimates, self._shares = windows.entities()

    def _part_of(self, model: Model) -> nn.Module:
        raise NotImplementedError

    def example(self, index: int, random: np.random.Generator) -> LabelledWindow:
        """A few slots show their entity, as some do in the later rounds of decoding."""
        window = self._windows.taught[index]
        draws = random.random(len(window.answers))
        return window._replace(shown=draws > max(_MASK_RATE, draws.min()))

    def labels(self, example: LabelledWindow) -> int:
        """Return the number of masked slots."""
        return int(np.count_nonzero(~example.shown))

    def dev_loss(self) -> float | None:
        """Return the loss on the withheld documents."""
        return self.mean_loss(self._windows.dev)


class AdapterFinetuning(Finetuning):
    """It goes on training the adapter, or starts one on a base that has none."""

    part: EDAdapter
    default_stage = Stage(epochs=1, share=1, batch=8, learning_rate=3e-4, dropout=0.1, patience=2)

    def _part_of(self, model: Model) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return model.adapter or EDAdapter(model.config.shape.width)

    def forward(self, examples: Sequence[LabelledWindow]) -> Tensor:
        """Return the summed loss of choosing each masked slot's entity."""
        vocabulary = self._model[0].description.transformer.words.weight
        entities = torch.from_numpy(self._estimates), torch.from_numpy(self._shares)
        return adapter_loss(self.part, vocabulary, *entities, examples)

    def publish(self) -> None:
        """Make these weights the model's trained adapter."""
        state = {name: weight.cpu() for name, weight in self.part.state_dict().items()}
        self._model[0].trained_adapter = EDAdapter.restored(state)


class PaperFinetuning(Finetuning):
    """It tunes the whole transformer as BERT is tuned, by a softmax over each mention's candidates."""

    default_stage = Stage(
        epochs=1, share=1, batch=8, learning_rate=2e-5, dropout=0.1, frozen="words", patience=2
    )

    def _part_of(self, model: Model) -> nn.Module:
        return model.get_submodule("ed")

    def forward(self, examples: Sequence[LabelledWindow]) -> Tensor:
        """Return the summed loss of choosing each masked slot's entity among its candidates."""
        model = self._model[0]
        device = next(self.part.parameters()).device
        answers = np.concatenate([window.answers for window in examples])
        masked = ~np.concatenate([window.shown for window in examples])
        rivals = [listed for window in examples for listed in window.rivals]
        entities = np.unique(np.concatenate(rivals))
        is_rival = np.array([np.isin(entities, listed) for listed in rivals])

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        rows = tensor(model.entity_rows(self._estimates[entities], self._shares[entities]))
        right = tensor(entities.searchsorted(answers))
        batch = Batch.of([with_special_tokens(window.passage, model.tokenizer) for window in examples])
        mentions = self.part(batch.to(device), rows[right], tensor(masked)).mentions
        logits = row_logits(mentions.float(), rows).masked_fill(tensor(~is_rival), -torch.inf)
        return (F.cross_entropy(logits, right, reduction="none") * tensor(masked)).sum()

    def publish(self) -> None:
        """The model gets a new transformer, since it shares its present one with the model before it."""
        self._model[0].add_module("ed", copy.deepcopy(self.part).eval())


FINETUNING: dict[Kind, type[Finetuning]] = {"adapter": AdapterFinetuning, "paper": PaperFinetuning}

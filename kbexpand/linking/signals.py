"""Everything that the scorer knows about a candidate: its name, its document and its slot."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kbexpand.linking.candidates import Choice
from kbexpand.linking.name_signals import Vocabulary, name_signals
from kbexpand.model.scorer import SIGNALS
from kbexpand.names import normalise

COLUMN = {name: column for column, name in enumerate(SIGNALS)}
_SLOT_COLUMNS = [COLUMN[name] for name in ("mention", "mention_description", "mention_hyperlink")]
# A first guess at each mention, for the signals that compare mentions. Trained scorers depend on it.
_GUESS = {
    "prior": 4.0,
    "surface_links": 0.3,
    "same_key": 2.0,
    "known_name": 2.0,
    "spelling": 2.0,
    "topic": 6.0,
}


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


def _directions(choice: Choice) -> np.ndarray:
    return _unit(np.stack([card.vectors for card in choice.cards]))


def document_signals(text: str, choices: Sequence[Choice], topic: np.ndarray) -> dict[Choice, np.ndarray]:
    """For each choice that has candidates, [candidates, signals] with all but the slot's signals set.

    `topic` is the mean embedding of the document's windows.
    """
    vocabulary, topic = Vocabulary(text), _unit(topic)
    signals, guesses = {}, {}
    for choice in dict.fromkeys(choice for choice in choices if choice.cards):
        table = np.zeros((len(choice.cards), len(SIGNALS)), np.float32)
        for row, named in zip(table, name_signals(choice, vocabulary), strict=True):
            row[[COLUMN[name] for name in named]] = list(named.values())
        table[:, [COLUMN["topic"], COLUMN["topic_hyperlink"]]] = _directions(choice)[:, 1:] @ topic
        odds = np.exp(sum(weight * table[:, COLUMN[name]] for name, weight in _GUESS.items()))
        signals[choice], guesses[choice] = table, odds / (odds.sum() + np.exp(2.0))
    _compare_mentions(signals, guesses)
    return signals


def _compare_mentions(signals: dict[Choice, np.ndarray], guesses: dict[Choice, np.ndarray]) -> None:
    """Set how well each candidate agrees with the guesses at the document's other names."""
    beliefs: defaultdict[str, dict[str, float]] = defaultdict(dict)  # id -> name -> probability
    meanings: dict[str, np.ndarray] = {}  # name -> its expected row
    for choice, guess in guesses.items():
        key = normalise(choice.surface)
        meanings.setdefault(key, guess @ _directions(choice)[:, 0])
        for card, probability in zip(choice.cards, guess, strict=True):
            beliefs[card.id][key] = max(probability, beliefs[card.id].get(key, 0.0))
    everything = np.sum(list(meanings.values()), axis=0)
    for choice, table in signals.items():
        key, long_forms = normalise(choice.surface), {normalise(form) for form in choice.long_forms}
        if len(meanings) > 1:
            table[:, COLUMN["coherence"]] = _directions(choice)[:, 0] @ _unit(everything - meanings[key])
        for row, card in zip(table, choice.cards, strict=True):
            others = {name: belief for name, belief in beliefs[card.id].items() if name != key}
            row[COLUMN["elsewhere"]] = max(others.values(), default=0.0)
            row[COLUMN["long_form"]] = max((others.get(form, 0.0) for form in long_forms), default=0.0)


def with_slot(table: np.ndarray, choice: Choice, mention: np.ndarray, context: np.ndarray) -> np.ndarray:
    """`table` with the cosines of each candidate's vectors to the slot's `m` and to its window."""
    directions, table = _directions(choice), table.copy()
    table[:, _SLOT_COLUMNS] = directions @ _unit(mention)
    table[:, COLUMN["window"]] = directions[:, 0] @ context
    return table


def pad(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The scorer's input for these mentions: their signals, and which candidates are real."""
    sizes = np.array([len(table) for table in tables])
    present = np.arange(sizes.max()) < sizes[:, None]
    signals = np.zeros((*present.shape, len(SIGNALS)), np.float32)
    signals[present] = np.concatenate(tables)
    return signals, present

"""The spans of a raw text, once the knowledge base's labels have had their say."""

from kbexpand.linking.mentions.finding import Found
from kbexpand.linking.sentences import Sentences
from kbexpand.linking.taught_spans import with_taught_spans
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.store.view import View

_WEIGHED = 0.01
"""Labels say nothing of a less likely span, unless it has the very surface of one."""


def weighed(found: dict[Span, Found]) -> dict[Span, float]:
    """Return the probabilities of the spans that labels are weighed for."""
    return {span: known.probability for span, known in found.items() if known.probability > _WEIGHED}


def taught(
    model: Model, view: View, text: str, sentences: Sentences, found: dict[Span, Found]
) -> dict[Span, Found]:
    """Return the spans with what labels add to each, with the labels' surfaces, and without those refused."""
    before = weighed(found)
    spans = {span: known for span, known in found.items() if span not in before}
    for span, probability in with_taught_spans(model, view, text, sentences, before).items():
        if span in found:
            spans[span] = found[span]._replace(probability=probability, untaught=found[span].probability)
        else:
            spans[span] = Found.of_label(probability)
    return spans

"""The pretrained model to start from when the user names none."""

from kbexpand.model.pretrained import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.sources.corpus import Corpus
from kbexpand.sources.language import is_english


def default_base(corpus: Corpus) -> str:
    return ENGLISH_BASE if is_english(corpus) else MULTILINGUAL_BASE

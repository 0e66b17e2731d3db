"""Telling the language of a text."""

from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier


@cache
def identifier() -> LanguageIdentifier:
    """Return the identifier, which takes most of a second to load."""
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

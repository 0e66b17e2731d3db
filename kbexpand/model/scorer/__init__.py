"""The scorer, which gives each candidate of a mention a probability from its features."""

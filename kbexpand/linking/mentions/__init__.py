"""Finding the spans of raw text that may be mentions, and what speaks for each."""

"""The corpus that the default adapters learn from."""

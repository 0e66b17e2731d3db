"""A tour of every stage on a small bundled sample."""

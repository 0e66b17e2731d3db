"""The knowledge base on disk: a Lance table and the indexes derived from it."""

"""Readers of published labelled sets. Each yields documents, after their places."""

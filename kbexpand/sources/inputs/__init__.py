"""Entities and documents in the files that users have: tables, texts, web pages and JSON Lines."""

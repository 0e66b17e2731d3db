"""OpenStreetMap extracts, read as groups of objects that stand for one place."""

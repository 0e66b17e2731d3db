"""What the scorer knows about a candidate."""

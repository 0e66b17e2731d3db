"""Mentions to candidates, candidates to scores, scores to links."""

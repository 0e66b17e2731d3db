"""Entities to rows, and rows into the store: one path for jobs and for online writes."""

"""The trials that faults.py runs. Each yields its figures, and raises AssertionError if a promise breaks."""

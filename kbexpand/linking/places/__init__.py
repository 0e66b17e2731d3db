"""What linking does for places alone: their other names, their clusters, and where they lie."""

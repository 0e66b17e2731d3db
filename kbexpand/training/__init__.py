"""What training computes. `pipelines.train` runs it on Ray."""

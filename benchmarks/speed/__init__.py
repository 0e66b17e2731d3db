"""The groups of benchmarks/ratios.py. Each has a `measure` that yields a name, a value and its reference."""

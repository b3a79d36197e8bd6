"""The library beside the fastest other tools, at equal accuracy: ``python -m benchmarks``."""

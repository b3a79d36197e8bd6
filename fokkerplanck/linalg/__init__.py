"""Linear algebra on Markov chains. It sees operators and vectors, never models."""

"""The generator's spectrum, and the constants of functional inequalities."""

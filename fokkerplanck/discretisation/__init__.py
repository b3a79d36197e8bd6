"""The one finite-volume discretisation, which turns a problem on a grid into a Markov chain."""

"""The compiled loops, which are the same for every model and are cached on disk."""

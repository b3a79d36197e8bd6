"""Choosing cells, and the one loop that refines them until an answer meets its tolerance."""

"""A solved density far beyond its cells, from the cost of the paths that lead there.

Large deviations give log p to within a few units, at any distance. That is too rough for a sum,
but shows whether an integrand that has died away rises again.
"""

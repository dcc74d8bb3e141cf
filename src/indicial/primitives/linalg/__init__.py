"""Linear algebra on stacks of float64 matrices, none of whose sides is 0.

Nothing here raises. A factorisation that can fail gives a status first, for `check`.
"""

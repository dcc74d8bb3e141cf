"""NumPy's and SciPy's functions on traced arrays. Importing a module enters its functions."""

from indicial.library.dispatch import queries

__all__ = ["queries"]

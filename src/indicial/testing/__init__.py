"""Checks a function, and the compiler with it, by running it in many different ways."""

from indicial.testing.checking import Report, crosscheck

__all__ = ["Report", "crosscheck"]

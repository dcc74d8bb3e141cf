"""Rewrites a program by small named rules, until none applies."""

from indicial.transforms.simplify.engine import simplify

__all__ = ["simplify"]

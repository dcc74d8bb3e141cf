"""Ways to look inside the compiler."""

from indicial.inspection.program import Program, trace

__all__ = ["Program", "trace"]

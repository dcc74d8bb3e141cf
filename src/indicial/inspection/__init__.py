"""Ways to look inside the compiler."""

from indicial.inspection.explanation import Explanation, explain
from indicial.inspection.program import Program, trace

__all__ = ["Explanation", "Program", "explain", "trace"]

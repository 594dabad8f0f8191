"""Public benchmarks and everyday jobs, stated as a new user would state them.

`experiments.accuracy.field.references` remakes each optimum.
"""

from .case import FieldCase
from .first import FIRST
from .second import SECOND

__all__ = ["FIELD", "FieldCase", "number"]

FIELD = FIRST | SECOND


def number(name: str) -> int:
    """The one that a case shares with its variants."""
    return int(name.split()[0])

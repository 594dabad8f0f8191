"""Public benchmarks and everyday jobs, stated as a new user would state them.

`experiments.accuracy.field.references` remakes each optimum.
"""

from .case import FieldCase
from .first import FIRST
from .fourth import FOURTH
from .second import SECOND
from .third import THIRD

__all__ = ["FIELD", "FieldCase", "number"]

FIELD = FIRST | SECOND | THIRD | FOURTH


def number(name: str) -> int:
    """The one that a case shares with its variants."""
    return int(name.split()[0])

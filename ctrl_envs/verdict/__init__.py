"""Judging a controller by what its runs lose. A residual will not do: wrong answers zero it too."""

from .check import TOLERANCE, check
from .findings import Advice
from .report import Report
from .stakes import Stakes, stakes_of, usual_starts

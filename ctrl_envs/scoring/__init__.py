"""Running a policy, and judging it by what it earns."""

from .check import check
from .evaluation import Evaluation, Trajectory, evaluate, simulate
from .lifetime import lifetimes
from .report import Report
from .validation import TOLERANCE, Validation, is_safe, validate, validation_starts

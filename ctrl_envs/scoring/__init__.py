"""Running a policy, and judging it by what it earns."""

from .check import Report, check
from .evaluation import Evaluation, Trajectory, evaluate, simulate
from .lifetime import lifetimes
from .validation import TOLERANCE, Validation, is_safe, validate, validation_starts

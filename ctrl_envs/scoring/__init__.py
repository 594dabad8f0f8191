"""Running a policy, and judging it by what it earns."""

from .evaluation import Evaluation, Trajectory, evaluate, simulate
from .lifetime import MAX_STEPS, Lifetimes, lifespan
from .rollout import Runs, rollout
from .steering import Lens, Scripts, coarse_step, play, steer
from .validation import PUSH, Validation, borderline, is_safe, validate, validation_starts

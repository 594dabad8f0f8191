"""What every layer needs: checks on input, time limits, safe writes, progress bars and numba."""

from .checks import Array, finite, finite_array, not_negative, positive, whole
from .records import Count, Fraction, NotNegative, Positive, Record, configure

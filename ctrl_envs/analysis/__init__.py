"""What solvers learn about a problem before they begin: its peaks, scales and Riccati solution."""

from .features import Clock, Features
from .peaks import best_by
from .riccati import Riccati, riccati_near
from .survey import Survey

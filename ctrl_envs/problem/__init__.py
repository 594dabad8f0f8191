"""What a control problem is: its axes, geometry and functions, and the probes of those."""

from .axes import Angle, Choices, Edge, Interval
from .controls import FiniteControls
from .domain import NUDGE, Domain, Stencil
from .problem import Problem, round_down
from .regions import Region
from .scales import CROSSINGS, MAX_PACE, speeds
from .search import Form
from .stiffness import Softened, damped, jacobian_of, linearise

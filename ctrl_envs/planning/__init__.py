"""The best trajectory from a state. The controller finds a route, and a search makes it exact."""

from .guesses import SCOUTING, scout
from .plan import Plan, improve, plan
from .receding import Receding
from .routes import Route, record

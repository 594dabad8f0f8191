"""The best trajectory from a state. The controller finds a route, and a search makes it exact."""

from .plan import Plan, plan

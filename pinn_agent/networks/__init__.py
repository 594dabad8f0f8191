"""The value network, with its derivatives written out by hand."""

from .head import Ansatz, Head
from .prior import Prior, assured_cost, find_prior
from .value import ValueNetwork, Weights

"""Acting on a value function: one Hamiltonian, and the greedy and the look-ahead policies."""

from .greedy import greedy
from .hamiltonian import Stalling, hamiltonian, unconstrained
from .jet import Jet, ValueFunction, concave, curvature_stencil, jet_of
from .policy import Policy, follow

"""V for users' own optimisers."""

from contextlib import suppress

import casadi

from ctrl_envs.compiler import Untraceable
from ctrl_envs.compiler.on_casadi import in_casadi

from .policy import Policy


def symbolic_value(policy: Policy, approximation: casadi.Function) -> casadi.Function:
    """From what approximates the reward's V in the box, to what `value` gives anywhere."""
    problem, n = policy.problem, policy.problem.domain.size
    x = casadi.MX.sym("x", n)
    v = approximation(y := in_casadi(problem.domain.confine, (n,))(x))
    with suppress(Untraceable):  # then V is approximate where the episode is over, too
        v = in_casadi(policy.unless_over, (n,), ())(y, v)
    return casadi.Function("value", [x], [problem.sign * v], ["x"], ["value"])

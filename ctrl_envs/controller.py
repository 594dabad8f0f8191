"""The greedy controller: the calls that every agent with a value function shares."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.analysis.curvature import ValueFunction, hessian_of
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array, positive
from ctrl_envs.compiler import Program, Untraceable, where_needed
from ctrl_envs.control.greedy import act, greedy
from ctrl_envs.problem.problem import Problem
from ctrl_envs.scoring.check import check
from ctrl_envs.scoring.report import Report
from ctrl_envs.scoring.rollout import Trajectory, simulate
from ctrl_envs.scoring.validation import TOLERANCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHUNK = 512  # states at a time: this bounds memory, and stays in the cache
MAX_PROGRAMS = 16  # a caller whose dt never repeats would otherwise pay for a trace at each call


def query(problem: Problem, given: Any, answer: Callable[[Array], Array]) -> Array:
    """Check a user's state or batch, and apply to it a function that takes batches in the box."""
    domain = problem.domain
    x, batched = domain.as_states(given)
    if not len(x):
        return answer(domain.middle[None])[:0]
    parts = [answer(domain.confine(x[i : i + CHUNK])) for i in range(0, len(x), CHUNK)]
    return np.concatenate(parts) if batched else parts[0][0]


class GreedyController:
    """Acts greedily on any value function.

    Each call takes one state, (n,), or a batch, (B, n), and answers in kind. A state outside
    the box is treated as the nearest one inside.

    The value function is always that of the reward, so for `cost=` it is minus the cost-to-go.
    """

    def __init__(self, problem: Problem, value_function: ValueFunction) -> None:
        self.problem, self.value_function = problem, value_function
        self.survey = Survey(problem)
        # For one state at a time. A solver sets this to {} whenever its V has stopped changing.
        self._programs: dict[tuple, Program | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy traces its own programs."""
        return vars(self) | {"_programs": None if self._programs is None else {}}

    def value(self, x: Any) -> Array:
        """V(x), the discounted return from x, or for `cost=` the cost-to-go."""
        return self.problem.sign * self._ask(x, self.value_in_box)

    def gradient(self, x: Any) -> Array:
        """∇V(x), in the problem's units."""
        return self.problem.sign * self._ask(x, self._gradient)

    def control(self, x: Any) -> Array:
        """The greedy control u, (m,) or (B, m), in the problem's units."""
        return self._ask(x, self.act, self.problem.dt)

    def residual(self, x: Any) -> Array:
        """ρV - max_u [r + ∇V·f + ½ tr(σσᵀ∇²V)], which wrong solutions make zero too."""
        return self.problem.sign * query(self.problem, x, self._residual)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        dt: float | None = None,
    ) -> tuple[Array, Any]:
        """The greedy control as an element of the action space, as in stable-baselines3.

        `dt` is how long it will be held, by default the problem's. It matters near an edge,
        and when the state moves far in that time.
        """
        dt = self.problem.dt if dt is None else positive("dt", dt)
        action = self._ask(observation, self._action, dt)
        return np.asarray(action, self.problem.control_set.dtype, "C"), state

    def simulate(
        self,
        x: Any,
        duration: float | None = None,
        dt: float | None = None,
        seed: int | None = None,
    ) -> Trajectory:
        """Run from the state x, by default for an episode at the problem's control interval.

        `seed` fixes any noise.
        """
        return simulate(
            self.problem, lambda x, dt: self._ask(x, self.act, dt), x, duration, dt, seed
        )

    def check(
        self, reference: Any = None, starts: Any = None, tolerance: float = TOLERANCE
    ) -> Report:
        """Judge V and the controller by real runs. See `report.ok` and `str(report)`.

        Args:
            reference: Another solver, or a function of a batch of states, whose V should agree.
            starts: The states to run from, (B, n). By default, some of the problem's own starts.
            tolerance: On the mean error in V, as a share of V's range.
        """
        return check(self, reference, starts, tolerance)

    def plot(self, axes: Sequence[int | str] | None = None, through: Any = None) -> "Figure":
        """Draw the value, the control and the residual.

        Args:
            axes: One or two coordinates of the state, by name or index. By default the first two.
            through: A state that fixes the others. By default the reward's peak.
        """
        from ctrl_envs.drawing.plots import plot_maps

        return plot_maps(self, axes, through)

    def act(self, x: Array, dt: float | None = None) -> Array:
        """`control` with no checks, for a float64 batch in the box and a control interval dt."""
        return act(self.survey, self.value_function, x, dt or self.problem.dt)

    def _action(self, x: Array, dt: float) -> Array:
        return self.problem.control_set.encode(self.act(x, dt))

    def value_in_box(self, x: Array) -> Array:
        """The reward's V, with no checks."""
        v, over = self.value_function(x)[0], self.problem.is_over(x)
        # V may jump where the episode is over, which no approximation shows.
        return where_needed(over, self.problem.payout, x, otherwise=v)

    def _gradient(self, x: Array) -> Array:
        return self.value_function(x)[1]

    def _residual(self, x: Array) -> Array:
        problem, (v, grad) = self.survey.problem, self.value_function(x)
        hessian = hessian_of(problem, self.value_function, x) if problem.diffusion else None
        residual = problem.discount_rate * v - greedy(problem, x, v, grad, hessian, problem.dt)[1]
        return residual * ~problem.is_over(x)

    def _ask(self, given: Any, answer: Callable[..., Array], *options: Any) -> Array:
        """`query`, in a single call of the machine if that can be done."""
        problem, x, n, programs = self.problem, given, self.problem.domain.size, self._programs
        if programs is not None and problem.traceable:
            if type(x) is not np.ndarray or x.dtype.kind != "f":
                x, batched = problem.domain.as_states(given)
                x = x if batched else x[0]
            if x.shape in ((n,), (1, n)):
                key = answer.__name__, options, problem.revision
                if key not in programs and len(programs) < MAX_PROGRAMS:
                    programs[key] = self._trace(answer, options)
                if (program := programs.get(key)) and (found := program(x.reshape(1, n))):
                    return found[0] if x.ndim == 2 else found[0][0]
        return query(problem, given, lambda x: answer(x, *options))

    def _trace(self, answer: Callable[..., Array], options: tuple) -> Program | None:
        domain = self.problem.domain
        with suppress(Untraceable):  # the sum makes it refuse a state that is not finite
            return Program(
                lambda x: (answer(domain.confine(x), *options), x.sum(1)), [(domain.size,)]
            )
        return None

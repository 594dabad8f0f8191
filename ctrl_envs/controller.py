"""The greedy controller: the calls that every agent with a value function shares."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .analysis import Survey
from .common import Array, positive
from .compiler import Program, Untraceable, attempt, in_chunks, rarely
from .control import Policy, Stalling, ValueFunction
from .drawing import Figure
from .planning import Plan, Receding, plan
from .problem import Problem
from .scoring import Trajectory, simulate
from .verdict import TOLERANCE, Advice, Report, check


def query(problem: Problem, given: Any, answer: Callable[[Array], Array], acting: bool) -> Array:
    """Check a user's state or batch, and apply to it a function that takes batches in the box.

    A state outside counts as the nearest one inside, but beyond an open edge that is wrong. So it
    is refused, unless a loop is `acting` and must have a control.
    """
    domain, (x, batched) = problem.domain, problem.domain.as_states(given)
    problem.verify(quick=True)
    if not len(x):
        return answer(domain.middle[None])[:0]
    if domain.open.any() and domain.beyond(x, domain.open).any():
        text = f"a state is beyond the padded box {domain.low} to {domain.high}, so V is unknown"
        if not acting:
            raise ValueError(f"{text}. Widen the open Interval")
        problem.warn_once("outside", f"{text}. The control is that of the nearest state inside")
    found = in_chunks(lambda x: answer(domain.confine(x)), x)
    return found if batched else found[0]


class GreedyController(Policy):
    """Acts greedily on any value function, which is always that of the reward.

    Each call takes one state, (n,), or a batch, (B, n), and answers in kind.

    If the value function can be traced, one state is answered by a single program.
    """

    def __init__(
        self, problem: Problem | Survey, value: ValueFunction, stalling: Stalling | None = None
    ) -> None:
        survey = problem if isinstance(problem, Survey) else Survey(problem)
        super().__init__(survey, value, stalling or Stalling())
        n = self.problem.domain.size
        self._single = ((n,), (1, n)) if self.traceable else ()  # the shapes that a program answers
        self._programs: dict[tuple, tuple[Any, Program | None]] = {}
        self._kept: tuple[Any, Report] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy traces its own programs, which read its own weights."""
        return vars(self) | {"_programs": {}, "_kept": None}

    def value(self, x: Any) -> Array:
        """V(x), the discounted return from x, or for `cost=` the cost-to-go."""
        return self.problem.sign * self._ask(x, "value_at")

    def gradient(self, x: Any) -> Array:
        """∇V(x), in the problem's units."""
        return self.problem.sign * self._ask(x, "_gradient")

    def control(self, x: Any) -> Array:
        """The greedy control u, (m,) or (B, m), in the problem's units."""
        return self._ask(x, "act", self.problem.dt)

    def residual(self, x: Any) -> Array:
        """ρV - max_u [r + ∇V·f + ½ tr(σσᵀ∇²V)], which wrong solutions make zero too."""
        return self.problem.sign * query(self.problem, x, self.residual_at, False)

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
        action = self._ask(observation, "_action", dt)
        return np.asarray(action, self.problem.control_set.dtype, "C"), state

    def simulate(
        self, x: Any, duration: float | None = None, dt: float | None = None, seed: Any = None
    ) -> Trajectory:
        """Run from the state x, by default for an episode at the problem's control interval.

        `seed` fixes any noise.
        """
        return simulate(self.problem, lambda x, h: self._ask(x, "act", h), x, duration, dt, seed)

    def plan(self, x: Any, dt: float | None = None) -> Plan:
        """The best trajectory that can be found from the state x. It is a real run.

        `dt` is its control interval, by default the problem's.
        """
        if len(x := self.problem.domain.as_starts(x)) != 1:
            raise ValueError(f"a plan starts from one state, got {len(x)}")
        return plan(self, x[0], self.problem.dt if dt is None else positive("dt", dt))

    def mpc(self) -> PredictiveController:
        """A controller that looks ahead, with this V for what follows. It shares V, not a copy."""
        return PredictiveController(self)

    def to_casadi(self) -> Any:
        """`value` as a `casadi.Function` of one state. Later training does not change it."""
        from .control.symbolic import symbolic_value

        return symbolic_value(self, self._approximation_in_casadi())

    def check(
        self, reference: Any = None, starts: Any = None, tolerance: float = TOLERANCE
    ) -> Report:
        """Judge the controller by what its runs lose. See `report.ok` and `str(report)`.

        Args:
            reference: Another solver, or a function of a batch of states, whose V should agree.
            starts: The states to run from, (B, n). By default, some of the problem's own starts.
            tolerance: On the loss from each start, as a share of what is at stake there.
        """
        usual = reference is None and starts is None and tolerance is TOLERANCE
        if not usual or (version := self._version()) is None:
            return check(self, reference, starts, tolerance, self._advise)
        self.problem.verify()
        if not self._kept or self._kept[0] != version:
            self._kept = version, check(self, None, None, tolerance, self._advise)
        return self._kept[1]

    def plot(self, axes: Sequence[int | str] | None = None, through: Any = None) -> Figure:
        """Draw the value, the control and the residual.

        Args:
            axes: One or two coordinates of the state, by name or index. By default the first two.
            through: A state that fixes the others. By default the reward's peak.
        """
        from ctrl_envs.drawing.plots import plot_maps

        return plot_maps(self, axes, through)

    def _approximation_in_casadi(self) -> Any:
        from .compiler.on_casadi import in_casadi

        try:
            return in_casadi(lambda x: self.value_function(x)[0], (self.problem.domain.size,))
        except Untraceable as reason:
            raise ValueError(f"V cannot be written for CasADi, since {reason}") from reason

    def _version(self) -> Any:
        """What changes whenever V does, so that a report can be kept; or else None."""

    def _advise(self, lost: float) -> Advice:
        """On a failed check, in which runs lose this much of their return on average."""
        return Advice("a V that is nearer the solution")

    def _action(self, x: Array, dt: Any, far: bool) -> Array:
        return self.problem.control_set.encode(self.act(x, dt, far))

    def _gradient(self, x: Array) -> Array:
        return self.value_function(x)[1]

    def _ask(self, x: Any, name: str, dt: float | None = None) -> Array:
        """`query` with the method of this name, in one call of the machine if that can be done."""
        problem, far = self.problem, dt and dt > self.survey.longest_hold
        if type(x) is not np.ndarray or x.dtype.kind != "f":
            x, batched = problem.domain.as_states(x)
            x = x if batched else x[0]
        if x.shape in self._single:
            traced, program = self._programs.get((name, far), (None, None))
            if traced != (now := self.value_function.signature()):  # type: ignore[attr-defined]
                self._programs[name, far] = now, (program := self._trace(name, far))
            if program and (found := program.row([*x.ravel().tolist(), dt or 0])) is not None:
                return found if x.ndim == 2 else found[0]
        timing = (dt, far) if dt else ()
        return query(problem, x, lambda x: getattr(self, name)(x, *timing), bool(dt))

    def _trace(self, name: str, far: Any) -> Program | None:
        domain = self.problem.domain

        def guarded(x: Array, dt: Array) -> Array:
            rarely(~(abs(x) < 1e300).all(1) | domain.beyond(x, domain.open))  # for `query` to name
            return getattr(self, name)(domain.confine(x), *() if far is None else (dt, far))

        return attempt(guarded, [(domain.size,), ()])


class PredictiveController(GreedyController):
    """Model predictive control. Each action carries on from the last, so call it in order."""

    greedy, signature = False, None

    def __init__(self, agent: GreedyController) -> None:
        if agent.problem.diffusion:
            raise ValueError("mpc() would plan as if there were no noise; use predict()")
        super().__init__(agent.survey, agent.value_function, agent.stalling)
        self._agent, self._receding = agent, Receding(agent)

    def act(self, x: Array, dt: Any, far: bool | None = None) -> Array:
        return self._receding.act(x, dt)

    def starting(self, x: Array) -> PredictiveController:
        (fresh := self.mpc())._receding.begin(x)
        return fresh

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        dt: float | None = None,
    ) -> tuple[Array, Any]:
        """As the agent's. `episode_start` marks the states that carry on from no earlier one."""
        if np.any(episode_start):
            x = self.problem.domain.as_states(observation)[0]
            self._receding.begin(x[np.full(len(x), episode_start, bool)])
        return super().predict(observation, state, episode_start, deterministic, dt)

    def simulate(self, *arguments: Any, **keywords: Any) -> Trajectory:
        """As the agent's, from a fresh start, which leaves any run under way alone."""
        return GreedyController.simulate(self.mpc(), *arguments, **keywords)

    def mpc(self) -> PredictiveController:
        return self._agent.mpc()

    def plot(self, *arguments: Any, **keywords: Any) -> Figure:
        """The agent's maps, since this control depends on the run as well as the state."""
        return self._agent.plot(*arguments, **keywords)

    def plan(self, x: Any, dt: float | None = None) -> Plan:
        return self._agent.plan(x, dt)

    def to_casadi(self) -> Any:
        return self._agent.to_casadi()

    def _advise(self, lost: float) -> Advice:
        return self._agent._advise(lost)

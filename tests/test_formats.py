"""Files that a release saved open with that release's answers, and train on."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from baselines import GridDP, PPOAgent
from ctrl_envs import Interval
from ctrl_envs.analysis import Survey
from ctrl_envs.problem import domain, problem
from pinn_agent import HJBPINN
from tests.pinn_agent.test_saving import rewrite
from tests.saved.problems import PROBLEMS

SAVED = Path(__file__).parent / "saved"
AGENTS = {"HJBPINN": HJBPINN, "Algorithm1": HJBPINN, "GridDP": GridDP, "PPOAgent": PPOAgent}
NAMES = sorted(path.stem for path in SAVED.glob("*.json"))

pytestmark = pytest.mark.filterwarnings("ignore:HJBPINN has not converged")


def load(name, **changes):
    kind, case, _ = name.split("-")
    return AGENTS[kind].load(SAVED / f"{name}.zip", PROBLEMS[case](**changes))


def assert_as_saved(agent, name):
    then, now = json.loads((SAVED / f"{name}.json").read_text()), agent.problem
    assert_allclose([now.domain.low, now.domain.high], [then["low"], then["high"]], rtol=1e-12)
    assert (now.dt, now.duration) == pytest.approx((then["dt"], then["duration"]), rel=1e-9)
    assert_allclose(agent.value(then["x"]), then["value"], rtol=1e-6, atol=1e-6)
    width = np.ptp([now.control_set.low, now.control_set.high], axis=0)
    assert_allclose(agent.control(then["x"]) / width, then["control"] / width, atol=1e-5)
    for key in then.keys() & {"finished", "converged", "num_timesteps"}:
        assert getattr(agent, key) == then[key]


@pytest.mark.parametrize("name", NAMES)
def test_it_answers_as_it_did_and_trains_on(name, tmp_path):
    assert_as_saved(agent := load(name), name)
    agent.save(tmp_path / "again")
    assert_as_saved(type(agent).load(tmp_path / "again", PROBLEMS[name.split("-")[1]]()), name)
    if not isinstance(agent, GridDP):
        before = agent.simulated_steps
        assert agent.learn(40).simulated_steps > before


@pytest.mark.parametrize("name", [n for n in NAMES if "open" in n or "HJBPINN-noise" in n])
def test_it_keeps_its_padding_and_its_times_when_the_defaults_change(name, monkeypatch):
    monkeypatch.setattr(domain, "KEEP", 0.5)
    monkeypatch.setattr("ctrl_envs.problem.equations.PADDINGS", (0.4, 0.2, 0))
    monkeypatch.setattr(problem, "round_down", lambda dt: dt / 7)
    fresh, agent = PROBLEMS[name.split("-")[1]](), load(name)
    assert fresh.dt != agent.problem.dt
    assert not np.allclose(fresh.domain.box, agent.problem.domain.box)
    assert_as_saved(agent, name)


@pytest.mark.parametrize("name", [n for n in NAMES if "HJBPINN-open" in n])
def test_the_users_own_times_win_and_another_region_is_refused(name):
    assert load(name, dt=0.003).problem.dt == 0.003
    with pytest.raises(ValueError, match="state bounds"):
        load(name, states=[Interval(-1, 1, "open"), Interval(-0.9, 1, "open")])


@pytest.mark.accept
def test_a_run_that_format_1_stopped_early_is_finished(seed):
    agent = load("HJBPINN-undiscounted-1")
    assert not agent.finished
    agent.set_random_seed(seed)
    # V' = -2√(x⁴ + x²), which integrates to this.
    assert agent.learn().value(1) == pytest.approx(-2 / 3 * (2**1.5 - 1), rel=0.01)
    assert agent.finished
    assert agent.check().losses.max() < 0.03


def test_the_policy_needs_nothing_of_the_trainers_state(tmp_path):
    (agent := load("HJBPINN-open-1")).save(path := tmp_path / "a.zip")
    rewrite(path, lambda index, _: index["contents"].pop("trainer"))
    bare, x = HJBPINN.load(path, agent.problem), [[0.3, -0.4], [-0.9, 0.2]]
    assert_array_equal(bare.control(x), agent.control(x))
    assert_allclose(bare.learn(1).value(x), agent.value(x), rtol=0.2)


@pytest.mark.parametrize(  # at the first two widths, the stacks of layers regroup
    ("width", "narrow"), [(3, False), (4, False), (6, False), (8, True)]
)
@pytest.mark.parametrize("speed", [1, 300])  # a fast coordinate had a fainter input
def test_a_network_with_a_linear_clock_keeps_its_v(width, narrow, speed, monkeypatch, tmp_path):
    def narrowed(index, _):
        index["contents"]["trainer"]["state"].update(units=2, optimisers=[])

    timed = PROBLEMS["horizon"]().replace(dynamics=lambda x, u: speed * (u - x[:, :1]))
    with monkeypatch.context() as then:
        then.setattr(Survey, "clock", None)
        (old := HJBPINN(timed, seed=0, width=width).learn(3)).save(path := tmp_path / "a.zip")
    if narrow:
        rewrite(path, narrowed)
    loaded, given = HJBPINN.load(path, timed), HJBPINN(timed, width=width)
    given.set_parameters(path)
    x = timed.sample(np.random.default_rng(0), 20)
    for agent in (loaded, given):
        assert_allclose(agent.value(x), old.value(x), rtol=1e-5, atol=1e-6)
        assert np.isfinite(agent.learn(2).value(x)).all()

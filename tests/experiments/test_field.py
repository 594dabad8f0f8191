"""The field cases' optima are remade, and their table says what a real run cost."""

import numpy as np
import pytest

from baselines import GridDP
from experiments.accuracy import ablation
from experiments.accuracy.field import verdicts
from experiments.accuracy.field.__main__ import main, row
from experiments.accuracy.field.jobs import half_solve, real_runs, solve
from experiments.accuracy.field.references import remake
from experiments.problems.field import FIELD, FieldCase, number
from pinn_agent import Tuning
from tests.support import lq, lq_gain

QUICK = 3, 12, 13, 17


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.accept] * (number(n) not in QUICK)) for n in FIELD]
)
def test_each_optimum_is_remade_without_our_solvers(name):
    assert remake(name)["best"] == pytest.approx([*FIELD[name]().best.values()], 3e-4, 1e-7)


@pytest.mark.parametrize("noise", [0, pytest.param(0.2, marks=pytest.mark.accept)])
def test_a_real_run_costs_what_the_closed_form_says(noise):
    diffusion = (lambda x, u: noise + 0 * x[..., None]) if noise else None
    agent = GridDP(lq(diffusion=diffusion)).learn()
    exact = lq_gain() * (np.array([0.25, 0.04]) + noise**2 / 0.5)
    assert real_runs(agent, np.array([[0.5], [-0.2]])) == pytest.approx(exact, rel=0.02)


def test_a_row_has_the_worst_start():
    case = FIELD["9 reactor"]()
    first, second = case.best.values()

    def result(runs, passes):
        stage = {"runs": runs, "values": [1, 2], "passes": passes}
        return {"converged": True, "seconds": 3, "checking": 1, "stages": [stage]}

    good, bad = result([first, second], [True, True]), [1.1 * first, 1.2 * second]
    found = row("9", "ours", case, [good, result(bad, [True, True]), result(bad, [True, False])])
    assert [found[key] for key in ("excess", "V", "check ok")] == ["20.0%", "2", "2/3"]
    assert row("9", "ours", case, [good, {}])["best"] == "FAILED"


def test_false_verdicts_are_counted():
    rows = [[1, 0.06, 0], [0, 0.06, 0], [0, 0.005, -0.005], [0, 0.005, -0.02], [1, 0.02, 0]]
    found = verdicts.row("9 reactor", "ours", np.array(rows))
    assert [*found.values()][2:] == ["5", "2", "2", "1", "1", "1", "6.0%"]


def test_each_stage_and_start_has_a_verdict_unless_its_best_is_zero():
    case = FieldCase(lq(), {(0.0,): 0, (0.5,): 2})
    stage = {"passes": [True, False], "runs": [1, 3], "values": [0, 1]}
    results = {"stages": [stage | {"passes": [False, True]}]}, {"stages": [stage] * 2}
    found = verdicts.judged(case, results)
    assert found.tolist() == [[1, 0.5, -0.5], [0, 0.5, -0.5], [0, 0.5, -0.5]]


def test_an_ablation_counts_only_clear_differences():
    def pair(name, *misses):
        return [{"name": name, "miss": m, "passes": m < 0.03} for m in misses]

    pairs = [pair("9 reactor", 0.01, 0.05), pair("9 reactor", 1e-4, 0.002), pair("ring", 1, 0.01)]
    found = ablation.row("part", [*pairs, pair("ring", 1e-4, 0.001)])
    assert [*found.values()][1:] == ["4", "2", "1", "9 reactor", "1.00%, 5.00%", "3, 3"]


@pytest.mark.parametrize("part", ablation.EARLY | ablation.ACTING)
def test_each_ablation_changes_the_method(part):
    assert Tuning(**(ablation.EARLY | ablation.ACTING)[part].without) != Tuning()


@pytest.mark.accept
def test_a_half_trained_grid_is_wrong_and_fails_and_a_finished_one_passes():
    results = [job("13 Jennings", "GridDP", {}) for job in (half_solve, solve)]
    (ok, excess, _), *_, (passes, _, _) = verdicts.judged(FIELD["13 Jennings"](), results)
    assert (ok, excess > 0.05, passes) == (False, True, True)


@pytest.mark.accept
def test_the_commands_share_their_whole_runs(tmp_path):
    main(options := ["--only", "12", "--seeds", "1", "--out", str(tmp_path)])
    assert (tmp_path / "field.md").read_text().count("| 0.3333 |") == 2
    verdicts.main(options)
    assert "| 12 two ends | HJBPINN | 3 |" in (tmp_path / "verdicts.md").read_text()
    assert len([*(tmp_path / "runs").iterdir()]) == 4

"""The docs' examples run, and their links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from pinn_agent import HJBPINN
from pinn_agent.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LONG = [page for page in PAGES if page.name in ("README.md", "agent.md", "problems.md")]
EXAMPLES = ROOT / "examples"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(page, **how):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec", **how), {})
    for line in "\n".join(blocks(page, "sh")).splitlines():
        if line.startswith("hjb-pinn"):
            main(shlex.split(line, comments=True)[1:])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture
def briefly(monkeypatch):
    learn = HJBPINN.learn
    monkeypatch.setattr(HJBPINN, "learn", lambda self, *_, **how: learn(self, 40, **how))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.accept] * (p in LONG))
        for p in PAGES
        if blocks(p, "python")
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page, unchecked):
    run(page)


@pytest.mark.parametrize("page", LONG, ids=lambda page: page.name)
def test_long_examples_run_on_an_agent_that_has_hardly_trained(page, briefly):
    run(page, optimize=1)  # which leaves out their assertions


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_so_do_the_scripts(name, briefly, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert re.search(r"\d\.\d", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.accept
def test_the_network_and_the_grid_agree_on_the_example(capsys):
    runpy.run_path(str(EXAMPLES / "own_problem.py"), run_name="__main__")
    figures = [float(text) for text in re.findall(r"-\d+\.\d+", capsys.readouterr().out)]
    assert len(figures) == 4
    assert figures[:2] == pytest.approx(figures[2:], rel=0.03)


@pytest.mark.accept
def test_the_household_obeys_its_euler_equation_and_its_limit(capsys):
    runpy.run_path(str(EXAMPLES / "consumption.py"), run_name="__main__")
    report, _, lines = capsys.readouterr().out.partition("consumption grows")
    growth, theory, consumption, income = map(float, re.findall(r"-?\d+\.\d+", lines))
    assert report.startswith("OK")
    assert (growth, consumption) == pytest.approx((theory, income), rel=0.02)


@pytest.mark.accept
def test_gymnasiums_own_envs_score_as_well_as_sac(capsys):
    runpy.run_path(str(EXAMPLES / "gymnasium_envs.py"), run_name="__main__")
    pendulum, car = map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out))
    assert pendulum >= -157
    assert car >= 94.7


@pytest.mark.accept
def test_v_as_a_terminal_cost_brings_a_short_mpc_near_the_best_plan(capsys):
    runpy.run_path(str(EXAMPLES / "casadi_mpc.py"), run_name="__main__")
    without, with_v, best = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert without > 2 * best
    assert with_v == pytest.approx(best, rel=0.02)

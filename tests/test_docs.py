"""The docs' examples run, and their links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from pinn_agent.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    for line in "\n".join(blocks(page, "sh")).splitlines():
        if line.startswith("hjb-pinn"):
            main(shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_network_and_the_grid_agree_on_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "own_problem.py"), run_name="__main__")
    figures = [float(text) for text in re.findall(r"-\d+\.\d+", capsys.readouterr().out)]
    assert len(figures) == 4
    assert figures[:2] == pytest.approx(figures[2:], rel=0.03)


def test_the_household_obeys_its_euler_equation_and_its_limit(capsys):
    runpy.run_path(str(ROOT / "examples" / "consumption.py"), run_name="__main__")
    plt.close("all")
    report, _, lines = capsys.readouterr().out.partition("consumption grows")
    growth, theory, consumption, income = map(float, re.findall(r"-?\d+\.\d+", lines))
    assert report.startswith("OK")
    assert (growth, consumption) == pytest.approx((theory, income), rel=0.02)


def test_gymnasiums_own_envs_score_as_well_as_sac(capsys):
    runpy.run_path(str(ROOT / "examples" / "gymnasium_envs.py"), run_name="__main__")
    pendulum, car = map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out))
    assert pendulum >= -157
    assert car >= 94.7

"""An installed copy does the main job from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.accept
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installing_the_last_commit(route, tmp_path):
    source, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if route == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, source], check=True)
    for package in ("ctrl_envs", "pinn_agent", "baselines"):
        shipped, ours = (
            {p.relative_to(d) for p in (d / package).rglob("*.py")} for d in (site, ROOT)
        )
        assert shipped == ours
    assert not (site / "experiments").exists()
    output = subprocess.check_output(
        [site / "bin" / "hjb-pinn", "train", "Pendulum-CT-v0"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert int(output.split("score ")[1].split()[0]) >= 3900

"""The time and memory of an import, in a fresh process."""

import json
import subprocess
import sys

from experiments.speed.table import Row

# `baselines` loads each solver on first use, so importing it alone would time nothing.
IMPORTS = {
    "import ctrl_envs": "gymnasium",
    "import pinn_agent": "stable_baselines3",
    "from baselines import GridDP": "stable_baselines3",
    "from baselines import PPOAgent": "stable_baselines3",
}
TURNS = 2
# Resident memory, since a child's record of its peak begins at its parent's.
SCRIPT = """
import time
began = time.perf_counter()
{}
seconds = time.perf_counter() - began
import psutil
print([seconds, psutil.Process().memory_info().rss / 2**20])
"""


def afresh(statement: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", SCRIPT.format(statement)], text=True)
    return json.loads(output.splitlines()[-1])


def measure() -> dict[str, list[Row]]:
    statements = [*IMPORTS, *dict.fromkeys(f"import {peer}" for peer in IMPORTS.values())]
    # This writes the bytecode, and shows the runner which sources the result depends on.
    exec("\n".join(statements), {})
    turns = [{statement: afresh(statement) for statement in statements} for _ in range(TURNS)]
    best = {statement: min(turn[statement] for turn in turns) for statement in statements}
    rows = []
    for statement, peer in IMPORTS.items():
        (ours, theirs), peaks = zip(best[statement], best[f"import {peer}"], strict=True)
        rows.append(Row("import", statement, ours, peer, theirs, peak_mb=peaks))
    return {"rows": rows}

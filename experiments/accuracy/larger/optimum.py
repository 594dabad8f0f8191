"""The optimiser's results, kept in the repository so that the table needs no CasADi."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from experiments.problems.larger import Variant

FILE = Path(__file__).with_name("optimum.json")


def digest(variant: Variant) -> str:
    """Of the starts, the task's options, and f and r there: rounded, to be the same anywhere."""
    problem, x = variant.problem, variant.starts
    u = problem.control_set.sample(np.random.default_rng(0), len(x))
    samples = np.column_stack([x, problem.f(x, u), problem.r(x, u)])
    text = json.dumps(
        [variant.env.recipe, np.rint(1e6 * samples).astype(int).tolist()], sort_keys=True
    )
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read(name: str) -> dict[str, Any]:
    kept = _contents().get(name, {})
    if kept.get("digest") != digest(Variant(name)):
        raise ValueError(
            f"{FILE.name} has no optimum for {name} with its present starts and equations; "
            "run python -m experiments.accuracy.larger --optimise"
        )
    return kept


def write(name: str, result: dict[str, Any]) -> None:
    entry = {
        "digest": digest(Variant(name)),
        "seconds": round(result["seconds"], 1),
        "returns": np.round(result["returns"], 5).tolist(),
        "arrived": result["arrived"],
    }
    entries = sorted((_contents() | {name: entry}).items())
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
    FILE.write_text(f"{{\n{lines}\n}}\n")


def _contents() -> dict[str, Any]:
    return json.loads(FILE.read_text()) if FILE.exists() else {}

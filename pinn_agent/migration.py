"""From a saved agent of format 1 to the present one."""

import math
from typing import Any

from .training import Stage


def agent_from_1(saved: dict[str, Any]) -> dict[str, Any]:
    """A round that it was in the middle of begins again, from the weights that it had reached."""
    old = renamed(saved["trainer"])
    validator = old["judge"]
    for name in ("record", "baseline"):
        if validator[name]:
            returns, penalties, perfect, values, gap = validator[name]
            validator[name] = returns, penalties, perfect, values - returns, gap
    state = old | {"steps": old["updates"], "validator": validator}
    if "schedule" in old:
        state["schedule"] = _schedule(**old["schedule"]) | {"attempt": old["attempt"]}
    trainer, arguments = {"state": state, "samples": old["samples"]}, saved["arguments"]
    return renamed(saved) | {"arguments": arguments | {"tuning": {}}, "trainer": trainer}


def renamed(part: Any) -> Any:
    """Weights, or anything that holds them, by their present names."""
    if not isinstance(part, dict):
        return part
    return {k.replace("prior.fuel", "prior.effort_cost"): renamed(v) for k, v in part.items()}


def _schedule(effort: float, detail: float, rounds: int, solved: bool, **old: Any) -> dict:
    """It had no stage, and derived the length of each from the constants here."""
    stage, began, least = Stage.EXPLORE, 0, 0 if solved else 60 * effort * detail
    ends = 20 * math.ceil(min(max(30 * effort, 2 * old["improved"]), 120 * effort) / 20)
    if explored := old["explored"]:
        stage, began = Stage.ANNEAL, explored
        ends = explored + max(explored, 80, 20 * math.ceil(least / 20))
    for length in old["polishes"]:
        stage, began, ends = Stage.POLISH, ends, ends + length
    if old["exact"]:
        stage, ends = Stage.CONFIRM, 1
    kept = {"effort": effort, "detail": detail, "rounds": rounds, "solved": solved}
    stage = Stage.DONE if rounds >= ends else stage if rounds else Stage.BEGIN
    return kept | {"stage": stage, "began": began, "ends": ends, "record": old["record"]}

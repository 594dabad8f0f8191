"""From a saved agent of format 1 to the present one."""

import math
from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array

from .networks import ValueNetwork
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


def with_clock(part: Any, survey: Survey, network: ValueNetwork) -> Any:
    """The same for a horizon, whose logarithmic input format 1 lacked. It gets weights of zero."""
    if not isinstance(part, dict) or not (clock := network.ansatz.features.clock):
        return part
    old, new = survey.features(), network.ansatz.features
    inputs, counts = len(old.axes), [len(stack) for stack in network.trained()]

    def widened(stacks: list[Array], first: Array) -> list[Array]:
        """With another first layer. Layers of one shape share a stack, so those may regroup."""
        layers = iter([first, *[layer for stack in stacks for layer in stack][1:]])
        return [np.stack([next(layers) for _ in range(count)]) for count in counts]

    if "optimisers" in part and part["network"]["body.stack0"].shape[2] == inputs:
        moments = {key: [each[key] for each in part["optimisers"]] for key in part["optimisers"][0]}
        for key, stacks in moments.items():
            square, wide = key in ("columns", "right"), key not in ("rows", "left")
            first = np.pad(stacks[0][0], [(0, int(square)), (0, int(wide))])
            first[-1, -1] += key == "right"  # which is a basis
            moments[key] = widened(stacks, first)
        optimisers = [{key: moments[key][i] for key in moments} for i in range(len(counts))]
        part = part | {"optimisers": optimisers}
    if "body.stack0" not in part or part["body.stack0"].shape[2:] != (inputs,):
        return {key: with_clock(value, survey, network) for key, value in part.items()}
    stacks = [part[key] for key in sorted(part) if key.startswith("body.")]
    first = np.pad(stacks[0][0], [(0, 0), (0, 1)])
    first[:, inputs - len(new.gains) : inputs] *= old.gains / new.gains
    body = {f"body.stack{i}": stack for i, stack in enumerate(widened(stacks, first))}
    clock = clock._replace(lead=np.array(0.0))
    others = {key: value for key, value in part.items() if not key.startswith("body.")}
    return others | body | {f"clock.{name}": np.asarray(a) for name, a in clock._asdict().items()}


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

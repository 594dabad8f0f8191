"""From an agent that an earlier version saved to the present one."""

import itertools
import math
from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array

from .arrays import to_numpy
from .networks import ValueNetwork
from .training import Soap, Stage


def upgraded(saved: dict[str, Any], survey: Survey, network: ValueNetwork) -> dict[str, Any]:
    """With weights and moments that fit this network."""
    return _with_whole_layers(with_clock(saved, survey, network), network)


def _with_whole_layers(saved: dict[str, Any], network: ValueNetwork) -> dict[str, Any]:
    """The method once explored with a part of each layer, kept no routes, and counted attempts.

    The weights were saved whole, but the optimisers' moments for that part alone. They begin again,
    as they did when the network widened.
    """
    if "units" not in (state := dict((saved.get("trainer") or {}).get("state", {}))):
        return saved
    if state.pop("units"):
        state |= {"optimisers": [Soap(to_numpy(w)).state for w in network.trained()], "steps": 0}
    state["schedule"] = {k: v for k, v in state["schedule"].items() if k != "attempt"}
    return saved | {"trainer": saved["trainer"] | {"state": {"routes": state["walkers"]} | state}}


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
        state["schedule"] = _schedule(**old["schedule"])
    trainer, arguments = {"state": state, "samples": old["samples"]}, saved["arguments"]
    return renamed(saved) | {"arguments": arguments | {"tuning": {}}, "trainer": trainer}


def renamed(part: Any) -> Any:
    """Weights, or anything that holds them, by their present names."""
    if not isinstance(part, dict):
        return part
    return {k.replace("prior.fuel", "prior.effort_cost"): renamed(v) for k, v in part.items()}


def with_clock(part: Any, survey: Survey, network: ValueNetwork) -> Any:
    """The same with a horizon's logarithmic input, which format 1 lacked. Its weights are zero."""
    if not isinstance(part, dict) or not (clock := network.ansatz.features.clock):
        return part
    old, new = survey.features(), network.ansatz.features
    inputs = len(old.axes)

    def lacks_it(weights: dict[str, Any]) -> bool:
        shape = np.shape(weights.get("body.stack0", ()))
        return "clock.horizon" not in weights and shape[2:] == (inputs,)

    if "optimisers" in part and lacks_it(part["network"]) and not part.get("units"):
        part = part | {"optimisers": _widened_moments(part["optimisers"], network)}
    if not lacks_it(part):
        return {key: with_clock(value, survey, network) for key, value in part.items()}
    stacks = [part[key] for key in sorted(part) if key.startswith("body.")]
    first = np.pad(stacks[0][0], [(0, 0), (0, 1)])
    first[:, inputs - len(new.gains) : inputs] *= old.gains / new.gains
    body = {f"body.stack{i}": stack for i, stack in enumerate(_restacked(first, stacks, network))}
    times = clock._replace(lead=np.array(0.0))._asdict()
    others = {key: value for key, value in part.items() if not key.startswith("body.")}
    return others | body | {f"clock.{name}": np.asarray(time) for name, time in times.items()}


def _widened_moments(optimisers: list[dict[str, Array]], network: ValueNetwork) -> list[dict]:
    moments = {}
    for key in optimisers[0]:
        rows, columns = key in ("columns", "right"), key not in ("rows", "left")
        first = np.pad(optimisers[0][key][0], [(0, int(rows)), (0, int(columns))])
        first[-1, -1] += key == "right"  # which is a basis
        moments[key] = _restacked(first, [each[key] for each in optimisers], network)
    return [dict(zip(moments, each, strict=True)) for each in zip(*moments.values(), strict=True)]


def _restacked(first: Array, stacks: list[Array], network: ValueNetwork) -> list[Array]:
    """With another first layer. Layers of one shape share a stack, so they may regroup."""
    layers = [first, *[layer for stack in stacks for layer in stack][1:]]
    ends = np.cumsum([len(stack) for stack in network.trained()])
    if len(layers) != ends[-1]:
        raise ValueError(f"the weights have {len(layers)} layers, but this network has {ends[-1]}")
    return [np.stack(layers[a:b]) for a, b in itertools.pairwise([0, *ends])]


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

"""Reactors and tanks."""

from typing import Any

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, from_one_start


def reactor(set_points: bool = False) -> FieldCase:
    """Cool a stirred tank to an unstable temperature: 350 K, or a third state that never moves."""

    def rate(temperature: Any) -> Any:
        return 7.2e10 * np.exp(-8750 / temperature)

    def dynamics(x: Array, u: Array) -> Array:
        concentration, temperature, *fixed = x.T
        reaction, cooling = rate(temperature) * concentration, 2.09205 * (u[:, 0] - temperature)
        heating = 350 - temperature + 209.205 * reaction + cooling
        return columns(1 - concentration - reaction, heating, *(0 * s for s in fixed))

    def cost(x: Array, u: Array) -> Array:
        wanted = x[:, 2] if set_points else 350
        holding = wanted - (350 - wanted + 209.205 / (1 + 1 / rate(wanted))) / 2.09205
        return (x[:, 1] - wanted) ** 2 + 0.05 * (u[:, 0] - holding) ** 2

    problem = Problem(
        dynamics=dynamics,
        cost=cost,
        states=[Interval(0, 1), Interval(310, 400), *[Interval(340, 365)] * set_points],
        controls=[Interval(270, 330)],
        discount_rate=0.2,
        start=[(0.3, 0.7), (335, 355), *[(340, 365)] * set_points],
    )
    if not set_points:
        return FieldCase(problem, {(0.7, 335): 29.578, (0.3, 355): 3.6597})
    costs = {350: 0, 345: 2.5608, 340: 10.032, 365: 29.987}
    return FieldCase(problem, {(0.5, 350, wanted): best for wanted, best in costs.items()})


def batch_reactor() -> FieldCase:
    """A turns into B, and B into waste. The control is the temperature."""

    def dynamics(x: Array, u: Array) -> Array:
        made = 4000 * np.exp(-2500 / u[:, 0]) * x[:, 0] ** 2
        return columns(-made, made - 620_000 * np.exp(-5000 / u[:, 0]) * x[:, 1])

    return from_one_start(
        (1, 0),
        0.610802,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 1],
        states=[Interval(0, 1)] * 2,
        controls=[Interval(298, 398)],
        horizon=1,
    )


def catalyst_mixing() -> FieldCase:
    """Blend two catalysts along a tube, mostly on a singular arc (Jackson 1968, as in COPS)."""

    def dynamics(x: Array, u: Array) -> Array:
        made = u[:, 0] * (x[:, 0] - 10 * x[:, 1])
        return columns(-made, made - (1 - u[:, 0]) * x[:, 1])

    return from_one_start(
        (1, 0),
        0.048056,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: 1 - x[:, 0] - x[:, 1],
        states=[Interval(0, 1)] * 2,
        controls=[Interval(0, 1)],
        horizon=1,
    )


def stirred_tank() -> FieldCase:
    """It has a second optimum, which costs 0.2444 and traps local methods (Luus 2000)."""

    def dynamics(x: Array, u: Array) -> Array:
        heat, excess = x[:, 0], x[:, 1]
        reaction = (excess + 0.5) * np.exp(25 * heat / (heat + 2))
        return columns(reaction - (2 + u[:, 0]) * (heat + 0.25), 0.5 - excess - reaction)

    return from_one_start(
        (0.09, 0.09),
        0.133094,
        dynamics=dynamics,
        cost=lambda x, u: (x[:, :2] ** 2).sum(1) + 0.1 * u[:, 0] ** 2,
        states=[Interval(-0.2, 0.5), Interval(-0.5, 0.2)],
        controls=[Interval(0, 5)],
        horizon=0.78,
    )


def fed_batch() -> FieldCase:
    """Feed a yeast culture so that it secretes the most protein (Park and Ramirez 1988)."""

    def dynamics(x: Array, u: Array) -> Array:
        (secreted, protein, cells, sugar, volume, _), feed = x.T, u[:, 0]
        growth, dilution = 21.87 * sugar / (sugar + 0.4) / (sugar + 62.5), feed / volume
        return columns(
            4.75 * growth / (0.12 + growth) * (protein - secreted) - dilution * secreted,
            sugar * np.exp(-5 * sugar) / (0.1 + sugar) * cells - dilution * protein,
            (growth - dilution) * cells,
            dilution * (20 - sugar) - 7.3 * growth * cells,
            feed,
        )

    return from_one_start(
        (0, 0, 1, 5, 1),
        32.695,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 0] * x[:, 4],
        states=[*[Interval(0, 4)] * 3, Interval(0, 10), Interval(1, 20)],
        controls=[Interval(0, 2)],
        horizon=15,
    )


def double_tank() -> FieldCase:
    """Fill the lower of two tanks to a level, with a valve of two settings (Sager's library)."""

    def dynamics(x: Array, u: Array) -> Array:
        upper, lower = np.sqrt(x[:, :2]).T
        return columns(u[:, 0] - upper, upper - lower)

    return from_one_start(
        (2, 2),
        4.7313,
        dynamics=dynamics,
        cost=lambda x, u: 2 * (x[:, 1] - 3) ** 2,
        states=[Interval(0.5, 4.5)] * 2,
        controls=[Choices([1, 2])],
        horizon=10,
    )

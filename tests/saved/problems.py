"""The problems that the files beside this one were saved from. Neither may ever change.

`HJBPINN-open-1.zip` is that agent on `PROBLEMS["open"]`, as written by the code of format 1.
The `.json` of the same name holds what that code answered after loading it.
"""

import numpy as np

from ctrl_envs import Choices, Interval, Problem


def open_edges(**changes):
    """The root is undefined beyond x[0] = 1.3, so that side has less padding than the others."""
    parts = {
        "dynamics": lambda x, u: np.stack([x[:, 1], u[:, 0] - np.sin(x[:, 0])], 1),
        "cost": lambda x, u: (x**2).sum(1) * np.sqrt(1.3 - x[:, 0]) + u[:, 0] ** 2,
        "states": [Interval(-1, 1, "open")] * 2,
        "controls": [Interval(-3, 3)],
        "discount_rate": 0.5,
    }
    return Problem(**parts | changes)


def noise():
    return Problem(
        dynamics=lambda w, u: w * (0.02 + 0.04 * u[:, 1:] - u[:, :1]),
        diffusion=lambda w, u: (0.2 * u[:, 1:] * w)[:, :, None],
        reward=lambda w, u: -1 / (u[:, 0] * w[:, 0]),
        states=[Interval(0.5, 2, "open")],
        controls=[Interval(0.005, 0.2), Interval(0, 1.5)],
        discount_rate=0.05,
    )


def horizon():
    return Problem(
        dynamics=lambda x, u: u,
        cost=lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(-1, 1)],
        controls=[Interval(-2, 2)],
        discount_rate=0,
        horizon=1,
        final_reward=lambda x: -2 * x[:, 0] ** 2,
    )


def undiscounted():
    """It never ends, so V is the shortfall on the way to rest."""
    return Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: 3 - x[:, 0] ** 4 - x[:, 0] ** 2 - u[:, 0] ** 2,
        states=[Interval(-1, 1)],
        controls=[Interval(-2, 2)],
        discount_rate=0,
    )


def waiting():
    """With no discount and free waiting, the default duration sets a discount."""
    return Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: np.zeros(len(x)),
        states=[Interval(0, 1, "exit")],
        controls=[Choices([-1, 0, 1])],
        discount_rate=0,
        exit_reward=lambda x: 1 + x[:, 0],
    )


def stiff():
    return Problem(
        dynamics=lambda x, u: np.stack([x[:, 1] - x[:, 0] ** 3, 1000 * (u[:, 0] - x[:, 1])], 1),
        cost=lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(-1, 1)] * 2,
        controls=[Interval(-1, 1)],
        discount_rate=0.5,
    )


PROBLEMS = {"open": open_edges} | {
    make.__name__: make for make in (noise, horizon, undiscounted, waiting, stiff)
}

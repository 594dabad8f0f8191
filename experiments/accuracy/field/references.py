"""Each field case's optimum, remade by IPOPT, a closed form or finite differences."""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import solve_banded

from ctrl_envs.common import Array
from experiments.accuracy.field.transcription import Hint, optimum
from experiments.problems.field import FIELD, FieldCase, number

HINTS = {
    1: Hint((0, -1)),
    2: Hint((0, 0), growth=20, mixture=(-2, 0, 2)),
    4: Hint((100, 2, 0)),
    5: Hint((0.35, 0), 2000, 6, growth=20),
    6: Hint((0.35, 0), 2000, 6, growth=20),
    7: Hint((0, 0), 7, 16, mixture=(-2, 0, 2)),
    8: Hint((0, 0, 0, 0), 4, 24, growth=5),
    9: Hint((0.5, 350), 8, growth=10),
    10: Hint((0.5, 350, 350), 8, growth=10),
    11: Hint((1.5, 0, 0), 3, 24),
    12: Hint((1,)),
    13: Hint((math.pi, 0, 0), 5),
    14: Hint((10, 5, 10), 2),
    15: Hint((0.3, 0.6), growth=20),
    21: Hint((0, 0)),
    22: Hint((0.9, 0.05)),
    23: Hint((1.013, 0, 0.6)),
    24: Hint((1, 1), mixture=(0, 1)),
    25: Hint((0, 0), 3.5),
    26: Hint((0.05, -0.1)),
    27: Hint((0, 0), 6, 4),
    28: Hint((0, 0), 4),
    31: Hint((0, 0)),
    32: Hint((2.3, 2.5, 2.6, 0.1, 14)),
    34: Hint((-0.2, 0)),
    36: Hint((5, 45, 0), 0.5),
    37: Hint((15, 40)),
    38: Hint((0, 0, 0), growth=5),
    41: Hint((1.5, 0, 0.8)),
    42: Hint((0.4,)),
    44: Hint((0, 0, 0), 20, growth=20),
    45: Hint((3, 3), mixture=(1, 2)),
    46: Hint((0.6, 0.9), mixture=(-1, 0, 1)),
    47: Hint((0, 0, 2), guesses=8),
    48: Hint((2, 1), 8, 4),
}


def long_horizon(case: FieldCase) -> Array:
    """V = px² + qx + r, whose coefficients are integrated back from the horizon."""

    def rates(_: float, y: Array) -> list[float]:
        p, q, _ = y
        return [0.5 - 2 * p - 2 * p * p, -q - 2 * p * q, -q * q / 2]

    run = solve_ivp(rates, (0, case.problem.horizon), [50, -100, 50], rtol=1e-10, atol=1e-12)
    return np.polyval(run.y[:, -1], case.starts[:, 0])


def battery(case: FieldCase) -> Array:
    """Explicit differences, upwind in the charge. Two grids cancel the first-order error."""

    def solve(cells: int) -> float:
        (de, dp), steps = (4 / cells, 2), 30 * cells
        charge, price = np.linspace(0, 4, cells + 1)[:, None], np.arange(-40.0, 141, dp)
        v, dt = 40 * charge + 0 * price, 24 / steps
        for hour in 24 - dt * (np.arange(steps) + 0.5):
            worth = np.diff(v, axis=0) / de - price  # of a unit of charge, less its price
            gains = np.zeros((2, *v.shape))
            for gain, sign in ((gains[0, :-1], 1), (gains[1, 1:], -1)):  # it cannot pass a wall
                u = (sign * worth / 4).clip(0, 1)
                gain[:] = sign * worth * u - 2 * u * u
            drift = 0.3 * (50 - 20 * math.sin(2 * math.pi * hour / 24) - price)
            bend = np.pad(np.diff(v, 2, axis=1), [(0, 0), (1, 1)]) / dp**2
            v = v + dt * (gains.max(0) + drift * np.gradient(v, dp, axis=1) + 50 * bend)
        return float(np.interp(case.starts[0, 1], price, v[0]))

    return np.array([2 * solve(200) - solve(100)])


def default(case: FieldCase) -> Array:
    """Leland's (1994) closed form, with smooth pasting at the point of default."""
    rho, coupon, x = 0.02, 0.04, case.starts[:, 0]
    power = math.sqrt(0.25 + 2 * rho / 0.1**2) - 0.5
    boundary = coupon * power / (1 + power)
    return (x - coupon + (coupon - boundary) * (boundary / x) ** power) / rho


def advertising(case: FieldCase) -> Array:
    """V is linear, so the noise adds nothing to it."""
    slope = np.roots([1 / 4, 0.1 + 0.5, -1]).max()
    return slope * case.starts[:, 0] + slope**2 / 4 / 0.1


def shallow_lake(case: FieldCase) -> Array:
    """Implicit upwind differences. The best load is -1/V', or else the one that holds the level."""
    x, step = np.linspace(0, 2.5, 2501, retstep=True)
    loss = 0.65 * x - x**2 / (1 + x**2)
    v, holding = -(x**2), loss.clip(0.01, 1)
    for _ in range(3000):
        slopes = np.diff(v) / step
        loads = (-1 / np.minimum(slopes, -1)).clip(min=0.01)
        u = np.array([np.append(loads, holding[-1]), np.append(holding[0], loads), holding])
        up, down = (np.maximum(sign * (u - loss), 0) / step for sign in (1, -1))
        rates = np.log(u) + up * np.diff(v, append=v[-1]) - down * np.diff(v, prepend=v[0])
        u, up, down = (a[rates.argmax(0), np.arange(len(x))] for a in (u, up, down))
        bands = np.array([np.roll(-up, 1), 1 + 0.03 + up + down, np.roll(-down, -1)])
        v = solve_banded((1, 1), bands, np.log(u) - x**2 / 2 + v)
    return np.interp(case.starts[:, 0], x, v)


def renewable_resource(case: FieldCase) -> Array:
    """Pindyck's closed form, V = φ (1/x + r/ρ) at a capacity of 1."""
    growth, rho = 0.5, 0.05
    phi = np.roots([(growth + rho - 0.1**2) ** 2, -4, -4 * 5]).max()
    return phi * (1 / case.starts[:, 0] + growth / rho)


OTHERS: dict[int, Callable[[FieldCase], Array]] = {3: long_horizon, 16: battery, 17: default}
OTHERS |= {33: advertising, 35: shallow_lake, 43: renewable_resource}


def remake(name: str) -> dict[str, list[float]]:
    case, key = FIELD[name](), number(name)
    best = OTHERS[key](case) if key in OTHERS else optimum(case.problem, HINTS[key], case.starts)
    return {"best": [*map(float, best)]}

"""Redraw the figures of both papers, and what viscosity buys."""

from experiments.papers import eikonal, gridworld, rocket, schedulers, viscosity
from experiments.runner.pool import command_line

PARTS = {
    "rocket": lambda options: rocket.draw(options.out),
    "eikonal": lambda options: eikonal.draw(options.out),
    "gridworld": lambda options: gridworld.draw(options.out),
    "schedulers": schedulers.draw,
    "viscosity": viscosity.falling,
    "ablation": viscosity.ablation,
}

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        PARTS[name](options)

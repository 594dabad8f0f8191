"""How the state moves: one transition, with its drift, noise and edges, and its backup."""

from .landing import Bridge, Landing, land
from .transition import (
    Backup,
    Method,
    Noise,
    Step,
    annuity,
    diffuse,
    draw_noise,
    drift,
    refuse_nan,
    step,
)

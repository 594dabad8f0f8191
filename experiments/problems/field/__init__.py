"""Public benchmarks and everyday jobs, stated as a new user would state them.

They come from the examples and trackers of OptimalControl.jl (1), InfiniteOpt.jl (2), dymos (3),
python-control (4), GEKKO (13, 15), opty (14) and EconPDEs.jl (17), and from papers and textbooks.
The boxes, the sizes of the targets and the penalties are ours.
`experiments.accuracy.field.references` remakes each optimum.
"""

from collections.abc import Callable
from functools import partial

from . import abstract, economics, mechanics, populations, processes, vehicles
from .case import FieldCase

__all__ = ["FIELD", "FieldCase", "number"]

FIELD: dict[str, Callable[[], FieldCase]] = {
    # The defaults were developed on these,
    "1 Bryson–Denham": abstract.bryson_denham,
    "2 cubed force": abstract.cubed_force,
    **{f"3 horizon of {t}": partial(abstract.long_horizon, t) for t in (10, 100, 1000)},
    "4 lane change": vehicles.lane_change,
    "5 epidemic": populations.epidemic,
    "5 epidemic, one start": partial(populations.epidemic, (0.99, 0.001)),
    "6 outbreak": partial(populations.epidemic, populations.OUTBREAK),
    "7 hanging pendulum": mechanics.hanging_pendulum,
    "8 Furuta pendulum": mechanics.furuta,
    "9 reactor": processes.reactor,
    "10 set-points": partial(processes.reactor, set_points=True),
    "11 parking": vehicles.parking,
    "12 two ends": abstract.two_ends,
    "13 Jennings": vehicles.jennings,
    "14 brachistochrone": mechanics.brachistochrone,
    "15 batch reactor": processes.batch_reactor,
    "16 battery": economics.battery,
    "17 default": economics.default,
    # these were used to find faults,
    "21 Van der Pol": abstract.van_der_pol,
    "22 catalyst mixing": processes.catalyst_mixing,
    "23 Goddard's rocket": vehicles.goddard,
    "24 fishing": populations.fishing,
    "25 Fuller": abstract.fuller,
    "26 stirred tank": processes.stirred_tank,
    "27 Zermelo": vehicles.zermelo,
    "28 moon landing": vehicles.moon_landing,
    "31 Rayleigh": abstract.rayleigh,
    "32 fed batch": processes.fed_batch,
    "33 advertising": economics.advertising,
    "34 moving limit": abstract.moving_limit,
    "35 shallow lake": economics.shallow_lake,
    "36 particle steering": mechanics.particle_steering,
    "37 insect colony": populations.insect_colony,
    "38 Robbins": abstract.robbins,
    # and nothing was tuned on these.
    "41 orbit raising": vehicles.orbit_raising,
    "42 chemotherapy": populations.chemotherapy,
    "43 renewable resource": economics.renewable_resource,
    "44 stall recovery": vehicles.stall_recovery,
    "45 double tank": processes.double_tank,
    "46 three modes": abstract.three_modes,
    "47 Yeo": abstract.yeo,
    "48 dielectrophoresis": mechanics.dielectrophoresis,
}


def number(name: str) -> int:
    """The one that a case shares with its variants."""
    return int(name.split()[0])

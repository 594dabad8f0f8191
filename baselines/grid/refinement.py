"""How wrong a grid is, as a coarser one shows, and which grid to try next."""

import numpy as np

from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme, control_count
from baselines.grid.surface import Surface
from baselines.grid.table import Table, bytes_needed
from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.problem import Domain, FiniteControls
from ctrl_envs.verdict import Stakes, stakes_of, usual_starts

ACCURACY = 0.01  # of what is at stake
FIRST_NODES, FIRST_CELLS = 4000, 256  # at most: in all, and on an axis
MAX_NODES, MAX_CELLS, MAX_BYTES = 1_100_000, 4096, 10**9
SCAN = 6  # listed controls that take as long as a scan of the control set
GROWTH = 4  # in the number of nodes, from one grid to the next
LEAST_GROWTH = 1.25  # on each axis, or comparing two grids would not show that axis's error
STARTS, STEPS = 256, 1000


class Probes:
    """Some of the problem's starts, by which a V is judged."""

    def __init__(self, survey: Survey) -> None:
        self.survey, rng = survey, np.random.default_rng(0)
        drawn, others = np.split(survey.starts(rng, STARTS), 2)
        self.x = np.vstack([drawn, usual_starts(survey, others, rng)])  # not all at the goal

    def stakes(self, values: Array) -> Stakes:
        return stakes_of(self.survey, values, 0 * values, np.arange(STARTS))

    def gaps(self, before: Array, after: Array) -> Array:
        """As shares of what is at stake."""
        return abs(after - before) / self.stakes(after).each

    def error(self, coarse: Surface, fine: Surface) -> float:
        """Richardson's estimate for the finer V, if errors go as the spacing.

        It holds at four starts in five, since no grid resolves a jump in V.
        """
        ratio = (fine.mesh.cells / coarse.mesh.cells).prod() ** (1 / len(fine.mesh.cells))
        gaps = self.gaps(coarse.read(self.x).value, fine.read(self.x).value)
        return float(np.quantile(gaps, 0.8) / (ratio - 1))


def first_mesh(domain: Domain) -> Mesh:
    return Mesh.of(domain, np.full(domain.size, min(FIRST_NODES ** (1 / domain.size), FIRST_CELLS)))


def ladder(mesh: Mesh) -> list[Mesh]:
    """Ever finer grids that end with this one. There are two at least, unless it is tiny."""
    coarser = Mesh(mesh.domain, np.minimum(Mesh.of(mesh.domain, mesh.cells / 2).shape, mesh.shape))
    if coarser.size == mesh.size:
        return [mesh]
    return [*(ladder(coarser) if coarser.size > FIRST_NODES else [coarser]), mesh]


def budget(scheme: Scheme) -> float:
    """The most nodes for a default grid. There are fewer if each takes more work."""
    problem = scheme.problem
    cheap = problem.scales.form.parabolic or isinstance(problem.control_set, FiniteControls)
    work = (control_count(problem, scheme.points) + (0 if cheap else SCAN)) / 4
    each = bytes_needed(problem, scheme.mesh, scheme.points) / scheme.mesh.size
    return min(MAX_NODES / max(work, 1), MAX_BYTES / each)


def finer(table: Table, probes: Probes) -> Mesh | None:
    """The next grid, or None if little can be gained within the budget.

    Interpolating along each axis adds an error that goes as the cube of its spacing. For a given
    number of nodes their sum is least when they are equal.
    """
    mesh, most = table.scheme.mesh, budget(table.scheme)
    # A last grid that was much like the one before would be wasted.
    nodes = most if most < 2 * GROWTH * mesh.size else GROWTH * mesh.size
    wanted = np.cbrt(_roughness(table, probes) + 1e-300)
    growths = np.geomspace(1, 64, 400)[:, None] * wanted / wanted.max()
    least = np.maximum(LEAST_GROWTH * mesh.cells, mesh.cells + 2)
    options = np.minimum((growths * mesh.cells).clip(least, GROWTH * mesh.cells), MAX_CELLS)
    sizes = (options + 1).prod(1)
    options = options[sizes <= np.clip(2 * sizes[0], nodes, most)]
    found = Mesh.of(mesh.domain, options[-1]) if len(options) else mesh
    return found if found.size > 1.5 * mesh.size else None


def _roughness(table: Table, probes: Probes) -> Array:
    """V's fourth differences on each axis, added up along random paths of the greedy chain."""
    mesh, (vertices, weights, _) = table.scheme.mesh, table.greedy()
    onward, odds, values = table.scheme.surface.read(probes.x)
    rng, weight = np.random.default_rng(0), 1 / probes.stakes(values).each
    visits, rows = np.zeros(mesh.size), np.arange(STARTS)
    for _ in range(STEPS):
        sums = odds.cumsum(1)
        nodes = onward[rows, (sums < rng.random((STARTS, 1)) * sums[:, -1:]).sum(1)]
        np.add.at(visits, nodes, weight := weight * sums[:, -1])
        onward, odds = vertices[nodes], weights[nodes]
        if not weight.any():
            break
    v, axes = table.values.reshape(mesh.shape), range(mesh.domain.size)
    bends = (abs(np.diff(mesh.padded(v, axis, 2), 4, axis)).ravel() for axis in axes)
    return np.array([(visits @ np.sqrt(bend)) ** 2 for bend in bends])  # or a cliff would decide

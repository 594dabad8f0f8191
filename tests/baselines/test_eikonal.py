"""Travel times, distances and paths, against closed forms and a plain marching reference."""

import heapq
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq

from baselines import shortest_path, signed_distance, travel_time
from baselines.eikonal import sweeping
from experiments.papers.eikonal import as_in_the_paper, radii
from experiments.speed.eikonal import maze

seeds = st.integers(0, 2**32 - 1)


def square(n, d=2):
    x, h = np.linspace(-1, 1, n, retstep=True)
    return np.array(np.meshgrid(*[x] * d, indexing="ij")), h


def cone(shape, source, spacing=1.0, periodic=False):
    """The distance of each node from a fractional index."""
    offsets = abs(np.moveaxis(np.indices(shape), 0, -1) - source)
    offsets = np.where(periodic, np.minimum(offsets, shape - offsets), offsets)
    return np.linalg.norm(offsets * spacing, axis=-1)


def length(path, spacing=1.0):
    return np.linalg.norm(np.diff(path, axis=0) * spacing, axis=1).sum()


def visited(path, shape):
    """The nodes nearest to the path's points, and to points along its segments."""
    s = np.linspace(0, 1, 14)[:, None, None]
    points = np.vstack([path, *(s * path[1:] + (1 - s) * path[:-1])])
    return tuple((np.rint(points).astype(int) % shape).T)


def march(speed, sources, spacing, periodic):
    """Fast marching at first order, one node at a time, with a general root finder."""
    times, queue = np.full(speed.shape, np.inf), [(0.0, source) for source in sources]

    def beside(node, k):
        for c in (node[k] - 1, node[k] + 1):
            if periodic[k] or 0 <= c < speed.shape[k]:
                yield (*node[:k], c % speed.shape[k], *node[k + 1 :])

    def excess(t, a, slowness):
        return np.linalg.norm(np.maximum(t - a, 0) / spacing) - slowness

    axes = range(speed.ndim)
    while queue:
        t, node = heapq.heappop(queue)
        if times[node] == np.inf:
            times[node] = t
            for x in (x for k in axes for x in beside(node, k) if speed[x] and times[x] == np.inf):
                a = np.array([min((times[y] for y in beside(x, k)), default=np.inf) for k in axes])
                bracket = a.min(), a.min() + 2 * max(spacing) / speed[x]
                heapq.heappush(queue, (brentq(excess, *bracket, (a, 1 / speed[x])), x))
    return times


def random_problem(seed, sizes, roughness=1.0, walls=0.2):
    rng = np.random.default_rng(seed)
    d = rng.choice(list(sizes))
    shape = tuple(rng.integers(1, sizes[d], d).tolist())
    speed = np.exp(roughness * rng.normal(size=shape)) * (rng.random(shape) >= walls)
    sources = [tuple(rng.integers(0, shape).tolist()) for _ in range(rng.integers(1, 4))]
    speed[tuple(np.transpose(sources))] = 1
    return speed, sources, rng.uniform(0.3, 3, d), rng.random(d) < 0.4


@given(seeds)
def test_first_order_equals_fast_marching(seed):
    speed, sources, spacing, periodic = random_problem(seed, {1: 150, 2: 22, 3: 10})
    times = travel_time(speed, sources, spacing, periodic=periodic, order=1, factored=False)
    assert_allclose(times, march(speed, sources, spacing, periodic), rtol=1e-9)


@given(seeds)
def test_second_order_does_not_depend_on_the_order_of_the_sweeps(seed):
    speed, sources, spacing, _ = random_problem(seed, {2: 60, 3: 16}, roughness=0.5, walls=0)
    mirrored = np.subtract(speed.shape, 1) - sources[0]
    flipped = travel_time(np.flip(speed).T, mirrored[::-1], spacing[::-1])
    assert_allclose(np.flip(flipped).T, travel_time(speed, sources[0], spacing), rtol=1e-9)


@given(seeds, st.sampled_from([0.0, 1.0, 8.0]))
def test_every_reachable_node_has_a_path_however_rough_the_medium(seed, roughness):
    speed, sources, spacing, periodic = random_problem(seed, {2: 70, 3: 18}, roughness)
    times = travel_time(speed, sources, spacing, periodic=periodic)
    plain = travel_time(speed, sources, spacing, periodic=periodic, order=1, factored=False)
    assert_array_equal(times < np.inf, plain < np.inf)
    start = np.unravel_index(np.where(times < np.inf, times, -1).argmax(), times.shape)
    path = shortest_path(times, start, spacing, periodic=periodic)
    assert tuple(path[0]) == start
    assert tuple(path[-1] % speed.shape) in sources
    assert speed[visited(path, speed.shape)].all()


def test_very_fast_pockets_converge():
    """Second-order times rise as they settle, and a pocket must not rise by its own tiny steps."""
    for seed in range(20):
        speed = np.where(np.random.default_rng(seed).random((60, 60)) < 0.5, 1e12, 1.0)
        plain = travel_time(speed, (0, 0), order=1, factored=False)
        assert travel_time(speed, (0, 0)).max() == pytest.approx(plain.max(), rel=0.25)


def test_the_block_size_and_the_pauses_change_nothing(monkeypatch):
    speed = np.random.default_rng(0).uniform(0.5, 1, (20, 21, 22))
    expected = travel_time(speed, (3, 4, 5))
    monkeypatch.setattr(sweeping, "CACHED_SECTION", 0)
    monkeypatch.setattr(sweeping, "VISITS", 3)
    assert_allclose(travel_time(speed, (3, 4, 5)), expected, rtol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("source", [(2, 2, 2, 2), (2.3, 3.5, 0.9, 2)])
@pytest.mark.parametrize(  # each dimension takes several seconds to compile
    "shape", [(200,), (37, 50), (12, 17, 9), pytest.param((7, 6, 5, 8), marks=pytest.mark.accept)]
)
def test_a_point_source_at_uniform_speed_is_exact(shape, source, periodic, order):
    spacing, source = np.linspace(0.5, 2, len(shape)), source[: len(shape)]
    times = travel_time(np.full(shape, 4), source, spacing, periodic=periodic, order=order)
    assert_allclose(times, cone(shape, source, spacing, periodic) / 4, rtol=1e-11)


@given(
    seeds,
    st.lists(
        st.sampled_from([0, 1e-12, 0.05, 0.3, 0.5, 0.5 + 1e-12, 0.999]), min_size=1, max_size=3
    ),
)
def test_a_source_anywhere_in_a_cell_is_exact_and_a_path_finds_it(seed, fractions):
    rng, d = np.random.default_rng(seed), len(fractions)
    shape, spacing, periodic = rng.integers(3, 14, d), rng.uniform(0.3, 3, d), rng.random(d) < 0.4
    source = rng.integers(shape - 1 + periodic) + fractions
    times = travel_time(np.ones(shape), source, spacing, periodic=periodic)
    assert_allclose(times, cone(shape, source, spacing, periodic), rtol=1e-10)
    end = shortest_path(times, rng.random(d) * (shape - 1), spacing, periodic=periodic)[-1]
    # Near a node, the place of the source is a square root of rounding errors.
    assert_allclose((end - source + shape / 2) % shape, shape / 2, atol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("fraction", [0.2, 0.7])
def test_a_source_on_the_seam_of_a_short_axis_is_exact(n, fraction):
    source, periodic = (n - 1 + fraction, 4.4), (True, False)
    times = travel_time(np.ones((n, 12)), source, periodic=periodic)
    assert_allclose(times, cone((n, 12), source, 1, periodic), rtol=1e-11)


def test_a_source_between_nodes_is_exact_beside_a_wall_and_does_not_leak_through_one():
    speed = np.ones((20, 20))
    speed[11] = 0
    assert_allclose(travel_time(speed, (10.4, 5.3))[:11], cone((11, 20), (10.4, 5.3)), rtol=1e-11)
    sealed = travel_time(1 - np.eye(20)[::-1], (9.4, 9.4))
    assert_array_equal(sealed < np.inf, np.indices((20, 20)).sum(0) < 19)


def test_a_corner_of_one_source_s_cell_is_reached_sooner_from_another():
    times = travel_time(np.ones((4, 9)), [(1.5, 4), (2, 6)], spacing=(100, 1))
    assert_allclose(times[2], abs(np.arange(9) - 6))
    assert_allclose(travel_time(np.ones(6), [2.25, 2.5, 3]), [2.25, 1.25, 0.25, 0, 1, 2])


def test_a_node_follows_the_wave_that_reaches_it_first_and_not_its_earliest_neighbour():
    times = travel_time(np.ones((80, 80)), [(40, 40), (41, 42)], (100, 1))
    assert times[39, 42] == pytest.approx(np.hypot(100, 2), rel=0.01)


@given(seeds, st.sampled_from([1, 5, 20, 100]), st.booleans())
def test_crowded_sources_are_no_worse_for_unequal_spacings(seed, ratio, between):
    rng = np.random.default_rng(seed)
    sources = rng.integers(12, 20, (4, 2)) + between * rng.random((4, 2))
    spacing = rng.permutation([ratio, 1])
    exact = np.min([cone((30, 30), source, spacing) for source in sources], 0)
    # First order, at one node from two sources, is 29% short.
    assert_allclose(travel_time(np.ones((30, 30)), sources, spacing), exact, rtol=0.35)


@given(seeds, st.sampled_from([0.0, 1.0, 8.0]))
def test_paths_reach_sources_between_nodes_however_rough_the_medium(seed, roughness):
    speed, nodes, spacing, periodic = random_problem(seed, {1: 30, 2: 40, 3: 12}, roughness)
    shape, rng = np.array(speed.shape), np.random.default_rng(seed)
    sources = nodes + rng.uniform(-0.5, 0.5, np.shape(nodes))
    sources = np.where(periodic, sources % shape, sources.clip(0, shape - 1))
    times = travel_time(speed, sources, spacing, periodic=periodic)
    assert_array_equal(times < np.inf, travel_time(speed, nodes, periodic=periodic) < np.inf)
    start = np.unravel_index(np.where(times < np.inf, times, -1).argmax(), times.shape)
    for given_sources, within in ((sources, 1e-12), (None, 1.5)):
        path = shortest_path(times, start, spacing, periodic=periodic, sources=given_sources)
        assert tuple(path[0]) == start
        assert abs((path[-1] - sources + shape / 2) % shape - shape / 2).max(1).min() < within
        assert speed[visited(path, shape)].all()


def test_paths_are_straight_to_sources_on_and_between_nodes():
    sources = [(10.3, 12.6), (70.5, 30.5), (40, 75)]
    times = travel_time(np.ones((90, 90)), sources)
    for start, source in zip([(0, 45), (89, 3.2), (12, 89)], sources, strict=True):
        path = shortest_path(times, start)
        assert_allclose(path[[0, -1]], [start, source], atol=1e-9)
        assert length(path) == pytest.approx(length(path[[0, -1]]), rel=5e-3)


@pytest.mark.parametrize(
    "sources", [[(10, 12), (70, 30), (40, 75)], [(10.3, 12.6), (70.5, 30), (40, 75)]]
)
def test_each_of_several_point_sources_is_factored(sources):
    cones = np.sort([cone((90, 90), source) for source in sources], axis=0)
    error = abs(travel_time(np.ones((90, 90)), sources) - cones[0])
    assert error[cones[1] - cones[0] > 4].max() < 1e-3
    assert error.max() < 0.35  # of a cell, where two waves meet


def gradient_errors(n, d=2, shift=0.0, **options):
    """About a point source `shift` nodes from the centre on each axis, at speed 2 + y."""
    x, h = square(n, d)
    exact = np.arccosh(1 + ((x - shift * h) ** 2).sum(0) / (2 * (2 + shift * h) * (2 + x[1])))
    return abs(travel_time(2 + x[1], (n // 2 + shift,) * d, h, **options) - exact)


def test_the_plain_scheme_has_the_known_errors_in_a_speed_gradient():
    errors = [gradient_errors(n, order=1, factored=False).max() for n in (101, 201, 401)]
    assert errors == pytest.approx([0.01747, 0.009865, 0.005518], rel=1e-3)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("d", "n"), [(2, 100), (3, 30)])
def test_factoring_restores_the_order(d, n, order):
    coarse, fine = (gradient_errors(m + 1, d, order=order).mean() for m in (n, 2 * n))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.2)


@pytest.mark.parametrize("shift", [0.05, 0.3, 0.5, -0.2])
@pytest.mark.parametrize(("d", "n"), [(2, 100), (3, 30)])
def test_a_source_between_nodes_is_as_accurate_as_one_on_a_node(d, n, shift):
    coarse, fine = (gradient_errors(m + 1, d, shift).mean() for m in (n, 2 * n))
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.2)
    assert fine < 1.4 * gradient_errors(2 * n + 1, d).mean()


def test_a_plane_source_converges_at_second_order():
    def error(n):
        x, h = square(n)
        return abs(travel_time(2 + x[1], x[1] == -1, h) - np.log(2 + x[1])).max()

    assert np.log2(error(101) / error(201)) == pytest.approx(2, abs=0.1)


def test_a_thick_source_and_a_thin_slow_wall_cost_what_they_should():
    speed = np.ones(20)
    speed[10] = 0.01
    expected = np.cumsum(np.where(np.arange(20) < 4, 0, 1 / speed))
    assert_allclose(travel_time(speed, np.arange(20) < 4), expected)
    assert_allclose(travel_time([1e-6, 1, 1, 1], 0), [0, 1, 2, 3])


def test_the_papers_errors_on_the_circle():
    errors = [abs(as_in_the_paper(n) - (radii(n)[0] - 1)).max() for n in (64, 128, 256, 512)]
    assert errors == pytest.approx([0.04919, 0.02397, 0.01197, 0.005965], rel=1e-3)


@pytest.mark.parametrize("d", [2, 3])
def test_a_maze_with_thousands_of_turns(d):
    speed = maze({2: 200, 3: 32}[d], d, 2, np.random.default_rng(0))
    times = travel_time(speed, (0,) * d)
    assert_array_equal(times < np.inf, speed > 0)
    end = np.unravel_index(np.where(speed > 0, times, 0).argmax(), speed.shape)
    corridor = set(zip(*visited(shortest_path(times, end), speed.shape), strict=True))
    assert len(corridor) > 2000
    assert times[end] == pytest.approx(len(corridor) - 1)


@pytest.fixture(scope="module")
def walled():
    """A wall across the middle, and a sealed room around the node (50, 50)."""
    wall = np.zeros((401, 401), bool)
    wall[200, 100:301] = wall[30:71, 30:71] = True
    wall[31:70, 31:70] = False
    return wall, travel_time(np.ones(wall.shape), [(100, 200)], 0.005, obstacles=wall)


def test_walls_as_a_mask_or_as_zero_speed(walled):
    wall, times = walled
    assert_array_equal(travel_time(1.0 * ~wall, [(100, 200)], 0.005), times)
    masked = np.ma.masked_invalid(np.where(wall, np.nan, 1))
    assert_array_equal(travel_time(masked, [(100, 200)], 0.005), times)
    assert times[300, 200] == pytest.approx(2**0.5, rel=0.02)
    unreachable = wall.copy()
    unreachable[30:71, 30:71] = True
    assert_array_equal(times == np.inf, unreachable)


def test_masks_are_honoured_in_lists_and_in_masks_made_from_them():
    field = np.ma.masked_equal([[1, 2, 9, 1, 1]], 9)
    expected = [[0, 0.5, np.inf, np.inf, np.inf]]
    for speed in (field, list(field), [list(field[0])]):
        assert_allclose(travel_time(speed, (0, 0), order=1, factored=False), expected)
    assert_allclose(travel_time(field, (0, 0), obstacles=field > 5, factored=False), expected)
    assert_allclose(travel_time(np.ones((1, 5)), field > 1), [[1, 0, 1, 2, 3]])
    assert_allclose(signed_distance(list(field - 1.5)), [[-0.5, 0.5, np.inf, -np.inf, -np.inf]])
    with pytest.raises(ValueError, match="obstacle"):
        shortest_path(list(field), (0, 2))


def test_a_path_goes_round_the_wall(walled):
    wall, times = walled
    path = shortest_path(times, (300, 200), 0.005)
    assert path[[0, -1]].tolist() == [[300, 200], [100, 200]]
    assert not wall[visited(path, wall.shape)].any()
    assert length(path, 0.005) == pytest.approx(2**0.5, rel=0.02)
    assert shortest_path(times, (100, 200)).tolist() == [[100, 200]]


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ((50, 50), "sealed off"),
        ((200, 200), "obstacle"),
        ((401, 0), "off the grid"),
        ((-1, 0), "off the grid"),
        ((np.nan, 0), "finite"),
        ((1, 2, 3), "2 entries"),
        (np.ma.masked_equal([1, 2], 2), "start has masked"),
    ],
)
def test_impossible_paths_raise(walled, start, cause):
    with pytest.raises(ValueError, match=cause):
        shortest_path(walled[1], start)


def test_times_with_a_false_minimum_or_nan_raise():
    with pytest.raises(ValueError, match="no neighbour is earlier"):
        shortest_path([0, 3, 2, 2, 4], 4)
    dented = travel_time(np.ones((40, 40)), (0, 0))
    dented[30, 30] -= 5
    with pytest.raises(ValueError, match="no neighbour is earlier"):
        shortest_path(dented, (30, 30))
    for source in (5, 5.5):  # the seam is left out
        with pytest.raises(ValueError, match="same periodic axes"):
            shortest_path(travel_time(np.ones(40), source, periodic=True), 35)
    with pytest.raises(ValueError, match="and sources"):
        shortest_path(travel_time(np.ones(40), 5.5), 35, sources=20.5)
    with pytest.raises(ValueError, match="nan"):
        shortest_path([0, np.nan, 2], 2)


def test_a_path_is_straight_with_unequal_spacing_and_across_a_seam():
    options = {"spacing": (0.5, 2), "periodic": (True, False)}
    path = shortest_path(
        travel_time(np.ones((300, 60)), (20, 5), **options), (230.3, 50.6), **options
    )
    assert path[[0, -1]].tolist() == [[230.3, 50.6], [320, 5]]
    assert length(path, (0.5, 2)) == pytest.approx(length(path[[0, -1]], (0.5, 2)), rel=2e-3)


def test_a_path_in_a_speed_gradient_is_an_arc():
    x, h = square(201)
    path = shortest_path(travel_time(2 + x[1], (100, 100), h), (200, 100), h) * h - 1
    assert_allclose(np.hypot(*(path - [0.5, -2]).T), np.hypot(0.5, 2), atol=h / 2)


@pytest.mark.parametrize(("d", "n", "order"), [(2, 100, 1), (2, 100, 2), (3, 40, 2)])
def test_signed_distance_converges_at_its_order(d, n, order):
    def error(n):
        x, h = square(n, d)
        r = np.linalg.norm(x - 0.013, axis=0)
        phi = (r**2 - 0.36) * np.exp(x[0])  # far from a distance
        return abs(signed_distance(phi, h, order=order) - (r - 0.6))[r > 0.3].mean()

    assert np.log2(error(n) / error(2 * n)) == pytest.approx(order, abs=0.25)


def test_signed_distance_finds_a_plane_between_the_nodes():
    i, j = np.indices((40, 30))
    exact = 0.6 * 0.5 * i + 0.8 * 2 * j - 29.37
    middle = np.s_[15:25, 13:17]  # the nearest point of the plane is on the grid
    for scale in (1e-200, 1, 1e200):
        assert_allclose(signed_distance(scale * exact, (0.5, 2))[middle], exact[middle], atol=1e-3)


def test_signed_distance_with_zeros_jumps_seams_and_obstacles():
    assert_allclose(signed_distance([-5, 0, 0, 7, 9]), [-1, 0, 0, 1, 2])
    assert_allclose(signed_distance([1, -1, 1, 1, 1, 1]), [0.5, -0.5, 0.5, 1.5, 2.5, 3.5])
    assert_allclose(signed_distance([-1, -1, 1, 1, 1], periodic=True), [-0.5, -0.5, 0.5, 1.5, 0.5])
    walls = [False, True, False, False, False, True, False]
    distance = signed_distance([-9, np.nan, -1, 3, 7, 9, 9], obstacles=walls)
    assert_allclose(distance, [-np.inf, np.inf, -0.25, 0.75, 1.75, np.inf, np.inf])


@given(seeds)
def test_signed_distance_keeps_the_sign_and_is_odd(seed):
    rng = np.random.default_rng(seed)
    phi = rng.normal(size=(25, 20)).cumsum(0)
    distance = signed_distance(phi)
    assert_array_equal(np.sign(distance), np.sign(phi))
    assert_allclose(signed_distance(-phi), -distance)


def test_a_spacing_for_each_axis():
    times = travel_time(np.ones((5, 5)), [(0, 0)], spacing=(0.5, 2))
    assert [times[4, 0], times[0, 4]] == pytest.approx([2, 8])


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_units_do_not_matter(scale):
    speed = np.random.default_rng(0).uniform(1, 2, (20, 30))
    assert_allclose(
        travel_time(speed / scale, (3, 4), scale), scale**2 * travel_time(speed, (3, 4))
    )


def test_any_layout_gives_the_same_result_and_is_unchanged():
    clean = np.random.default_rng(0).integers(1, 9, (20, 30)).astype(float)
    frozen = clean.copy()
    frozen.flags.writeable = False
    forms = [clean.copy(), clean.T.copy().T, clean.repeat(2, 1)[:, ::2], frozen, clean.tolist()]
    forms += [clean.astype(kind) for kind in (np.uint8, int, np.float32, ">f8")]
    for form in forms:
        assert_array_equal(travel_time(form, (3, 4)), travel_time(clean, (3, 4)))
        assert_array_equal(form, clean)
    assert forms[0].flags.writeable
    phi = np.asfortranarray(clean - 4)
    assert_array_equal(signed_distance(phi), signed_distance((clean - 4).tolist()))
    assert_array_equal(phi, clean - 4)


def test_every_way_to_give_the_sources():
    speed, mask = np.ones((6, 9)), np.zeros((6, 9), bool, order="F")
    mask[1, 2] = mask[4, 7] = True
    expected = travel_time(speed, [(1, 2), (4, 7)])
    for sources in (mask, mask.tolist(), np.argwhere(mask), ((4.0, 7.0), (1, 2), (1, 2))):
        assert_array_equal(travel_time(speed, sources), expected)
    assert_allclose(travel_time([1, 1, 1, 1, 1], [0, 4]), [0, 1, 2, 1, 0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"speed": [[1, 1, 1], [1, -1, 1]]}, r"-1.0 at \(1, 1\)"),
        ({"speed": [[1, 1, np.nan], [1, 1, 1]]}, r"nan at \(0, 2\)"),
        ({"speed": np.full((2, 3), np.inf)}, "finite"),
        ({"speed": np.ones((2, 3), complex)}, "real number"),
        ({"speed": 1.0}, "for each node"),
        ({"speed": np.ones((0, 3))}, "for each node"),
        ({"speed": [[1, 1], [1]]}, "equal length"),
        ({"speed": np.zeros((2, 3))}, "inside an obstacle"),
        ({"sources": []}, "no sources"),
        ({"sources": np.zeros((2, 3), bool)}, "no sources"),
        ({"sources": np.ones((3, 2), bool)}, r"mask of shape \(2, 3\)"),
        ({"sources": np.eye(2, 3, dtype=int)}, "astype"),
        ({"sources": np.nonzero(np.eye(2, 3))}, "argwhere"),
        ({"sources": [(0, 0, 0)]}, "2 entries"),
        ({"sources": [(0, 0), (1,)]}, "2 entries"),
        ({"sources": [(0, 3)]}, "not a node"),
        ({"sources": [(-1, 0)]}, "not a node"),
        ({"sources": [(1.01, 0)]}, "not coordinates"),
        ({"sources": [(2, 0)], "periodic": True}, "nor between its nodes"),
        ({"sources": (0, 0.6), "speed": [[1, 0, 1]] * 2}, r"\[0.0, 0.6\] is inside an obstacle"),
        ({"sources": np.ma.masked_equal([(0, 0), (1, 1)], 1)}, "sources has masked"),
        ({"sources": [(0, np.ma.masked)]}, "sources has masked"),
        ({"obstacles": np.ma.masked_equal(np.eye(2, 3), 1)}, "obstacles has masked"),
        ({"spacing": np.ma.masked_equal([1, 2], 2)}, "spacing has masked"),
        ({"periodic": np.ma.array([True, False], mask=[1, 0])}, "periodic has masked"),
        ({"spacing": 0}, "positive"),
        ({"spacing": np.nan}, "finite"),
        ({"spacing": (1, 1, 1)}, "each of the 2 axes"),
        ({"periodic": (0, 1)}, "True or False"),
        ({"obstacles": [True, False]}, "obstacles must be"),
        ({"order": 3}, "1 or 2"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        travel_time(**{"speed": np.ones((2, 3)), "sources": [(0, 0)]} | change)


@pytest.mark.parametrize(
    ("phi", "cause"), [([1, 2], "no surface"), ([-1, np.nan], "finite"), ([True, False], "mask")]
)
def test_a_bad_level_set_names_its_cause(phi, cause):
    with pytest.raises(ValueError, match=cause):
        signed_distance(np.array(phi))


def test_a_grid_too_large_is_refused_with_the_memory_it_needs():
    vast = np.broadcast_to(1.0, (100,) * 6)
    with pytest.raises(MemoryError, match=r"32,000\.0 GB"):
        travel_time(vast, [(0,) * 6])
    with pytest.raises(MemoryError, match=r"32,000\.0 GB"):
        signed_distance(vast)


@pytest.mark.parametrize("shape", [(600, 600), (70, 70, 70)])
def test_memory_stays_within_four_grids(shape):
    noise = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)  # needs a copy
    phi, many = noise - 1.5, noise < 1.15
    for call in (lambda: travel_time(noise, many), lambda: signed_distance(phi)):
        call()  # compiles
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= 4 * 8 * noise.size

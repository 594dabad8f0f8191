"""Every constant of the default method, with its reason."""

from dataclasses import dataclass

from ctrl_envs.common import Count, NotNegative, Positive
from ctrl_envs.control import Stalling


@dataclass(frozen=True, kw_only=True)
class Tuning(Stalling):
    """For ablations, as in `HJBPINN(env, tuning=Tuning(prior=False))`. No problem should need it.

    Times are in the walkers' steps or in rounds, lengths in half-widths of the box, and values in
    spreads of V, so none depends on the user's units. The fields may differ between releases.
    """

    # A round
    walks: int = 4  # so that what a round does only once costs little
    batches: int = 8  # updates from each walk, which is one pass: the next has better targets
    walkers: int = 256  # a batch for which a call's arithmetic outweighs its overhead
    crowd: int = 16  # times as many on a GPU, whose step takes about as long for all of them
    steps: int = 8  # short, so that the policy which walks is never stale
    joined: int = 2  # times as many steps after exploring: short walks leave ripples on a route
    averaging: Positive = 0.015  # of each update in the mean that acts, which has little jitter
    last_averaging: Positive = 0.15  # of that: it falls with the learning rate, as V's ripples slow
    sharpness: Positive = 3  # of the first layer as drawn: small weights are slow to make a kink
    usual_width: int = 32  # beyond it the learning rate falls in proportion, since steps add up

    # The walkers
    life: Positive = 50  # enough to cross the box; longer, and all would gather at the goal
    last_life: Positive = 24  # once the routes are found, so that they stay where they were born
    kick_every: Positive = 16  # a kick sideways finds better routes, without biasing the equation
    kick: NotNegative = 0.08  # over a step's length, so that it can cross a kink
    fine: Positive = 0.5  # of the survey's step, in the end: its error is then below the network's
    max_noise: Positive = 0.1  # in one step, beyond which V is not near enough to a quadratic
    max_stretch: int = 8  # shorter steps need longer walks, until too few walkers are left

    # What walls cost them
    toll: Positive = 10  # times what is at stake, for each half-width: above any usual multiplier
    berth: Positive = 0.004  # over which that fades, before a wall that takes time to brake for
    first_berth: Positive = 0.02  # which is wider while the network is coarse

    # Where they are born. The rest are near the controller's own runs, which decide the return.
    births: int = 4  # in a round, for each walker that is kept: enough that few are used twice
    at_start: NotNegative = 0.15  # since the runs are too few to stand for every start
    at_goal: NotNegative = 0.25  # if there is one: V spreads from there, and must be precise there
    at_large: NotNegative = 0.1  # anywhere, or a better route could go unseen
    approaching: NotNegative = 0.2  # on runs backwards from a rest, a ridge too thin to hit by luck
    approach_after: Count = 60  # rounds, in which a wide ridge is found sooner without those
    runs: int = 128  # at a time; with fewer, a start that goes wrong is seldom among them
    run_every: int = 10  # rounds, so that runs take a tenth of the time
    retracing: NotNegative = 0.5  # for each, from a state of the last ones
    doubting: NotNegative = 0.7  # of those births, go by where V misjudges a run, not by its length
    nearest: Positive = 0.002  # the least distance from a run, which shows V's slope across it
    farthest: Positive = 0.1  # and the most, which shows how to get back

    # The targets, and the loss
    trace: Positive = 10  # steps in a return: more carry value further, and vary more
    slope_trace: Positive = 4  # fewer in a costate, whose errors grow at the open loop's rate
    revised_trace: Positive = 12  # unless its controls are revised, when they fade
    jump: Positive = 0.2  # of the Hamiltonian's terms: a jump in f or r, which no costate crosses
    holding: Positive = 0.03  # of a step's steering: this near a boundary, it is holding the state
    balance: NotNegative = 0.2  # ∇V's weight beside V's, for each pair of coordinates
    slope_length: Positive = 0.15  # ∇V's usual error counts as no less than V's over this length
    knee: Positive = 0.01  # larger errors count linearly, or kinks and jumps would bend the rest
    caution: Positive = 4  # times as far if V is too high, since a controller seeks out such errors

    # V's form and level
    prior: bool = True  # the least error in a learned slope at rest leaves the goal unreached
    late_prior: bool = True  # finite controls chatter while steps are long, so theirs must wait
    prior_miss: Positive = 0.5  # the relative residual up to which the prior is a useful guess
    prior_least: Positive = 0.05  # its least ceiling, or the network's own error would swamp it
    prior_finite: Positive = 0.015  # that for finite controls, which have no equation to try it on
    prior_core: NotNegative = 0.01  # of a typical cost: within this the prior alone is V
    prior_assured: NotNegative = 0.1  # and within this, a return counts as at most twice the prior
    linear: Positive = 0.2  # where the head is linear, and so gives V its finest resolution
    initial_gap: NotNegative = 0.4  # V begins a little below the top, so that the goal stands out
    relaxation: NotNegative = 0.15  # of V's constant error, removed at each walk; more overshoots
    max_gain: NotNegative = 3  # on that, while V is moving, since it magnifies other errors too
    max_lift: NotNegative = 20  # and upwards, which is safer than where the head is coarse
    rescaling: NotNegative = 0.1  # of the way to what is at stake in a round; the survey's is large

    # The stages; lengths are for each unit of effort
    check_every: int = 20  # rounds between validations, which then take a tenth of the time
    least_exploring: int = 30  # a swing-up shows no progress at first
    most_exploring: int = 50  # so that a return which creeps up cannot put off annealing
    least_annealing: int = 80  # V is still rough when the route has been found
    progress: Positive = 0.01  # the least gain in the return that earns more exploring
    first_noise: NotNegative = 4e-3  # √(2εh): enough to round a kink, too little to hide a goal
    last_noise: NotNegative = 1 / 16  # of that, below which it has no effect
    inviscid: Positive = 0.4  # ε is 0 from this point of annealing, so that V can lose its blur
    last_rate: NotNegative = 0.02  # of the learning rate, so that the last rounds still count
    tolerance: Positive = 0.03  # from an exact prior to its returns, as `check` allows
    exact: NotNegative = 1e-4  # the largest relative residual that leaves nothing to learn

    # Polishing
    polish: Count = 60  # rounds; the pointwise residual has no error from steps or sampling
    polish_rate: Positive = 0.3  # of the learning rate, at which it stays by the right solution
    rough: NotNegative = 0.1  # the median residual above which a wrong solution may be near
    visited: int = 64  # points in a batch: where the walkers are, since those decide the score
    anywhere: int = 128  # and all over the box
    on_edge: int = 32  # on its boundary, which selects the solution
    at_rest: int = 2  # and where V is known, which fixes its level
    outlier: Positive = 3  # medians, beyond which a residual counts linearly: kinks have no fit

    # Choosing a network
    relapse: NotNegative = 0.001  # a loss of return this small is a tie, and the later one is truer
    trade: NotNegative = 0.15  # the return worth giving up for each unit by which V's error falls
    polish_slack: NotNegative = 1.5e-3  # what a polish may lose near kinks, for its gains elsewhere

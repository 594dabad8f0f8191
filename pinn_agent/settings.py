"""The few choices that are the user's. Everything else derives from the problem."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from torch import nn

from ctrl_envs.common import NotNegative, Positive, Record, configure

from .schedulers import BUILT_IN, FixedEpsilon, HybridScheduler, Scheduler
from .tuning import Tuning

LIMITS = {"width": 1024, "depth": 16, "samples": 10**7, "batch_size": 10**4}
NETWORKS = ("mlp", "fourier")
OWN = "your own"  # stands in a saved file for what only code can describe


@dataclass(frozen=True)
class Settings(Record):
    """The settings of the default method.

    Attributes:
        epsilon: A scheduler, or a number for a fixed ε. Either is in the problem's own
            coordinates. By default ε is in half-widths of the box, and falls to zero by itself.
        network: "mlp", "fourier", or a torch module.
        width: Units in each hidden layer. By default it grows with the number of states.
        depth: Hidden layers, of which the Fourier features are one.
        learning_rate: At its peak.
        tuning: The method's constants.
    """

    method: str = "integral"
    epsilon: Scheduler | None = None
    network: str | nn.Module = "mlp"
    width: int = 64
    depth: int = 4
    learning_rate: Positive = 6e-3
    tuning: Tuning = Tuning()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in LIMITS.items():
            if not 2 <= (value := getattr(self, name, 2)) <= most:
                raise ValueError(f"{name} is limited to the range 2 to {most}, got {value}")
        if isinstance(self.epsilon, Real):
            object.__setattr__(self, "epsilon", FixedEpsilon(self.epsilon))
        if not isinstance(self.tuning, Tuning):
            raise TypeError(f"tuning must be a Tuning, got {self.tuning!r}")
        if isinstance(rule := self.epsilon, type) or not (rule is None or callable(rule)):
            raise TypeError(f"epsilon must be a number or a scheduler instance, got {rule!r}")
        if not isinstance(network := self.network, nn.Module) and network not in NETWORKS:
            raise ValueError(f"network must be one of {NETWORKS} or a torch module: {network!r}")

    def to_json(self) -> dict[str, Any]:
        saved, kind = dict(vars(self)), type(self.epsilon)
        if kind in BUILT_IN.values():
            saved["epsilon"] = {"rule": kind.__name__, **asdict(saved["epsilon"])}
        saved["tuning"] = dict(vars(self.tuning).items() - vars(Tuning()).items())
        return {name: OWN if callable(value) else value for name, value in saved.items()}


@dataclass(frozen=True)
class CollocationSettings(Settings):
    """The settings of Algorithm 1. The defaults are the paper's, from its Table 2 and section 5.

    Attributes:
        iterations: NB_ITER, the number of passes over fresh samples.
        samples: N_D, drawn in each from the box, and again from its boundary.
        batch_size: N_S.
        boundary_weight: λ.
        regulariser_weight: λ_R.
    """

    method: str = "collocation"
    epsilon: Scheduler | None = HybridScheduler()  # noqa: RUF009 (it is frozen)
    network: str | nn.Module = "fourier"
    width: int = 100
    depth: int = 3
    learning_rate: Positive = 8.5e-4
    iterations: int = 300
    samples: int = 10_000
    batch_size: int = 100
    boundary_weight: NotNegative = 0.1
    regulariser_weight: NotNegative = 1e-3


METHODS = {"integral": Settings, "collocation": CollocationSettings}


def choose_settings(states: int, given: dict[str, Any]) -> Settings:
    """From a user's keywords, for a problem with this many state coordinates."""
    given = {name: value for name, value in given.items() if value is not None}
    if (method := given.get("method", "integral")) not in list(METHODS):
        raise ValueError(f"method must be one of {list(METHODS)}, got {method!r}")
    if isinstance(given.get("network"), nn.Module) and {"width", "depth"} & given.keys():
        raise TypeError("width and depth do not apply to a network of your own")
    derived = {"width": 32 * math.ceil(math.sqrt(states))} if method == "integral" else {}
    return configure(METHODS[method], derived | given, f"HJBPINN with method={method!r}")


def from_json(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The keywords that rebuild a saved agent, with `given` replacing any of them."""
    arguments = saved | {"tuning": Tuning(**saved["tuning"])} | given
    if missing := [name for name in ("network", "epsilon") if arguments[name] == OWN]:
        raise ValueError(
            f"it was trained with your own {missing[0]}, whose code is never saved; "
            f"pass it again as {missing[0]}="
        )
    if isinstance(rule := arguments["epsilon"], dict):
        arguments["epsilon"] = BUILT_IN[rule.pop("rule")](**rule)
    unused = ("width", "depth") if saved["network"] == OWN else ()
    return {name: value for name, value in arguments.items() if name not in unused}

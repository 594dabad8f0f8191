"""Frozen dataclasses of options, whose annotations say what each field may be."""

import inspect
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

from .checks import finite, fraction, not_negative, positive, truth, whole

Positive = Annotated[float, positive]
NotNegative = Annotated[float, not_negative]
Fraction = Annotated[float, fraction]
Count = Annotated[int, partial(whole, least=0)]
CHECKS: dict[Any, Any] = {float: finite, int: whole, bool: truth}


@dataclass(frozen=True)
class Record:
    """Options that are checked by their annotations, and made plain values that JSON can hold."""

    def __post_init__(self) -> None:
        for field in fields(self):
            name, kind, value = field.name, field.type, getattr(self, field.name)
            if type(None) in get_args(kind):
                kind = None if value is None else get_args(kind)[0]
            if get_origin(kind) is Literal and str(value) not in get_args(kind):
                raise ValueError(f"{name} must be one of {get_args(kind)}, got {value!r}")
            if check := get_args(kind)[1] if get_origin(kind) is Annotated else CHECKS.get(kind):
                object.__setattr__(self, name, check(name, value))


def configure[T](cls: type[T], given: dict[str, Any], owner: str = "this agent") -> T:
    """A record from a user's keywords."""
    known = list(inspect.signature(cls).parameters)
    if unknown := sorted(set(given) - set(known)):
        hint = ". dt, the discount and the physics belong to gym.make or the Problem"
        takes = f"it takes {known}{hint * ('dt' not in known)}"
        raise TypeError(f"{owner} has no option {unknown}; {takes}")
    return cls(**given)

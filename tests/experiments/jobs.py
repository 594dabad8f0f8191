"""Jobs for the runner's tests."""

import os
import uuid

import numpy as np


def square(x):
    return {"square": int(np.square(x)), "run": uuid.uuid4().hex, "parent": os.getppid()}


def fail(how):
    if how == "crash":
        os._exit(3)
    raise RuntimeError("out of luck")

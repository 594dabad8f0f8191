"""The exported controller under onnxruntime, beside SB3's `predict`."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ctrl_envs.common import Array
from experiments.speed.acting import BATCH, agents, beside_ppo, ppo_predict
from experiments.speed.table import Row


def exported(name: str) -> list[Row]:
    agent: Any = agents(name)[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        agent.export(path := Path(folder, "controller.onnx"))
        runtime = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def act(x: Array) -> Array:
        return runtime.run(["action"], {"state": x if x.ndim == 2 else x[None]})[0]

    rows = []
    for count in (1, BATCH):
        what, theirs = "exported controller", ppo_predict(name)
        rows += beside_ppo(what, name, count, act, theirs, np.float32, tail=count == 1)
    return [row._replace(peak_mb=()) for row in rows]  # onnxruntime's memory cannot be traced


def measure() -> dict[str, list[Row]]:
    return {"rows": exported("acrobot") + exported("long pendulum, continuous")}

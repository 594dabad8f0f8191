"""What a user sees during training: a progress bar, and the logger's numbers and pictures."""

import sys

from stable_baselines3.common.logger import Figure, Logger, TensorBoardOutputFormat
from tqdm.auto import tqdm

from ctrl_envs import GreedyController
from ctrl_envs.drawing.maps import maps
from ctrl_envs.model.checks import Array


def someone_is_watching() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """Counts updates towards an end that moves back for as long as validation keeps improving."""

    def __init__(self, shown: bool, expected: int) -> None:
        self._bar = tqdm(total=expected, unit="update", disable=not shown, dynamic_ncols=True)
        self._notes: dict[str, str] = {}

    def show(self, done: int, left: int, metrics: dict[str, float]) -> None:
        for label, key in (("ε", "train/epsilon"), ("return", "validation/return")):
            if key in metrics:
                self._notes[label] = f"{metrics[key]:.3g}"
        self._bar.total = done + left
        self._bar.set_postfix(self._notes, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        self._bar.close()


def record_maps(logger: Logger, controller: GreedyController, through: Array) -> None:
    """Draw the value, control and residual, if TensorBoard is there to show them."""
    if any(isinstance(output, TensorBoardOutputFormat) for output in logger.output_formats):
        for name, figure in maps(controller, through).items():
            text_formats = ("stdout", "log", "json", "csv")
            logger.record(f"maps/{name}", Figure(figure, close=False), exclude=text_formats)

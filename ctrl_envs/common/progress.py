"""The progress bar that every solver shows."""

import sys

from tqdm.auto import tqdm


class ProgressBar(tqdm):
    """Counts towards an end that may move. By default it shows in a terminal or a notebook."""

    def __init__(self, shown: bool | None, expected: int | None, unit: str) -> None:
        if shown is None:
            shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        super().__init__(total=expected, unit=unit, disable=not shown, dynamic_ncols=True)
        self._notes: dict[str, str] = {}

    def show(self, done: int, left: int | None, notes: dict[str, float | None]) -> None:
        """A note stays until it is given a new value."""
        self._notes |= {key: f"{value:.3g}" for key, value in notes.items() if value is not None}
        self.total = None if left is None else done + left
        self.set_postfix(self._notes, refresh=False)
        self.update(done - self.n)

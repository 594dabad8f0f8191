"""The progress bar that every solver shows."""

import sys
from typing import Self

from tqdm.auto import tqdm


class ProgressBar:
    """Counts towards an end that may move. By default it shows in a terminal or a notebook."""

    def __init__(self, shown: bool | None, expected: int | None, unit: str) -> None:
        if shown is None:
            shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._bar = tqdm(total=expected, unit=unit, disable=not shown, dynamic_ncols=True)
        self._notes: dict[str, str] = {}

    def show(self, done: int, left: int | None, notes: dict[str, float | None]) -> None:
        """A note stays until it is given a new value."""
        self._notes |= {key: f"{value:.3g}" for key, value in notes.items() if value is not None}
        self._bar.total = None if left is None else done + left
        self._bar.set_postfix(self._notes, refresh=False)
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

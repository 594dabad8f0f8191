"""Pictures and films. Graphics libraries load only when a module here is imported."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .canvas import Canvas
else:
    Canvas = Figure = Any

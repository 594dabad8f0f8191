"""The window of `render_mode="human"`."""

from collections.abc import Callable

import pygame

from ctrl_envs.common import Array

from .canvas import HEIGHT, WIDTH

FPS = 50


class Window:
    """Plays in real time, so with a short dt it draws only some of the steps."""

    def __init__(self, dt: float) -> None:
        pygame.display.init()
        pygame.display.set_caption("hjb-pinn")
        self._screen = pygame.display.set_mode((WIDTH, HEIGHT))
        self._clock = pygame.time.Clock()
        self._every = max(round(1 / (FPS * dt)), 1)
        self._fps = 1 / (self._every * dt)

    def show(self, step: int, picture: Callable[[], Array]) -> None:
        if step % self._every == 0:
            self._screen.blit(pygame.surfarray.make_surface(picture().swapaxes(0, 1)), (0, 0))
            pygame.event.pump()
            self._clock.tick(self._fps)
            pygame.display.flip()

    def close(self) -> None:
        pygame.display.quit()

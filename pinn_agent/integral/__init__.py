"""The default method: the ε-HJB residual, integrated along the paths of a diffusion."""

from .algorithm import IntegralTrainer

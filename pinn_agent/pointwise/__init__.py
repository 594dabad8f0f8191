"""The ε-HJB residual at a point: the paper's Algorithm 1, and the default method's polish."""

from .collocation import CollocationTrainer

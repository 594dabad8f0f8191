"""Derivatives and maxima of functions that can only be called."""

from .differences import Stencil, stencil
from .search import ALL, Form, Kind, Objective, pattern, search

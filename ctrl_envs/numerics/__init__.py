"""Derivatives and maxima of functions that can only be called."""

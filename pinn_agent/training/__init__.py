"""Fitting the network to a residual."""

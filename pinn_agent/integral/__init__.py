"""The two forms of the ε-HJB residual."""

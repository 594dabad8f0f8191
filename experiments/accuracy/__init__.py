"""How near the solvers come to known answers, and to the best scores known."""

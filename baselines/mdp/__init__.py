"""Finite Markov decision processes, solved to a proven bound."""

from baselines.mdp.envs import read_env
from baselines.mdp.solution import Solution
from baselines.mdp.solve import evaluate_policy, solve_mdp

__all__ = ["Solution", "evaluate_policy", "read_env", "solve_mdp"]

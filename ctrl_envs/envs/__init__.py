"""Problems as Gymnasium environments, and back."""

from .resolve import ProblemLike, as_env, as_problem, is_harmless, recipe_of
from .single import ControlEnv
from .vector import ControlVectorEnv

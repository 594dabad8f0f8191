"""The built-in tasks, by their Gymnasium ids."""

from .acrobot import Acrobot
from .cartpole import CartPole, CartPoleSwingUp, DoubleCartPole
from .pendulum import Pendulum
from .quadrotors import PlanarQuadrotor, Quadrotor
from .rocket import RocketCar
from .system import System

TASKS: dict[str, type[System]] = {
    "Pendulum-CT-v0": Pendulum,
    "CartPole-CT-v0": CartPole,
    "CartPoleSwingUp-CT-v0": CartPoleSwingUp,
    "Acrobot-CT-v0": Acrobot,
    "RocketCar-CT-v0": RocketCar,
    "PlanarQuadrotor-CT-v0": PlanarQuadrotor,
    "DoubleCartPole-CT-v0": DoubleCartPole,
    "Quadrotor-CT-v0": Quadrotor,
}

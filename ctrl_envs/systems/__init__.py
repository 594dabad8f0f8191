"""The built-in tasks, by their Gymnasium ids."""

from ctrl_envs.systems.acrobot import Acrobot
from ctrl_envs.systems.cartpole import CartPole, CartPoleSwingUp
from ctrl_envs.systems.pendulum import Pendulum
from ctrl_envs.systems.rocket import RocketCar
from ctrl_envs.systems.system import System

TASKS: dict[str, type[System]] = {
    "Pendulum-CT-v0": Pendulum,
    "CartPole-CT-v0": CartPole,
    "CartPoleSwingUp-CT-v0": CartPoleSwingUp,
    "Acrobot-CT-v0": Acrobot,
    "RocketCar-CT-v0": RocketCar,
}

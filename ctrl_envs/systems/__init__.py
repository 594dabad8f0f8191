"""The built-in tasks, by their Gymnasium ids."""

from ctrl_envs.systems.acrobot import Acrobot
from ctrl_envs.systems.cartpole import CartPole, CartPoleSwingUp
from ctrl_envs.systems.double_cartpole import DoubleCartPole
from ctrl_envs.systems.pendulum import Pendulum
from ctrl_envs.systems.planar_quadrotor import PlanarQuadrotor
from ctrl_envs.systems.quadrotor import Quadrotor
from ctrl_envs.systems.rocket import RocketCar
from ctrl_envs.systems.system import System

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

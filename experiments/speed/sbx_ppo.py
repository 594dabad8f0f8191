"""The same PPO with sbx-rl's JAX networks and updates, on one core."""

import os
import warnings
from typing import Any, ClassVar

import jax
import psutil
import sbx

from experiments.speed.ppo import RacingPPO

# XLA's compiler uses every core whatever its flags say, so stay on the one that the system chose.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [psutil.Process().cpu_num()])
else:
    warnings.warn("holding sbx to one core needs Linux, so here it may use more", stacklevel=1)
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # or it would work on in a pause


class SbxPPO(RacingPPO):
    implementation = sbx.PPO
    _first: ClassVar[dict[str, Any]] = {}  # policy of each shape that this process built

    def _algorithm(self, **shared: Any) -> Any:
        layers = shared["policy_kwargs"]["net_arch"]
        # Orthogonal initialisation is SB3's default. Adam's eps is the same in both.
        network = {"net_arch": layers, "activation_fn": jax.nn.relu, "ortho_init": True}
        model: Any = super()._algorithm(**shared | {"policy_kwargs": network}, seed=self.seed)
        # JAX compiles again for each new function object, so take those of the warm-up.
        shape = str((model.observation_space, model.action_space, layers))
        first = self._first.setdefault(shape, model.policy)
        for name in ("actor_state", "vf_state"):
            own, known = getattr(model.policy, name), getattr(first, name)
            setattr(model.policy, name, own.replace(apply_fn=known.apply_fn, tx=known.tx))
        model.vf = first.vf
        return model

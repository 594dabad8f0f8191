"""Turning NumPy code into a straight-line program, which runs in one call or on another device.

A function is called once on symbols, and each arithmetic operation is put on a tape. The tape then
runs on a small compiled machine, on tensors, or as ONNX. So f, r, the integrator, the controller
and the network are each written once, in NumPy, and no problem needs compiling for itself.
"""

from ctrl_envs.compiler.arrays import as_floats, is_traced, namespace
from ctrl_envs.compiler.fuse import forget, fused
from ctrl_envs.compiler.masks import pick, rarely, some, where_needed
from ctrl_envs.compiler.program import Program
from ctrl_envs.compiler.tape import Untraceable
from ctrl_envs.compiler.watch import Watch

__all__ = [
    "Program",
    "Untraceable",
    "Watch",
    "as_floats",
    "forget",
    "fused",
    "is_traced",
    "namespace",
    "pick",
    "rarely",
    "some",
    "where_needed",
]

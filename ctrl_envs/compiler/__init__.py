"""Turning NumPy code into a straight-line program, which runs in one call or on another device.

A function is called once on symbols, and each arithmetic operation is put on a tape. The tape then
runs on a small compiled machine, on tensors, or as ONNX. So f, r, the integrator, the controller
and the network are each written once, in NumPy, and no problem needs compiling for itself.
"""

from .arrays import as_floats, is_traced, namespace, variable
from .derivatives import gradient, pattern_of
from .fuse import fused, scan
from .layers import Operand, layered
from .masks import pick, rarely, some, where_needed
from .program import Program, agree, attempt, faithful, in_chunks, merged, rows_of, tree_map
from .tape import COMPARISONS, Untraceable

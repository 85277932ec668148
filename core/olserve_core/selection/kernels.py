"""The ways in which this package compiles a function.

A caller compiles its callees again, so a `routine`, which only kernels call, gets no entry point of its own.
A `helper` also does without reference counts, which would cost more than its work, so it cannot allocate.
"""

from numba import njit
from numba.extending import register_jitable

_REORDER = {"contract", "reassoc", "nsz"}

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)
routine = register_jitable(error_model="numpy", fastmath=_REORDER)
helper = register_jitable(error_model="numpy", fastmath=_REORDER, _nrt=False)

"""The ways in which this package compiles a function. All of them may reorder sums.

An `inlined` function is too short to repay a call, which counts a reference to every array that it is passed.
"""

from olserve_core import kernels
from olserve_core.kernels import REORDER

kernel = kernels.kernel(fastmath=REORDER)
routine = kernels.routine(fastmath=REORDER)
inlined = kernels.routine(fastmath=REORDER, forceinline=True)

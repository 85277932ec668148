"""The ways in which this package compiles a function. All of them may reorder sums.

A `helper` does without reference counts, which would cost more than its work, so it cannot allocate.
"""

from olserve_core import kernels
from olserve_core.kernels import REORDER

kernel = kernels.kernel(fastmath=REORDER)
routine = kernels.routine(fastmath=REORDER)
helper = kernels.routine(fastmath=REORDER, _nrt=False)

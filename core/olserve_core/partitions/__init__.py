"""Tables that are too long to hold. A pass maps over their partitions, and merges small results."""

from olserve_core.partitions.design import PartitionedDesign
from olserve_core.partitions.table import PartitionedTable, needs_sample
from olserve_core.partitions.training import prepare_partitions

__all__ = ["PartitionedDesign", "PartitionedTable", "needs_sample", "prepare_partitions"]

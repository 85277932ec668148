"""Opening a dataset for work that takes it whether it is stored or linked."""

import msgspec
import pyarrow as pa

from olserve.context import Context
from olserve.datasets.store import is_linked, open_dataset
from olserve.errors import Conflict
from olserve.links.cluster import Cluster
from olserve.links.files import Manifest
from olserve.links.sources import Source
from olserve.storage.parts import read_part
from olserve.storage.resources import Resource
from olserve_core.serving import PartitionedTable, run_here
from olserve_core.table import Table

MANIFEST = "link.json"


def open_data(context: Context, dataset: Resource) -> pa.Table | PartitionedTable:
    return open_link(context, dataset) if is_linked(dataset) else open_dataset(context, dataset)


def open_link(context: Context, dataset: Resource) -> PartitionedTable:
    settings = context.settings
    manifest = msgspec.json.decode(read_part(context.db, dataset, MANIFEST), type=Manifest)
    if manifest.source not in settings.sources:
        message = f"The {dataset.label} lies in the source '{manifest.source}', which OLSERVE_SOURCES lacks."
        raise Conflict("source_changed", message)
    source = Source(manifest.source, settings.sources[manifest.source])
    columns = {column.name: column for column in manifest.columns}
    index = [name for name, column in columns.items() if column.reading.is_index]
    empty = Table(columns, 0, lambda name: columns[name].missing(0), index)
    run = context.shared(Cluster).run if settings.dask_scheduler else run_here
    return PartitionedTable(empty, list(manifest.partitions(source)), run)

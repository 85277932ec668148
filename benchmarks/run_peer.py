"""The far end of `harness.in_peers`: python -m benchmarks.run_peer MODULE TABLE ARGUMENTS ANSWER"""

import json
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd

module, table, arguments, destination = sys.argv[1:]
answer = import_module(f"benchmarks.{module}").answer(pd.read_parquet(table), *json.loads(arguments))
Path(destination).write_text(json.dumps(answer, default=lambda numbers: numbers.tolist()))

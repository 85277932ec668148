"""Time olserve beside its peers, check that the answers agree, and print a table.

python -m benchmarks [PART ...]
"""

import os
import subprocess
import sys
from importlib import import_module

PARTS = (
    "fitting",
    "shrinkage",
    "influence",
    "selection",
    "resampling",
    "automatic",
    "uploads",
    "linked",
    "predictions",
    "comparables",
    "lists",
    "interfaces",
)

if sys.argv[1:2] == ["--part"]:
    for row in import_module(f"benchmarks.{sys.argv[2]}").run():
        print(row, flush=True)
elif unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no part {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
else:
    # Each part has a process of its own, in which OpenBLAS picks its kernels for this processor.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    print("| Work | olserve | Beside | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    command = [sys.executable, "-m", "benchmarks", "--part"]
    sys.exit(
        max(subprocess.run([*command, part], env=environment).returncode for part in sys.argv[1:] or PARTS)
    )

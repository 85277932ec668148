"""A package, so that no installed module named `tests` takes its place."""

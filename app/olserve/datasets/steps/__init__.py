"""The steps of `derive`. Each takes a table in the form of an open dataset, and gives another."""

"""Datasets: reading files, storing and profiling tables, and deriving new ones.

table = open_dataset(context, resolve(context.db, "dataset", ref))  # from store.py
draft = dataset_draft(context, table)  # for `catalog.store`, or a job's `Creation`
"""

"""Datasets that stay where they are: Parquet files in a folder or on S3, read a partition at a time."""

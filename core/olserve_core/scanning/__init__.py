"""Kernels that go through a file's bytes, to find its cells and to read those that are plain numbers."""

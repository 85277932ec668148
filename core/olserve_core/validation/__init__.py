"""Honest errors: a model's whole recipe followed again in every resample, comparisons and simulations."""

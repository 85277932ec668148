"""Validations, comparisons and simulations."""

"""Fitting, storing, exporting and importing models."""

"""Pricing rows from a stored model, with no dataset at hand."""

"""A stored model on newer data."""

"""Pricing rows with a stored model: the native route, and the Open Inference Protocol."""

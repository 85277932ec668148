"""The automatic model: an ordinary formula, chosen from a raw table."""

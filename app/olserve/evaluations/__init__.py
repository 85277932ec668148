"""A stored model on other datasets: evaluations and scores."""

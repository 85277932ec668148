"""The questions that follow a fit, answered from its own covariance."""

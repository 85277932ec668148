"""Whether a stored model can be trusted: diagnostics, observations, ANOVA and effects."""

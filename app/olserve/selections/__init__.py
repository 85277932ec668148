"""Variable selection as a job, whose winner is stored as a model."""

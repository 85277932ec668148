"""Pages for people: the overview, and a report on each model and study."""

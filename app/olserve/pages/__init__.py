"""Pages for people: the way from a file to a live price, and a report on everything that is stored."""

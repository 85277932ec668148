"""The database: the only state. Nothing here knows of HTTP."""

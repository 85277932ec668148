"""Long work: in the request when it is small, and on a durable queue otherwise."""

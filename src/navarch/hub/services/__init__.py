"""Services across clusters: the relay that moves endpoints, and the APIs that are served on it."""

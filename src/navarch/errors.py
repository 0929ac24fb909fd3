"""The root of every expected failure."""


class NavarchError(Exception):
    """A failure whose message names its cause and is fit to show to a person as it is."""


class PendingError(NavarchError):
    """Work is not done yet, and needs only time. It is retried without a warning."""

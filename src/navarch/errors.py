"""The root of every expected failure."""


class NavarchError(Exception):
    """A failure whose message names its cause and is fit to show to a person as it is."""


class PendingError(NavarchError):
    """Something is not done yet, but time alone should see to it. It is retried without a warning."""

"""Words counts and lists of names for messages."""

from collections.abc import Sequence


def name_some(names: Sequence[str], limit: int = 5) -> str:
    """The first names and a count of the rest, as in "a, b and 3 more"."""
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

"""Markdown that reads the same in MkDocs and in a plain viewer."""

import re
from collections.abc import Iterable, Sequence


def inline(text: str) -> str:
    """The text on one line, with what Markdown would take for markup escaped outside code spans."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = (re.sub(r"[*|\\]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2])
    return "`".join(parts)


def codes(words: Iterable[object], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(inline, row))} |" for row in (headings, *rows))
    return "\n".join((head, "|---" * len(headings) + "|", *body))

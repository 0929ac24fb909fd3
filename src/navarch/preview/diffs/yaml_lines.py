"""Writes JSON values as lines of YAML, for diffs and plans. Pure.

PyYAML's emitter takes seconds for a megabyte, and it folds a text into one line if that has a tab or a
trailing space, so that a diff of a configuration file could not be read.
"""

import json
import re
from typing import Any

from navarch.objects.documents import resolve_plain

_NEEDS_ESCAPES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_NOT_PLAIN_START = re.compile(r"""[ ,\[\]{}#&*!|>'"%@`]|[-?:]( |$)|---|\.\.\.|(<<|=)$""")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d?-\d|[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?$")
"""Strings to kubectl, but not to other readers of YAML."""


def yaml_lines(value: Any, *, sort: bool = False) -> list[str]:
    """The lines of a block-style document that reads back as the same map."""
    lines: list[str] = []
    _add_entries(lines, value, "", "", sort)
    return lines


def _add_entries(lines: list[str], value: Any, first: str, indent: str, sort: bool) -> None:
    """Adds a map's entries or a list's items. The first line starts with `first`, and not the `indent`."""
    inner = indent + "  "
    is_map = isinstance(value, dict)
    for step in (sorted(value) if sort else value) if is_map else range(len(value)):
        item, head = value[step], f"{first}{_scalar(step)}:" if is_map else f"{first}-"
        first = indent
        if isinstance(item, str) and _is_block(item):
            _add_block(lines, item, head, inner)
        elif not item or not isinstance(item, dict | list):
            lines.append(f"{head} {_scalar(item)}")
        elif is_map:
            lines.append(head)
            below = inner if isinstance(item, dict) else indent
            _add_entries(lines, item, below, below, sort)
        else:
            _add_entries(lines, item, f"{head} ", inner, sort)


def _is_block(text: str) -> bool:
    return "\n" in text and not text.isspace() and not _NEEDS_ESCAPES.search(text)


def _add_block(lines: list[str], text: str, head: str, indent: str) -> None:
    width = "2" if text[0] in " \t\n" else ""
    ending = "+" if text.endswith("\n\n") else "" if text.endswith("\n") else "-"
    lines.append(f"{head} |{width}{ending}")
    lines += [line and indent + line for line in text.removesuffix("\n").split("\n")]


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if not value.isprintable() or not _reads_as_text(value):
        quoted = json.dumps(value, ensure_ascii=False)
        return _NEEDS_ESCAPES.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
    is_plain = not (_NOT_PLAIN_START.match(value) or value[-1] in " :" or ": " in value or " #" in value)
    return value if is_plain else "'" + value.replace("'", "''") + "'"


def _reads_as_text(word: str) -> bool:
    try:
        return resolve_plain(word) == word and not _DATE_OR_TIME.match(word)
    except ValueError:
        return False

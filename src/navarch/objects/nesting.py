"""Decodes JSON that is nested more deeply than Python's stack allows."""

import re
from typing import Any

import msgspec

MAX_JSON_DEPTH = 400
TOO_DEEP = "navarch.io/too-deep"
"""Key on templates, by the hub.

Stands in the hub's memory where nesting was cut off. An object that holds it is never sent anywhere.
"""

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


def decode_any_depth(data: bytes | bytearray) -> Any:
    """Decodes JSON, cutting off what is too deep, so that one object cannot break a list or a watch."""
    try:
        return msgspec.json.decode(data)
    except RecursionError:
        return msgspec.json.decode(_cut(bytes(data)))


def _cut(data: bytes) -> bytes:
    kept: list[bytes] = []
    depth = start = 0
    for token in _TOKEN.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_JSON_DEPTH + 1:
                kept += data[start : token.start()], b'{"%s":{}}' % TOO_DEEP.encode()
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_JSON_DEPTH:
                start = token.end()
    return b"".join([*kept, data[start:]])

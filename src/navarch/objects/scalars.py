"""Resolves unquoted YAML scalars as kubectl does, which follows neither YAML 1.1 nor 1.2 exactly."""

import math
import re

_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[+-]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[+-]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[+-]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][+-]?[0-9]+)?")


def resolve_plain(word: str) -> str | float | bool | None:
    """The scalar's value. Dates stay strings. Raises ValueError for infinity and NaN, which JSON lacks."""
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "+-.0123456789":
        return word
    if _NOT_FINITE.fullmatch(word):
        raise ValueError
    digits = word.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return word

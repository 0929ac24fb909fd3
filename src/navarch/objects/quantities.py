"""Kubernetes resource quantities, held exactly as whole thousandths."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from navarch.errors import NavarchError

Resources: TypeAlias = Mapping[str, int]
"""Amounts by resource name, in thousandths: one CPU, one byte and one pod are each 1000."""
ONE_POD = 1000

_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:[eE]([+-]?\d{1,2})|([A-Za-z]{0,2}))")
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_DECIMAL = {suffix: Fraction(1000) ** power for power, suffix in enumerate(_DECIMAL_SUFFIXES, start=-3)}
_SUFFIXES: dict[str, Fraction | int] = {**_BINARY, **_DECIMAL}


def parse_quantity(quantity: str | float) -> Fraction:
    """The exact amount in base units."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match or (match[3] or "") not in _SUFFIXES:
        raise NavarchError(f"{str(quantity)[:40]!r} is not a quantity")
    return Fraction(match[1]) * (Fraction(10) ** int(match[2]) if match[2] else _SUFFIXES[match[3]])


@lru_cache(maxsize=4096)
def thousandths(quantity: str | float) -> int:
    """The amount in thousandths, rounded up as Kubernetes does."""
    return math.ceil(parse_quantity(quantity) * 1000)


def format_quantity(amount: int) -> str:
    """Write thousandths back, with a binary suffix where one fits exactly."""
    whole, rest = divmod(amount, 1000)
    if rest:
        return f"{amount}m"
    for suffix, unit in reversed(_BINARY.items()):
        if whole and whole % unit == 0:
            return f"{whole // unit}{suffix}"
    return str(whole)


def parse_resources(quantities: Mapping[str, str | float] | None) -> dict[str, int]:
    return {name: thousandths(quantity) for name, quantity in (quantities or {}).items()}


def format_resources(resources: Resources) -> dict[str, str | int]:
    return {name: format_quantity(amount) for name, amount in sorted(resources.items())}


def add_resources(parts: Iterable[Resources]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def highest(parts: Iterable[Resources]) -> dict[str, int]:
    """The largest amount of each resource."""
    most: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            most[name] = max(most.get(name, 0), amount)
    return most


def write_decimal(amount: Fraction) -> str:
    digits, step = math.ceil(amount * 10**9), 0
    while digits and digits % 1000 == 0 and step < len(_DECIMAL_SUFFIXES) - 1:
        digits, step = digits // 1000, step + 1
    return f"{digits}{_DECIMAL_SUFFIXES[step]}" if digits else "0"


def write_binary(amount: Fraction) -> str:
    whole = amount.denominator == 1 and abs(amount) >= 1024
    return format_quantity(int(amount) * 1000) if whole else write_decimal(amount)


def write_amounts(resources: Resources) -> dict[str, str | int]:
    """Formats each amount in its shorter form, 1G or 1Gi, which is nearly always what the user wrote."""
    exact = {name: Fraction(amount, 1000) for name, amount in sorted(resources.items())}
    return {name: min(write_decimal(amount), write_binary(amount), key=len) for name, amount in exact.items()}

"""Writes quantities in Kubernetes' canonical forms, as people and scripts expect to read them."""

import math
from fractions import Fraction

from navarch.objects.quantities import Resources, format_quantity

_DECIMAL_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")


def write_decimal(amount: Fraction) -> str:
    digits, step = math.ceil(amount * 10**9), 0
    while digits and digits % 1000 == 0 and step < len(_DECIMAL_SUFFIXES) - 1:
        digits, step = digits // 1000, step + 1
    return f"{digits}{_DECIMAL_SUFFIXES[step]}" if digits else "0"


def write_binary(amount: Fraction) -> str:
    whole = amount.denominator == 1 and abs(amount) >= 1024
    return format_quantity(int(amount) * 1000) if whole else write_decimal(amount)


def write_amounts(resources: Resources) -> dict[str, str | int]:
    """Each in its shorter form, which is all but always the one that the user wrote: 1G, or 1Gi."""
    exact = {name: Fraction(amount, 1000) for name, amount in sorted(resources.items())}
    return {name: min(write_decimal(each), write_binary(each), key=len) for name, each in exact.items()}

"""Reads the settings of Flink and Spark, which write numbers as text and sizes as the JVM does."""

import re
from fractions import Fraction

from navarch.errors import NavarchError
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import parse_quantity

MEBIBYTE = 2**20
_SIZE = re.compile(r"(\d{1,18}) *(?:([kmgtp])(?:b|[a-z]{3}bytes)?|(b|bytes))?", re.IGNORECASE)


def size_in_bytes(size: object, *, bare_unit: int = 1) -> int:
    """Reads a size such as 512m, which is mebibytes here, or else a Kubernetes quantity such as 2Gi."""
    if found := _SIZE.fullmatch(str(size).strip()):
        prefix, is_bytes = found[2], found[3]
        unit = 1024 ** ("kmgtp".index(prefix.lower()) + 1) if prefix else 1 if is_bytes else bare_unit
        return int(int(found[1]) * unit)
    return int(number(size))


def number(value: object) -> Fraction:
    if (amount := parse_quantity(str(value))) < 0:
        raise NavarchError(f"{str(value)[:40]} must not be negative")
    return amount


def setting(configuration: Obj, key: str, default: object = None) -> object:
    """The value of a dotted key, whether it is written flat or nested."""
    value = configuration.get(key, dig(configuration, *key.split(".")))
    return default if value is None else value


def is_on(configuration: Obj, key: str) -> bool:
    return str(setting(configuration, key)).lower() == "true"

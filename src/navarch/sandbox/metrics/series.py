"""Reads custom and external metrics from annotations."""

import re
from typing import NamedTuple

from navarch.errors import NavarchError
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.quantities import parse_quantity, write_decimal
from navarch.sandbox.metrics.usage import NoSampleError

CUSTOM_METRICS = "simulated.navarch.io/metrics"
"""Annotation on simulated pods.

The pod's custom metrics, as `NAME=VALUE` or `NAME{LABEL=VALUE,...}=VALUE`, separated by white space. A local
member's Namespace takes it too, where a name such as `services/web/hits` is a metric of an object in it.
"""
EXTERNAL_METRICS = "simulated.navarch.io/external-metrics"
"""Annotation on a local member's Namespace.

The external metrics that can be read in the namespace, in the form of `simulated.navarch.io/metrics`.
"""

_LABEL = r"[^={},]+=[^={},]*"
_SERIES = re.compile(rf"([^={{}},]+)(?:{{({_LABEL}(?:,{_LABEL})*)}})?=(.+)")


class Series(NamedTuple):
    """One value of a metric."""

    name: str
    labels: dict[str, str]
    value: str


def series_of(obj: Obj, annotation: str) -> list[Series]:
    try:
        return [_parse(word) for word in annotations_of(obj).get(annotation, "").split()]
    except NavarchError as error:
        raise NoSampleError(f"in the annotation {annotation} of {obj['metadata']['name']}, {error}") from None


def _parse(word: str) -> Series:
    if not (found := _SERIES.fullmatch(word)):
        raise NavarchError(f"{word[:80]!r} is not NAME=VALUE or NAME{{LABEL=VALUE,...}}=VALUE")
    labels = dict(pair.split("=") for pair in found[2].split(",")) if found[2] else {}
    return Series(found[1], labels, write_decimal(parse_quantity(found[3])))

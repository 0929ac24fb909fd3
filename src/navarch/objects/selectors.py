"""Label and field selectors, as they are written in a URL."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from navarch.errors import NavarchError
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import GroupKind

MAX_TESTS = 2000
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[-a-z0-9.]{{1,253}}/)?{_WORD}"
_LABEL_TEST = re.compile(
    rf"!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_WORD})?"
    rf"|\s*(?P<order>[<>])\s*(?P<number>[0-9]{{1,19}})|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_LABEL_TERM = re.compile(r"(?:^|,)((?:[^,(]|\([^)]*\)?)*)")
_FIELD_TERM = re.compile(r"(?:\\.?|[^,\\])+", re.DOTALL)
_FIELD_TEST = re.compile(r"([-\w.]+)(!=|==?)((?:\\[\\,=]|[^\\=])*)")

_EVERY_KIND = ("metadata.name", "metadata.namespace")
_SUBJECT = ("apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid")
_POD_SPEC = ("hostNetwork", "nodeName", "restartPolicy", "schedulerName", "serviceAccountName")
_POD_STATUS = ("nominatedNodeName", "phase", "podIP")
_SELECTABLE = {
    "CertificateSigningRequest": ["spec.signerName"],
    "Event": [
        *(f"{root}.{field}" for root in ("involvedObject", "regarding") for field in _SUBJECT),
        *("reason", "reportingComponent", "reportingController", "source", "type"),
    ],
    "Job": ["status.successful"],
    "Namespace": ["status.phase"],
    "Node": ["spec.unschedulable"],
    "Pod": [*(f"spec.{field}" for field in _POD_SPEC), *(f"status.{field}" for field in _POD_STATUS)],
    "ReplicaSet": ["status.replicas"],
    "ReplicationController": ["status.replicas"],
    "Secret": ["type"],
    "Service": ["spec.clusterIP", "spec.type"],
}
_STORED_AS = {"source": "source.component", "status.successful": "status.succeeded"}
_UNSET = {"spec.hostNetwork": "false", "spec.unschedulable": "false", "status.succeeded": "0"}


class LabelTest(NamedTuple):
    """One term of a label selector."""

    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def passes(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("in", "notin"):
            return (value in self.values) == (self.operator == "in")
        if self.operator in ("<", ">"):
            if not value or not value.isdecimal():
                return False
            difference = int(value) - int(min(self.values))
            return difference < 0 if self.operator == "<" else difference > 0
        return (value is None) == (self.operator == "absent")


class FieldTest(NamedTuple):
    """One term of a field selector."""

    path: str
    equal: bool
    value: str

    def passes(self, found: object) -> bool:
        if found is None:
            found = _UNSET.get(self.path, "")
        return ((str(found).lower() if isinstance(found, bool) else str(found)) == self.value) == self.equal


def label_tests(selector: str) -> list[LabelTest]:
    if not selector.strip():
        return []
    if selector.lstrip().startswith(","):
        raise NavarchError("the label selector starts with a comma")
    return [_label_test(term.strip()) for term in _within_limit(_LABEL_TERM.findall(selector))]


def field_tests(selector: str, kind: GroupKind, *extra_fields: str) -> Iterator[FieldTest]:
    """Parses a selector. Built-in kinds offer the fields that they offer on a cluster, custom kinds any."""
    built_in = is_built_in(kind.group)
    offered = (*extra_fields, *_EVERY_KIND, *_SELECTABLE.get(kind.kind, ()))
    for term in _within_limit(_FIELD_TERM.findall(selector)):
        if not (found := _FIELD_TEST.fullmatch(term)):
            raise NavarchError(f"the field selector has {term[:80]!r} where it needs field=value")
        path, sign, value = found.groups()
        if built_in and path not in offered:
            raise NavarchError(f"field label not supported: {path[:80]}; {kind} has {', '.join(offered)}")
        stored = _STORED_AS.get(path, path) if built_in else path
        yield FieldTest(stored, sign != "!=", re.sub(r"\\(.)", r"\1", value))


def _within_limit(terms: list[str]) -> list[str]:
    if len(terms) > MAX_TESTS:
        raise NavarchError(f"a selector may hold at most {MAX_TESTS} tests")
    return terms


def _label_test(term: str) -> LabelTest:
    found = _LABEL_TEST.fullmatch(term)
    values = frozenset(value.strip() for value in ((found and found["values"]) or "").split(","))
    if not found or not all(re.fullmatch(_WORD, value) for value in values if value):
        raise NavarchError(f"the label selector has {term[:80]!r}, which is not a test of a label")
    if found["absent"]:
        return LabelTest(found["absent"], "absent")
    if found["sign"]:
        operator = "notin" if found["sign"] == "!=" else "in"
        return LabelTest(found["key"], operator, frozenset({found["value"] or ""}))
    if found["order"]:
        return LabelTest(found["key"], found["order"], frozenset({found["number"]}))
    return LabelTest(found["key"], found["set"] or "present", values)

"""Envelope: one manifest, stored where the hub's API server cannot act on it.

The rest of Navarch sees the manifest as a template, in the form that `unwrap` gives it.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from navarch.api import marks
from navarch.api.conditions import Condition
from navarch.api.fields import DNS_LABEL, Count, Name, stored_default
from navarch.api.helm import RELEASE_NAMESPACE
from navarch.api.model import Metadata, Model, Rule
from navarch.objects.built_in import is_built_in, is_namespaced
from navarch.objects.identity import CRD, NAMESPACE, SECRET, Key, Obj, annotations_of, clone, labels_of
from navarch.objects.pointers import Path, dig, pick, put, without_nulls

ENVELOPE = "navarch.io/envelope"
"""Annotation on bindings. The name of the Envelope that holds the template."""
MADE_FOR_ENVELOPES = "navarch.io/made-for-envelopes"
"""Annotation on templates, by the hub.

On a Namespace that the hub made to store the bindings of wrapped objects. It is a template only while
something inside it is placed.
"""
SCALED = "navarch.io/scaled"
"""Annotation on an Envelope, by the hub.

The replica count that an autoscaler has set. It stands for the manifest's own until that is edited. The
manifest is one field, so writing the count there would take all of it from Helm or a GitOps tool.
"""
SCALABLE = "navarch.io/scalable"
"""Annotation on an Envelope. With `true`, autoscalers scale the manifest even in a team's namespace."""
ENVELOPE_READY = "Ready"
"""Condition on an Envelope. Whether every target holds a healthy copy of the manifest as it is now.

- `Available`: it does.
- `Progressing`, `Failing`: the message names each cluster whose copy is on its way or does not work, and why.
- `NoPolicy`: nothing selects the manifest.
- `Ineligible`: the manifest can never be a template.
- `InvalidManifest`: it cannot be read as an object of its kind.
- `SecretMissing`: the Secret that holds its data does not exist.
- `Clash`: another template has its kind, namespace and name.

Any other reason is that of the binding's `Scheduled` or `Dispatching`.
"""
CLASH = "Clash"
"""Condition on an Envelope. True while something else on the hub has the manifest's kind, namespace and name.

The reason is `LiveTemplate` or `OtherEnvelope`, and the message says which of them is delivered.
"""
DATA_SECRET_TYPE = "navarch.io/envelope-data"
"""Key in a Secret's type. It holds a wrapped Secret's data, and an Envelope can refer to no other."""
SECRET_FIELDS = ("data", "stringData")

API_VERSION, KIND = f"([-.a-z0-9]+/)?{DNS_LABEL}", "[A-Za-z][-A-Za-z0-9]*"

_HUB_MARKS = marks.CLAIM_LABELS | marks.CLAIM_ANNOTATIONS | marks.RETURN_LABELS | {marks.AWAITING_ACTIVATION}
_FROM_ENVELOPE = "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}
_MANIFEST_SCHEMA = {
    "required": ["apiVersion", "kind", "metadata"],
    "properties": {
        "apiVersion": {
            "description": "API group and version in which the manifest is sent.",
            "type": "string",
            "maxLength": 317,
            "pattern": f"^{API_VERSION}$",
        },
        "kind": {
            "description": "Kind of the manifest.",
            "type": "string",
            "maxLength": 63,
            "pattern": f"^{KIND}$",
        },
        "metadata": {
            "description": "Metadata of the manifest.",
            "type": "object",
            "required": ["name"],
            "properties": {
                "name": {
                    "description": "Name of the template.",
                    "type": "string",
                    "minLength": 1,
                    "maxLength": 1024,
                    "pattern": "^[^/%]+$",
                },
                "namespace": {
                    "description": "Namespace of the template, if its kind is namespaced.",
                    "type": "string",
                    "maxLength": 63,
                    "pattern": f"^({DNS_LABEL})?$",
                },
                "labels": {"description": "Labels that selectors see, and that copies get.", **_TEXTS},
                "annotations": {"description": "Annotations that copies get.", **_TEXTS},
            },
            **_OPEN,
        },
    },
    # One manager owns it whole, so managedFields do not double the size of a large CRD.
    "x-kubernetes-map-type": "atomic",
}

_MANIFEST = "dyn(object.spec.object)"
# A mistyped Secret has values too. Only a custom kind's group has a dot.
_IS_SECRET = f"(!{_MANIFEST}.apiVersion.contains('.') && {_MANIFEST}.kind.lowerAscii() == 'secret')"
CONTENT_RULES = (
    Rule(
        f"!{_IS_SECRET} || !({' || '.join(f'has({_MANIFEST}.{field})' for field in SECRET_FIELDS)}"
        f" || {_MANIFEST}.metadata.?annotations[?'{marks.LAST_APPLIED}'].hasValue())",
        "spec.object: a Secret's data is stored only in a Secret, so leave out data, stringData and the "
        "last-applied annotation; `navarch wrap` moves the data to a Secret that spec.secretRef names",
    ),
    Rule(f"!has(object.spec.secretRef) || {_IS_SECRET}", "spec.secretRef is only for a Secret"),
    Rule(
        f"!({_MANIFEST}.kind.endsWith('List') && has({_MANIFEST}.items))",
        "spec.object is one manifest, not a List; `navarch wrap` makes an Envelope for each item",
    ),
    Rule(
        f"!{_MANIFEST}.apiVersion.startsWith('navarch.io/')",
        "spec.object: Navarch's own kinds are for the hub, so they cannot be wrapped",
    ),
)
"""For an admission policy, since a CRD's rules cannot see the fields that its schema leaves open."""
PROTECTED_MANIFEST_CEL = (
    f"dyn(oldObject.spec.object).metadata.?labels[?'{marks.DELETION_PROTECTED}'].orValue('') != 'Always'"
)
"""True if the manifest lets its Envelope be deleted."""


class SecretName(Model, frozen=True, kw_only=True):
    """SecretName names a Secret of the type navarch.io/envelope-data in the namespace navarch-system."""

    name: Name
    """Name of the Secret."""


class EnvelopeSpec(Model, frozen=True, kw_only=True):
    """EnvelopeSpec holds the manifest."""

    object: Annotated[dict[str, Any], Meta(extra_json_schema=_MANIFEST_SCHEMA)]
    """Manifest of the template. Policies and commands know it by its own kind, namespace and name."""
    secret_ref: SecretName | None = None
    """Secret that holds the data, if the manifest is itself a Secret."""
    use_release_namespace: bool = False
    """Whether a manifest with no namespace is in that of the Helm release that installs the Envelope."""


class EnvelopeStatus(Model, frozen=True, kw_only=True):
    """EnvelopeStatus is the observed state of the manifest's copies."""

    observed_generation: int = 0
    """Generation of the Envelope that the conditions describe."""
    conditions: tuple[Condition, ...] = ()
    """Conditions: Ready and, while it applies, Clash."""
    object: dict[str, Any] | None = None
    """Kind and name of the template, with the status that it would have as a live object."""


class Envelope(Model, frozen=True, kw_only=True):
    """Envelope stores one manifest as a template, without the hub's API server acting on it."""

    metadata: Metadata
    spec: EnvelopeSpec
    """Manifest that is stored."""
    # With no status at all, Helm and Flux would take a new Envelope to be ready.
    status: Annotated[EnvelopeStatus, stored_default({"observedGeneration": 0})] = EnvelopeStatus()
    """Observed state of the manifest's copies."""


def envelope_of(template: Obj) -> str:
    """The name of the Envelope that a template came from. Empty for a live object.

    No API server stores this key of the metadata, so a live object cannot pass for a wrapped one.
    """
    name: str = template["metadata"].get("envelope", "")
    return name


def envelope_named_by(binding: Metadata) -> str:
    """The name of the Envelope that holds a binding's template. Empty for a live object."""
    return binding.annotations.get(ENVELOPE, "")


def wrapped_key(envelope: Obj) -> Key:
    """The manifest's identity. As with kubectl, the namespace of a cluster-scoped object is ignored."""
    key = Key.of(envelope["spec"]["object"])
    if is_namespaced(key.group_kind) is False:
        return key._replace(namespace="")
    if not key.namespace and envelope["spec"].get("useReleaseNamespace"):
        return key._replace(namespace=annotations_of(envelope).get(RELEASE_NAMESPACE, ""))
    return key


def unwrap(envelope: Obj) -> Obj:
    """The manifest as a template, with the Envelope's UID, version, deletion state, marks and status.

    A Secret has no data yet. Navarch's and Karmada's labels and annotations count on the Envelope too.
    """
    manifest, key = envelope["spec"]["object"], wrapped_key(envelope)
    if is_built_in(key.group) and key.group_kind != CRD:
        manifest = without_nulls(manifest)
    if scale := _scale_in_force(envelope):
        put(manifest := clone(manifest), scale.field, scale.replicas)
    metadata = pick(envelope["metadata"], *_FROM_ENVELOPE, "finalizers")
    metadata |= {"name": key.name, "envelope": envelope["metadata"]["name"]}
    if key.namespace:
        metadata["namespace"] = key.namespace
    for part, read in (("labels", labels_of), ("annotations", annotations_of)):
        metadata[part] = {name: value for name, value in read(manifest).items() if name not in _HUB_MARKS}
        metadata[part] |= {name: value for name, value in read(envelope).items() if _is_ours(name)}
    if key.group_kind == NAMESPACE:
        metadata["labels"]["kubernetes.io/metadata.name"] = key.name
    dropped = ("status", *SECRET_FIELDS) if key.group_kind == SECRET else ("status",)
    template = {name: value for name, value in manifest.items() if name not in dropped}
    recorded = dig(envelope, "status", "object") or {}
    if (status := recorded.get("status")) and recorded == status_record(key, status):
        template["status"] = status
    return template | {"metadata": metadata}


class _Scale(msgspec.Struct):
    field: Path
    declared: Any
    replicas: Count


def scale_record(envelope: Obj, field: Path, replicas: int) -> str:
    """The value of the annotation that gives the manifest this many replicas."""
    return msgspec.json.encode(_Scale(field, dig(envelope["spec"]["object"], *field), replicas)).decode()


def has_outdated_scale(envelope: Obj) -> bool:
    """Whether the manifest's replica count was edited after an autoscaler had set another."""
    return SCALED in annotations_of(envelope) and _scale_in_force(envelope) is None


def _scale_in_force(envelope: Obj) -> _Scale | None:
    if not (record := annotations_of(envelope).get(SCALED)):
        return None
    try:
        scale = msgspec.json.decode(record, type=_Scale)
    except ValueError:
        return None
    is_in_spec = len(scale.field) > 1 and scale.field[0] == "spec"
    return scale if is_in_spec and dig(envelope["spec"]["object"], *scale.field) == scale.declared else None


def status_record(key: Key, status: Obj) -> Obj:
    """The value of `status.object`. It names the template, so that the next manifest does not inherit it."""
    return {"kind": str(key.group_kind), "namespace": key.namespace, "name": key.name, "status": status}


def _is_ours(name: str) -> bool:
    domain = name.rpartition("/")[0]
    return name != SCALED and (name in _HUB_MARKS or f".{domain}".endswith((".navarch.io", ".karmada.io")))

"""Puts a stream of manifests into Envelopes, with no hub to ask. Pure."""

import base64
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from navarch.admin.discovery import ENVELOPES
from navarch.admin.wrapped_kinds import is_readable_crd
from navarch.api import marks
from navarch.api.fields import DNS_LABEL
from navarch.api.helm import HOOK
from navarch.api.hub_effects import ALSO_ON_HUB, CLUSTER_ROLE_BINDING
from navarch.api.kinds.envelopes import API_VERSION, DATA_SECRET_TYPE, KIND, SECRET_FIELDS, unwrap
from navarch.api.served import SERVED
from navarch.dialects.karmada import ClaimMarks
from navarch.errors import NavarchError
from navarch.interpreters.builtin import BUILT_IN
from navarch.interpreters.custom.definitions import defined_kind
from navarch.interpreters.interpreter import Interpreter
from navarch.interpreters.references import collect
from navarch.kube.resources import SECRETS
from navarch.objects.built_in import BUILT_IN_KINDS, is_built_in, is_namespaced
from navarch.objects.identity import (
    CRD,
    NAMESPACE,
    SECRET,
    SERVER_SET,
    GroupKind,
    Key,
    Obj,
    annotations_of,
    labels_of,
    managed_fields,
)
from navarch.objects.pointers import dig, pick
from navarch.objects.text import name_some
from navarch.planner.lookup import is_malformed
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.revisions import portable, unmarked
from navarch.planner.placement.binding_metadata import binding_name
from navarch.planner.render import fold_string_data

_OWN_KINDS = {kind.group_kind: kind.namespaced for kind in SERVED}
_OWN_GROUPS = {kind.group for kind in SERVED}
_WEBHOOKS = {
    GroupKind("admissionregistration.k8s.io", f"{verb}WebhookConfiguration")
    for verb in ("Mutating", "Validating")
}
_BUILT_IN = {
    kind.lower(): (api_version, kind)
    for api_version, kinds in reversed(BUILT_IN_KINDS.items())
    for kind in kinds.replace("*", "").split()
}
_HELM_SOURCE = "postrenderer.helm.sh/postrender-filename"
_HOOK_DELETION = "helm.sh/hook-delete-policy"
_INSTALLERS = ("helm.sh/", "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/")
"""The prefixes of annotations that tell an installer how to treat what it applies, which is the Envelope."""
_MAX_NAMESPACE_LENGTH, _MIN_TELLING_LENGTH = 63, 8


@dataclass(frozen=True, kw_only=True)
class WrapOptions:
    """The flags of `navarch wrap`."""

    namespace: str = ""
    namespaced: Collection[str] = ()
    """Names of kinds that are namespaced, in lower case, for those that the stream does not define."""
    only_needed: bool = False


@dataclass
class Wrapped:
    """What to apply to the hub, in the order of the input."""

    objects: list[Obj] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def wrap(objects: Sequence[Obj], options: WrapOptions) -> Wrapped:
    if options.namespace and not _is_namespace_name(options.namespace):
        raise NavarchError(f"{options.namespace!r} is not the name of a namespace")
    for obj in objects:
        _check_type(obj)
        _check_metadata(obj)
    return _Stream(objects, options).wrap()


def envelope_for(manifest: Obj, *, use_release_namespace: bool = False) -> list[Obj]:
    """The manifest's Envelope. For a Secret with data, the Secret that holds the data comes first."""
    key, quoting = Key.of(manifest), _annotations_with_data(manifest)
    annotations = {name: text for name, text in annotations_of(manifest).items() if name not in quoting}
    metadata: Obj = {"name": binding_name(key, taken=True)}
    if outer := {k: v for k, v in annotations.items() if k.startswith(_INSTALLERS) or k == _HELM_SOURCE}:
        metadata["annotations"] = outer
    inner = {k: v for k, v in annotations.items() if k not in (marks.LAST_APPLIED, _HELM_SOURCE)}
    declared = {k: v for k, v in manifest["metadata"].items() if k not in (*SERVER_SET, "annotations")}
    manifest = manifest | {"metadata": declared | {"annotations": inner} if inner else declared}
    manifest.pop("status", None)
    spec: Obj = {"useReleaseNamespace": True} if use_release_namespace else {}
    secrets = []
    if key.group_kind == SECRET:
        if data := fold_string_data(manifest).get("data"):
            stored = metadata | {"namespace": marks.SYSTEM_NAMESPACE}
            secrets.append(SECRETS.manifest(stored, type=DATA_SECRET_TYPE, data=data))
            spec["secretRef"] = {"name": metadata["name"]}
        manifest = {name: value for name, value in manifest.items() if name not in SECRET_FIELDS}
    claim = ClaimMarks.among(labels_of(manifest), annotations)  # So the same policy holds it.
    labels = {name: value for name, value in unmarked(labels_of(manifest)).items() if value is not None}
    parts = {"labels": {**labels, **claim.labels}, "annotations": {**outer, **claim.annotations}}
    metadata = metadata | {part: entries for part, entries in parts.items() if entries}
    return [*secrets, ENVELOPES.manifest(metadata, spec=spec | {"object": manifest})]


def _annotations_with_data(obj: Obj) -> list[str]:
    """The annotations of a Secret that quote a value. A short one counts only in JSON, as tools write it."""
    if _kind(obj) != SECRET or not isinstance(data := fold_string_data(obj).get("data"), dict):
        return []
    values = [value for value in data.values() if value and isinstance(value, str)]
    for value in list(values):
        with suppress(ValueError):
            values.append(base64.b64decode(value).decode())
    quotes = [json.dumps(value, ensure_ascii=False) for value in values]
    quotes += [value for value in values if len(value) >= _MIN_TELLING_LENGTH]
    return [
        name for name, text in annotations_of(obj).items() if any(quote in (text or "") for quote in quotes)
    ]


def is_only_placed_wrapped(obj: Obj) -> bool:
    """Whether the hub would refuse to place the object if it were live, but not in an Envelope."""
    wrapped = obj | {"metadata": obj["metadata"] | {"envelope": "any"}}
    return bool(ineligibility(obj, named=True)) and not ineligibility(wrapped, named=True)


class _Stream:
    """Wraps manifests that belong together, since a CRD among them says what its objects need."""

    def __init__(self, objects: Sequence[Obj], options: WrapOptions) -> None:
        self._options, self._result = options, Wrapped()
        crds = [obj for obj in objects if _kind(obj) == CRD and is_readable_crd(obj)]
        self._crds = {defined_kind(crd): crd for crd in crds}
        self._objects = list(map(self._with_namespace, objects))

    def wrap(self) -> Wrapped:
        live = [self._stays_live(obj) for obj in self._objects]
        pairs = list(zip(self._objects, live, strict=True))
        inhabited = {dig(obj, "metadata", "namespace") for obj, stays in pairs if stays}
        wrapped_hooks = [obj for obj, stays in pairs if not stays and HOOK in annotations_of(obj)]
        unawaited = [str(Key.of(hook)) for hook in wrapped_hooks if hook["kind"] in ("Job", "Pod")]
        if unawaited:
            self._warn(f"Helm does not wait for a hook in an Envelope: {name_some(unawaited)}")
        for obj, stays in pairs:
            is_home = _kind(obj) == NAMESPACE and dig(obj, "metadata", "name") in inhabited
            if unawaited and HOOK in annotations_of(obj):
                obj = _outlasting_success(obj)
            self._result.objects += (
                [obj] if stays or (is_home and not self._needs_it(obj)) else self._wrap(obj)
            )
        return self._result

    def _is_namespaced(self, obj: Obj) -> bool | None:
        kind = _kind(obj)
        if kind in self._crds:
            return bool(self._crds[kind]["spec"]["scope"] == "Namespaced")
        if not {kind.kind.lower(), str(kind).lower()}.isdisjoint(self._options.namespaced):
            return True
        return _OWN_KINDS.get(kind, is_namespaced(kind))

    def _with_namespace(self, obj: Obj) -> Obj:
        metadata, namespaced = dict(obj.get("metadata", {})), self._is_namespaced(obj)
        if namespaced is False:
            metadata.pop("namespace", None)
        elif namespaced and self._options.namespace and not metadata.get("namespace"):
            metadata["namespace"] = self._options.namespace
        return obj | {"metadata": metadata}

    def _stays_live(self, obj: Obj) -> bool:
        annotations = annotations_of(obj)
        is_data = _kind(obj) == SECRET and obj.get("type") == DATA_SECRET_TYPE
        if _kind(obj).group in _OWN_GROUPS or is_data or annotations.get(ALSO_ON_HUB) == "true":
            return True
        # Helm waits for a hook only if it is a Job or a Pod, and tells no hook the release's namespace.
        # An upgrade that wrapped a Namespace or a CRD would delete the hub's, with all that it holds.
        is_container = _kind(obj) in (NAMESPACE, CRD) and _HELM_SOURCE in annotations
        return (self._options.only_needed or HOOK in annotations or is_container) and not self._needs_it(obj)

    def _needs_it(self, obj: Obj) -> bool:
        kind = _kind(obj)
        if not is_built_in(kind.group):
            return kind not in self._crds or not self._stays_live(self._crds[kind]) or _is_barred(obj)
        if kind.kind not in BUILT_IN_KINDS.get(obj["apiVersion"], "").replace("*", "").split():
            return True  # The hub may not serve this version.
        return kind in (CLUSTER_ROLE_BINDING, *_WEBHOOKS) or _is_tied_to_a_cluster(obj) or _is_barred(obj)

    def _wrap(self, obj: Obj) -> list[Obj]:
        if not obj["metadata"].get("name"):
            raise NavarchError(f"a {obj['kind']} has no metadata.name, and generateName cannot be wrapped")
        if not {"uid", "resourceVersion"}.isdisjoint(obj["metadata"]):
            obj = _as_written(obj)
        is_from_helm, namespaced = _HELM_SOURCE in annotations_of(obj), self._is_namespaced(obj)
        lacks_namespace = not obj["metadata"].get("namespace")
        if lacks_namespace and namespaced and not is_from_helm:
            self._warn("manifests with no namespace are wrapped for the namespace default; -n names another")
            obj = obj | {"metadata": obj["metadata"] | {"namespace": "default"}}
        elif lacks_namespace and namespaced is None:
            self._warn(
                f"{obj['kind']} is taken to be cluster-scoped; if it is not, pass --namespaced {obj['kind']}"
            )
        for name in set(_annotations_with_data(obj)) - {marks.LAST_APPLIED}:
            self._warn(f"{Key.of(obj)} loses the annotation {name}, which quotes its data")
        stored = envelope_for(
            obj, use_release_namespace=bool(lacks_namespace and namespaced and is_from_helm)
        )
        if why := ineligibility(unwrap(stored[-1]), named=True):
            self._warn(f"{Key.of(obj)} will not be delivered: {why}")
        return stored

    def _warn(self, warning: str) -> None:
        if warning not in self._result.warnings:
            self._result.warnings.append(warning)


def _kind(obj: Obj) -> GroupKind:
    return GroupKind.of(obj["apiVersion"], obj["kind"])


def _is_barred(obj: Obj) -> bool:
    """Whether the hub would not place the live object, or could not keep it."""
    named = obj | {"metadata": {"name": "generated"} | obj["metadata"]}
    try:
        return bool(obj["metadata"].get("ownerReferences")) or is_only_placed_wrapped(named)
    except (AttributeError, TypeError):
        return True  # It is malformed, and a member will say how.


def _is_tied_to_a_cluster(obj: Obj) -> bool:
    """Whether it names an address, a port or a node, which the hub would take to be its own."""
    if _kind(obj) == GroupKind("", "Pod"):
        return bool(dig(obj, "spec", "nodeName"))
    if _kind(obj) != GroupKind("", "Service"):
        return False
    addresses = [*collect(obj, "spec.clusterIP"), *collect(obj, "spec.clusterIPs.*")]
    ports = [*collect(obj, "spec.ports.*.nodePort"), *collect(obj, "spec.healthCheckNodePort")]
    is_dual = dig(obj, "spec", "ipFamilyPolicy") in ("PreferDualStack", "RequireDualStack")
    names_one_family = is_dual and len(collect(obj, "spec.ipFamilies.*")) == 1
    return any(address not in ("", "None") for address in addresses) or any(ports) or names_one_family


def _as_written(stored: Obj) -> Obj:
    """An object from `kubectl get` without what its server added, which no member may be sent."""
    if is_malformed(stored):
        return stored
    interpreter = BUILT_IN.get(_kind(stored), Interpreter())
    written = portable(stored, interpreter)
    if interpreter.reads_managed_fields and not managed_fields(stored):
        unowned = stored | {"metadata": stored["metadata"] | {"managedFields": [{}]}}
        if portable(unowned, interpreter) != written:
            raise NavarchError(
                f"{Key.of(stored)} has fields that its API server may have chosen; "
                "read it with `kubectl get --show-managed-fields`, so that those can be left out"
            )
    return written


def _outlasting_success(hook: Obj) -> Obj:
    """Keeps Helm from deleting a hook as soon as it is stored, before a wrapped Job has run with it."""
    annotations = annotations_of(hook)
    if "hook-succeeded" not in annotations.get(_HOOK_DELETION, ""):
        return hook
    changed = annotations | {_HOOK_DELETION: "before-hook-creation"}
    return hook | {"metadata": hook["metadata"] | {"annotations": changed}}


def _check_type(obj: Obj) -> None:
    """Refuses a mistyped kind, since a Secret that is not recognised would keep its data in the Envelope."""
    for name, pattern in (("apiVersion", API_VERSION), ("kind", KIND)):
        if not re.fullmatch(pattern, obj[name]):
            raise NavarchError(f"{obj[name]!r} is not a valid {name}")
    kind, meant = _kind(obj), _BUILT_IN.get(obj["kind"].lower())
    if (
        meant
        and kind != GroupKind.of(*meant)
        and ("." not in kind.group or kind.group == GroupKind.of(*meant).group)
    ):
        raise NavarchError(
            f"there is no kind {obj['apiVersion']} {obj['kind']}; did you mean {' '.join(meant)}?"
        )


def _check_metadata(obj: Obj) -> None:
    metadata = obj.get("metadata", {})
    name, namespace = metadata.get("name") or "", metadata.get("namespace") or ""
    if not isinstance(name, str) or "/" in name or "%" in name:
        raise NavarchError(f"the name of a {obj['kind']} must be a string with no '/' or '%', not {name!r}")
    if namespace and not _is_namespace_name(namespace):
        raise NavarchError(f"{obj['kind']} {name}: {namespace!r} is not the name of a namespace")
    for part, entries in pick(metadata, "labels", "annotations").items():
        if not isinstance(entries, dict):
            raise NavarchError(f"{obj['kind']} {name}: metadata.{part} must be a map")
        if wrong := list(_not_strings(entries)):
            raise NavarchError(f"{obj['kind']} {name}: in metadata.{part}, quote the value of {wrong[0]}")


def _not_strings(entries: Obj) -> Iterable[str]:
    return (name for name, value in entries.items() if not isinstance(value, str | None))


def _is_namespace_name(name: object) -> bool:
    return (
        isinstance(name, str) and len(name) <= _MAX_NAMESPACE_LENGTH and bool(re.fullmatch(DNS_LABEL, name))
    )

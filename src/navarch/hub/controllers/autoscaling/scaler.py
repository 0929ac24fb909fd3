"""Reads and sets a template's replica count, for both kinds of autoscaler."""

from dataclasses import dataclass
from functools import lru_cache

import msgspec

from navarch.admin.discovery import ENVELOPES
from navarch.api.kinds.envelopes import SCALABLE, SCALED, envelope_of, scale_record
from navarch.errors import NavarchError
from navarch.hub.cache.definitions import Definitions
from navarch.hub.cache.templates import Templates
from navarch.interpreters.custom.definitions import Definition
from navarch.interpreters.status import whole_number
from navarch.kube import Client, Resource
from navarch.kube.resources import ROLE_BINDINGS
from navarch.objects.identity import GroupKind, Key, Obj, annotations_of
from navarch.objects.pointers import Path, dig, pick, put
from navarch.objects.rbac import makes_team
from navarch.planner.status.problems.near_misses import suggestion

FIELD_MANAGER = "navarch-autoscaler"
"""It owns only the replica count, so a GitOps tool can be told to leave its fields alone."""

_BUILT_IN = {
    GroupKind("", "ReplicationController"),
    *(GroupKind("apps", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet")),
}


class ScaleError(NavarchError):
    """The template cannot be scaled until somebody changes something."""


class MissingTargetError(ScaleError):
    """The template does not exist."""


class NotAllowedError(ScaleError):
    """Scaling the template would lend the namespace's team a right."""


@dataclass(frozen=True, kw_only=True)
class ScaleTarget:
    """A template that can be scaled, as it was read."""

    template: Obj
    resource: Resource
    field: Path
    replicas: int | None
    """None if a custom kind leaves it unset. Only the kind's controller knows what that means."""


class Scaler:
    """Scales a live or wrapped template whose kind has a `scale` subresource."""

    def __init__(self, client: Client, templates: Templates, definitions: Definitions) -> None:
        self._client, self._templates, self._definitions = client, templates, definitions

    async def read(self, key: Key) -> ScaleTarget:
        """Raises ScaleError. It starts no watch, and asks the API server only for what is not cached."""
        templates, crd = self._templates, self._definitions.crd_of(key.group_kind)
        if (resource := templates.catalog.preferred(key.group_kind)) is None:
            meant = suggestion(key.kind, (it.kind for it in templates.catalog.kinds if it.group == key.group))
            group = key.group or "the core API group"
            raise MissingTargetError(f"the hub serves no {key.kind} in {group}{meant}")
        unscalable = ScaleError(f"{key.group_kind} is no namespaced kind with a scale subresource")
        if not (resource.namespaced and (crd or key.group_kind in _BUILT_IN)):
            raise unscalable
        template, cache = await templates.whole(key), templates.cache(key.group_kind)
        is_cached = cache is not None and cache.synced.is_set()
        if template is None and not is_cached and templates.served.preferred(key.group_kind):
            template = await templates.read_as(resource, key)
        if template is None or template["metadata"].get("deletionTimestamp"):
            others = () if template else templates.within(key._replace(name=""))
            meant = suggestion(key.name, (other.name for other in others))
            raise MissingTargetError(f"{key} does not exist{meant}")
        field = _definition(crd.outline).version_of(template).spec_replicas if crd else ("spec", "replicas")
        if field is None:
            raise unscalable
        replicas = whole_number(dig(template, *field))
        return ScaleTarget(
            template=template,
            resource=templates.catalog.find(template["apiVersion"], key.kind) or resource,
            field=field,
            replicas=1 if replicas is None and not crd else replicas,
        )

    async def write(self, target: ScaleTarget, replicas: int) -> None:
        """Raises ConflictError if the template has changed since it was read, and ScaleError."""
        key, client = Key.of(target.template), self._client.as_manager(FIELD_MANAGER)
        change: Obj = {"metadata": pick(target.template["metadata"], "resourceVersion")}
        if name := envelope_of(target.template):
            await self.check_consent(target)
            if (envelope := await client.get(ENVELOPES, name)) is None:
                raise MissingTargetError(f"{key} does not exist")
            change["metadata"]["annotations"] = {SCALED: scale_record(envelope, target.field, replicas)}
            await client.patch(ENVELOPES, name, "", change)
        else:
            put(change, target.field, replicas)
            await client.patch(target.resource, key.name, key.namespace, change)

    async def has_team(self, namespace: str) -> bool:
        """Whether somebody who is no admin of the hub may have written the namespace's autoscalers."""
        return any(map(makes_team, await self._client.list(ROLE_BINDINGS, namespace)))

    async def check_consent(self, target: ScaleTarget) -> None:
        """Admission asked whether the author may scale the kind, and could not know of the Envelope."""
        key, wrapped = Key.of(target.template), target.template
        needs_consent = envelope_of(wrapped) and annotations_of(wrapped).get(SCALABLE) != "true"
        if needs_consent and await self.has_team(key.namespace):
            raise NotAllowedError(
                f"{key} is in the Envelope {envelope_of(wrapped)}, which the namespace's team may not write; "
                f'to let their autoscalers scale it, annotate the Envelope with {SCALABLE}="true"'
            )


@lru_cache(maxsize=64)
def _definition(outline: bytes) -> Definition:
    return Definition.of(msgspec.json.decode(outline))

"""Asks a member whether it would take the objects that a chart renders. Every write is a dry run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from navarch.api.delivery import CONFLICT
from navarch.api.helm import HELM_MANAGER
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import ApiError, Catalog, ConflictError, NotFoundError, Resource
from navarch.kube.client import apply_body
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.failures import describe
from navarch.member.helm.disposal import scoped
from navarch.member.helm.history import StoredRelease
from navarch.member.helm.repair import as_applied
from navarch.objects.identity import CRD, Key, Obj
from navarch.preview.charts.variation import Output
from navarch.preview.dry_runs import lacks_right

_MAX_AT_ONCE = 8
_STAND_IN_NAMESPACE = "default"
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_OPTIONS = {"fieldManager": HELM_MANAGER, "fieldValidation": "Strict", "dryRun": "All"}


class Refusal(NamedTuple):
    """Why Helm would fail on one object. The message may quote its values."""

    message: str
    is_invalid: bool = True
    """False if the chart is sound, and something on the member is in its way."""
    is_certain: bool = True
    """False if what is in its way may leave with the release of an earlier targetNamespace."""


@dataclass(frozen=True, kw_only=True)
class ReleaseCheck:
    """Tries one release's objects on one member. It raises if the user may not, or nothing answers."""

    release: StoredRelease
    former: StoredRelease | None
    """The release of an earlier targetNamespace, which is uninstalled first."""
    catalog: Catalog
    adopt: bool
    expects_kinds: bool
    """Something else in the plan may bring the member a CRD."""

    async def first_refusal(self, changed: Sequence[Output]) -> Refusal | None:
        """Objects of a CRD that changes with them are passed over, since the member has another schema."""
        crds = (found.manifest for found in changed if Key.of(found.manifest).group_kind == CRD)
        defined = {defined_kind(crd) for crd in crds if isinstance(crd.get("spec"), dict)}
        templated = (found for found in changed if "/templates/" in found.source)
        tried = [found for found in templated if Key.of(found.manifest).group_kind not in defined]
        refusals = filter(None, await gather_bounded(self._refusal, tried, _MAX_AT_ONCE))
        return max(refusals, key=lambda refusal: refusal.is_certain, default=None)

    async def _refusal(self, output: Output) -> Refusal | None:
        obj, release = output.manifest, self.release
        if (resource := self.catalog.find(obj["apiVersion"], obj["kind"])) is None:
            is_unserved = self.catalog.preferred(Key.of(obj).group_kind) or not self.expects_kinds
            message = f"the member does not serve {obj['apiVersion']} {obj['kind']}"
            return Refusal(message) if is_unserved and not self.catalog.failed else None
        metadata = obj["metadata"] | {"namespace": obj["metadata"].get("namespace") or release.namespace}
        if metadata.get("generateName") == metadata["name"]:
            metadata["name"] += "any"
        obj = as_applied(obj | {"metadata": metadata}, release, namespaced=resource.namespaced)
        key = scoped(Key.of(obj), self.catalog)
        live = None if output.is_hook else await release.client.get(resource, key.name, key.namespace)
        if live and self.former and self.former.owns(live):
            live = None
        if live and not (self.adopt or release.owns(live)):
            return Refusal(f"{CONFLICT}{key} exists, and is no part of the release", is_invalid=False)
        try:
            await (self._update(resource, obj) if live else self._create(resource, obj))
        except ApiError as error:
            if lacks_right(error) or is_servers_trouble(error):
                raise
            if self.former and is_allocated(error):
                message = (
                    f"the member may refuse {key}, unless the old release frees what it asks for: {error}"
                )
                return Refusal(message, is_invalid=False, is_certain=False)
            # A pod's account or class may be yet to come, with this very release.
            if error.code in _INVALID or key.kind != "Pod":
                return Refusal(f"the member would refuse {key}: {describe(key, error)}")
        return None

    async def _update(self, resource: Resource, obj: Obj) -> None:
        key, query = Key.of(obj), _OPTIONS | {"force": "true"}
        path, media = resource.path(key.namespace, key.name), "application/apply-patch+yaml"
        await self.release.client.call("PATCH", path, apply_body(obj), query=query, media=media)

    async def _create(self, resource: Resource, obj: Obj) -> None:
        """A dry run needs a namespace that exists. In another one, only the API's own validation counts."""
        try:
            await self._post(resource, obj)
        except NotFoundError:
            try:
                await self._post(
                    resource, obj | {"metadata": obj["metadata"] | {"namespace": _STAND_IN_NAMESPACE}}
                )
            except ApiError as error:
                if names_fields(error) or lacks_right(error):
                    raise

    async def _post(self, resource: Resource, obj: Obj) -> None:
        with suppress(ConflictError):  # Helm deletes what has the name, as it does a hook's last run.
            await self.release.client.call(
                "POST", resource.path(Key.of(obj).namespace), apply_body(obj), query=_OPTIONS
            )


def is_servers_trouble(error: ApiError) -> bool:
    """Whether the error says nothing of the object. An apply that does not fit its schema gets a 500 too."""
    is_busy = error.code == HTTPStatus.TOO_MANY_REQUESTS
    return is_busy or (
        error.code >= HTTPStatus.INTERNAL_SERVER_ERROR and "typed patch object" not in str(error)
    )


def names_fields(error: ApiError) -> bool:
    """Whether validation refused the object. A policy's denial has the same codes, but names no field."""
    return error.code in _INVALID and any(cause.get("field") for cause in error.causes)


def is_allocated(error: ApiError) -> bool:
    """Whether all that is wrong is a port or an address that another Service has."""
    return bool(error.causes) and all("already allocated" in it.get("message", "") for it in error.causes)

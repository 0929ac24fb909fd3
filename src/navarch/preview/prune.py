"""Finds what `--prune` would delete: the objects of a Helm release or a selector that the files lack."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from navarch.admin.discovery import resource_of
from navarch.admin.tenants import tenant_namespace
from navarch.api import marks, served
from navarch.errors import NavarchError
from navarch.kube import ApiError, Resource
from navarch.kube.errors import is_forbidden
from navarch.kube.rights import Right, may
from navarch.objects.identity import CRD, NAMESPACE, GroupKind, Key, Obj, annotations_of, labels_of
from navarch.objects.selectors import label_tests
from navarch.objects.text import name_some
from navarch.preview.files import Proposal
from navarch.preview.tools import (
    HELM_SELECTOR,
    ReleaseName,
    helm_release_of,
    is_applied_by_kubectl,
    is_kept_by_tools,
    release_of,
)
from navarch.simulator.apiserver.housekeeping import CLUSTER
from navarch.simulator.apiserver.reader import ListQuery, Reader

_BINDINGS = resource_of(served.RESOURCE_BINDING)
_DECIDING_KINDS = {NAMESPACE, CRD, *(kind.group_kind for kind in served.SERVED if not kind.hub_written)}


@dataclass(frozen=True)
class Prune:
    """Which objects go if the files lack them."""

    selector: str = ""
    kinds: Collection[GroupKind] = ()
    """Empty for all."""
    release: str = ""
    """The name of the Helm release that the files are, if the user gave it."""
    owners: Collection[ReleaseName] = ()
    """If there are any, only their objects go. `for_files` finds them."""

    @classmethod
    def of(cls, selector: str, allowlist: Sequence[str], release: str = "") -> "Prune":
        """From kubectl's options, in which a kind is written `apps/v1/Deployment` or `core/v1/Secret`."""
        label_tests(selector)
        entries = [entry.split("/") for entry in allowlist]
        if odd := [entry for entry in entries if len(entry) != 3]:
            raise NavarchError(f"--prune-allowlist takes GROUP/VERSION/KIND, not {'/'.join(odd[0])}")
        kinds = {GroupKind("" if group == "core" else group, kind) for group, _, kind in entries}
        return cls(selector, kinds, release)

    def for_files(self, proposal: Proposal, stored: Mapping[Key, Obj], *, helm_namespace: str) -> "Prune":
        """Helm deletes by release, whatever labels a chart sets. So if it applies the files, this does too.

        `helm_namespace` is that of the release, if Helm will apply the files.
        """
        if proposal.objects and not any(map(self._selects, proposal.objects.values())):
            advice = "; leave it out to prune by the Helm release" if helm_namespace else ""
            raise NavarchError(f"the selector {self.selector} matches no object in the files{advice}")
        existing = [stored[key] for key in proposal.objects.keys() & stored]
        owners = set(filter(None, map(helm_release_of, existing)))
        if self.release:
            named = ReleaseName(helm_namespace, self.release)
            if others := owners - {named}:
                raise NavarchError(f"the files have objects of the Helm release {min(others)}, not {named}")
            if not owners and any(Key.of(obj).namespace for obj in existing):
                proposal.warnings.append(
                    f"the hub has objects of the files, but not as the Helm release {named}"
                )
            owners = {named}
        if not owners:
            return self
        if helm_namespace:
            return replace(self, selector=HELM_SELECTOR, owners=owners)
        is_all_helm = all(helm_release_of(obj) and not is_applied_by_kubectl(obj) for obj in existing)
        return replace(self, owners=owners) if is_all_helm and self.selector else self

    def _selects(self, obj: Obj) -> bool:
        return all(test.passes(labels_of(obj)) for test in label_tests(self.selector))

    def covers(self, group_kind: GroupKind) -> bool:
        return not self.kinds or group_kind in self.kinds

    def victims(self, stored: Mapping[Key, Obj], proposal: Proposal, *, by_kubectl: bool) -> list[Key]:
        """Those of the stored objects that go. kubectl prunes only its own, and heeds no tool's marks."""
        files, selects = proposal.objects, self._selects
        was_kubectl = not self.owners and any(
            is_applied_by_kubectl(stored[key]) for key in files.keys() & stored
        )
        by_kubectl, has_clusters = by_kubectl or was_kubectl, any(key.group_kind == CLUSTER for key in files)
        if by_kubectl and (skipped := [str(key) for key, obj in files.items() if not selects(obj)]):
            proposal.warnings.append(f"`kubectl apply -l` would skip what it misses: {name_some(skipped)}")
        return [
            key
            for key, obj in sorted(stored.items())
            if key not in proposal.listed
            and self.covers(key.group_kind)
            and selects(obj)
            and (by_kubectl or not self.owners or helm_release_of(obj) in self.owners)
            and (has_clusters or key.group_kind != CLUSTER)
            and (not was_kubectl or marks.LAST_APPLIED in annotations_of(obj))
            and (by_kubectl or not is_kept_by_tools(obj))
            and not obj["metadata"].get("ownerReferences")
        ]


async def read_selected(
    reader: Reader, prune: Prune, namespaces: Collection[str], live: Iterable[Obj]
) -> dict[Key, Obj]:
    """What the selector matches, of the kinds that bear on a copy: in these namespaces, and outside any.

    Elsewhere the same labels may be another installation's, so only the `live` objects' release counts.
    """
    found: dict[Key, Obj] = {}
    releases = set(map(release_of, live)) - {()}

    async def read_scope(namespace: str, *, namespaced: bool) -> None:
        resource = _BINDINGS if namespaced else resource_of(served.CLUSTER_RESOURCE_BINDING)
        placed = (
            binding["spec"]["resource"] for binding in await reader.select(ListQuery(resource, namespace))
        )
        kinds = {GroupKind.of(template["apiVersion"], template["kind"]) for template in placed}
        for kind in filter(prune.covers, sorted(kinds | _DECIDING_KINDS)):
            if (listed := reader.catalog.preferred(kind)) and listed.namespaced == namespaced:
                await read_kind(listed, namespace)

    async def read_kind(resource: Resource, namespace: str) -> None:
        try:
            objects = await reader.client.list(resource, namespace, labels=prune.selector)
        except ApiError as error:
            if not is_forbidden(error):
                raise
            raise NavarchError(f"--prune needs that right, or a --prune-allowlist: {error}") from None
        found.update((Key.of(obj), obj) for obj in objects)

    is_tenant = bool(tenant_namespace(reader.client))
    is_wide = (
        bool(releases or prune.owners)
        and not is_tenant
        and await may(reader.client, Right.to_list(_BINDINGS))
    )
    reads = [read_scope(namespace, namespaced=True) for namespace in ([""] if is_wide else namespaces)]
    await asyncio.gather(*reads, *([] if is_tenant else [read_scope("", namespaced=False)]))
    near = {*namespaces, ""}
    found = {
        key: obj
        for key, obj in found.items()
        if key.namespace in near or release_of(obj) in releases or helm_release_of(obj) in prune.owners
    }
    reader.seen |= found
    return found

"""What agents must be told of a kind to treat it as the hub's own syncer would."""

import asyncio

import msgspec
from msgspec.structs import replace

from navarch.api import served
from navarch.api.kinds.customizations import Customization, CustomizationStatus
from navarch.api.model import Metadata
from navarch.hub.cache.store import Store
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import Client, Informer, Name
from navarch.kube.resources import CRDS
from navarch.kube.runtime.signals import Signal
from navarch.link.messages import InterpreterConfig, fingerprint
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig


class InterpreterConfigs:
    def __init__(self, client: Client) -> None:
        self.changed = Signal[[GroupKind]]()
        self._crds = Informer(client, CRDS, _outline, self._crd_changed)
        self._customizations = Store(client, served.CUSTOMIZATION)
        self._customizations.changed.connect(self._customization_changed)
        self._lessons: dict[GroupKind, tuple[InterpreterConfig, bytes]] = {}

    async def run(self) -> None:
        await asyncio.gather(self._crds.run(), self._customizations.run())

    async def synced(self) -> None:
        await self._crds.synced.wait()
        await self._customizations.synced()

    def get(self, group_kind: GroupKind) -> tuple[InterpreterConfig, bytes]:
        """With its stamp, which is empty if there is nothing to tell."""
        if group_kind not in self._lessons:
            definition = next((text for kind, text in self._crds.values() if kind == group_kind), b"")
            scripts = tuple(
                _essence(each)
                for _, each in sorted(self._customizations.items())
                if each.spec.target.group_kind == group_kind
            )
            lesson = InterpreterConfig(group_kind, definition, scripts)
            self._lessons[group_kind] = lesson, fingerprint(lesson) if definition or scripts else b""
        return self._lessons[group_kind]

    def _crd_changed(self, _: Name, *outlines: tuple[GroupKind, bytes] | None) -> None:
        for group_kind, _text in filter(None, outlines):
            self._outdate(group_kind)

    def _customization_changed(self, _: Name, *customizations: Customization | None) -> None:
        for each in filter(None, customizations):
            self._outdate(each.spec.target.group_kind)

    def _outdate(self, group_kind: GroupKind) -> None:
        if self._lessons.pop(group_kind, None):
            self.changed(group_kind)


def _outline(crd: Obj) -> tuple[GroupKind, bytes]:
    """Without the schema of anything but the status, which is nearly all of a CRD."""
    versions = []
    for version in crd["spec"]["versions"]:
        status = dig(version, "schema", "openAPIV3Schema", "properties", "status")
        versions.append(version | {"schema": {"openAPIV3Schema": {"properties": {"status": status}}}})
    spec = {"group": crd["spec"]["group"], "names": crd["spec"]["names"], "versions": versions}
    return defined_kind(crd), msgspec.json.encode({"spec": spec}, order="sorted")


def _essence(customization: Customization) -> Customization:
    metadata = customization.metadata
    seniority = Metadata(name=metadata.name, creation_timestamp=metadata.creation_timestamp)
    return replace(customization, metadata=seniority, status=CustomizationStatus())

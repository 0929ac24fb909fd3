"""Small values that are kept in a Lease.

A Lease is Kubernetes' object for coordination: it is never a template, and no workload can mount it.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from navarch.api import marks
from navarch.kube import Client
from navarch.kube.resources import LEASES
from navarch.objects.identity import Obj, annotations_of

T = TypeVar("T")


@dataclass(frozen=True)
class LeaseRecord(Generic[T]):
    """A value of one type, as JSON in an annotation of one Lease."""

    client: Client
    namespace: str
    name: str
    model: type[T]

    def value_of(self, lease: Obj | None) -> T | None:
        """The stored value, or None if there is no Lease or it cannot be read."""
        try:
            return msgspec.json.decode(annotations_of(lease or {}).get(marks.RECORD, ""), type=self.model)
        except msgspec.DecodeError:
            return None

    async def read(self) -> Obj | None:
        return await self.client.get(LEASES, self.name, self.namespace)

    async def write(self, value: T, seen: Obj | None) -> Obj:
        """Raises ConflictError or NotFoundError unless the Lease is still the one that was `seen`."""
        annotations = {marks.FORMAT: marks.FORMAT_VERSION, marks.RECORD: msgspec.json.encode(value).decode()}
        if seen:
            metadata = {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}
            return await self.client.patch(LEASES, self.name, self.namespace, {"metadata": metadata})
        metadata = {"namespace": self.namespace, "name": self.name, "annotations": annotations}
        return await self.client.create(LEASES, {"metadata": metadata})

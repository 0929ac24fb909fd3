"""What describes a kind that the hub serves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypeVar

from navarch.api.model import Model
from navarch.objects.identity import GroupKind

M_co = TypeVar("M_co", bound=Model, covariant=True)


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    path: str
    type: Literal["string", "integer", "boolean", "date"] = "string"
    wide: bool = False


@dataclass(frozen=True, kw_only=True)
class ServedKind(Generic[M_co]):
    """One kind that the hub serves: what its CRD says, and how commands treat its objects."""

    group: str
    version: str = "v1alpha1"
    kind: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = False
    model: type[M_co]
    columns: tuple[Column, ...] = ()
    hub_written: bool = False
    """Whether the objects are the hub's records, which users only read."""
    restricted: bool = False
    """Whether it stays out of the built-in roles, since it can change or show what they cannot."""
    binds_tenants: bool = False
    """Whether it limits a namespace's own admins, so that the built-in roles only read it."""
    exported: bool = True
    """Whether `navarch export` takes the objects along, unless they are `hub_written`."""
    namespace_local: bool = False
    """Whether an object bears only on its own namespace, so that a plan for it need read no other."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)

    @cached_property
    def plural(self) -> str:
        name = self.kind.lower()
        if name.endswith("y") and name[-2] not in "aeiou":
            return f"{name[:-1]}ies"
        return f"{name}es" if name.endswith("s") else f"{name}s"

    @property
    def has_status(self) -> bool:
        """Whether status is a subresource."""
        return "status" in self.model.__struct_fields__

    @property
    def crd_name(self) -> str:
        return f"{self.plural}.{self.group}"

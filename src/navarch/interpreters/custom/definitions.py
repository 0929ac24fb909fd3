"""The parts of a CustomResourceDefinition that interpreters need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from navarch.interpreters.aggregation import carry
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import Path, dig


@dataclass(frozen=True, kw_only=True)
class Version:
    """The subresources and status schema of one version of a CRD."""

    has_status: bool = True
    """Whether there is a status subresource."""
    spec_replicas: Path | None = None
    status_replicas: Path | None = None
    selector: Path | None = None
    status_fields: frozenset[str] | None = None
    """What the schema allows in the status, or None for anything."""
    required: tuple[str, ...] = ()
    defaulted: tuple[str, ...] = ()

    @classmethod
    def of(cls, version: Obj) -> "Version":
        def scale_path(name: str) -> Path | None:
            path = dig(version, "subresources", "scale", name)
            return tuple(path.removeprefix(".").split(".")) if path else None

        schema = dig(version, "schema", "openAPIV3Schema", "properties", "status") or {}
        fields = schema.get("properties") or {}
        is_open = schema.get("x-kubernetes-preserve-unknown-fields") or not fields
        return cls(
            has_status=dig(version, "subresources", "status") is not None,
            spec_replicas=scale_path("specReplicasPath"),
            status_replicas=scale_path("statusReplicasPath"),
            selector=scale_path("labelSelectorPath"),
            status_fields=None if is_open else frozenset(fields),
            required=tuple(schema.get("required") or ()),
            defaulted=tuple(name for name, spec in fields.items() if "default" in spec),
        )

    def fit(self, status: Obj, sources: Sequence[Obj]) -> Obj | None:
        """The status as the API server would store it, or None if it would refuse it.

        Fields that the schema requires or defaults are filled in from the sources.
        """
        filled = carry(sources, (*self.required, *self.defaulted)) | status
        if not self.has_status or not filled.keys() >= set(self.required):
            return None
        allowed = self.status_fields
        return {name: value for name, value in filled.items() if allowed is None or name in allowed}


_ANYTHING = Version()


@dataclass(frozen=True)
class Definition:
    """The served versions of a CRD."""

    versions: Mapping[str, Version] = field(default_factory=dict)
    """By name, the stored version first. Empty if the CRD is not known."""

    @classmethod
    def of(cls, crd: Obj) -> "Definition":
        served = [version for version in crd["spec"]["versions"] if version.get("served")]
        served.sort(key=lambda version: not version.get("storage"))
        return cls({version["name"]: Version.of(version) for version in served})

    @property
    def stored(self) -> Version:
        return next(iter(self.versions.values()), _ANYTHING)

    def version_of(self, obj: Obj) -> Version:
        return self.versions.get(obj.get("apiVersion", "").rpartition("/")[2], self.stored)


def defined_kind(crd: Obj) -> GroupKind:
    return GroupKind(crd["spec"]["group"], crd["spec"]["names"]["kind"])

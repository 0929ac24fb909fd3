"""The CRDs of ServiceExport and ServiceImport, for the hub and for the members of a ClusterSet."""

from collections.abc import Mapping

from navarch.api.installation import crd_manifest
from navarch.api.served_kind import Column, ServedKind
from navarch.api.services import exports
from navarch.objects.identity import GroupKind, Obj

_STORED, _OLDER = "v1beta1", "v1alpha1"


def _status_of(type_: str) -> Column:
    return Column(type_, f'.status.conditions[?(@.type=="{type_}")].status')


_KINDS = {
    exports.SERVICE_EXPORT: ServedKind(
        group=exports.MCS_GROUP,
        version=_STORED,
        kind=exports.SERVICE_EXPORT.kind,
        short_names=("svcex", "svcexport"),
        namespaced=True,
        model=exports.ServiceExport,
        columns=tuple(
            _status_of(type_)
            for type_ in (exports.EXPORT_VALID, exports.EXPORT_READY, exports.EXPORT_CONFLICT)
        ),
    ),
    exports.SERVICE_IMPORT: ServedKind(
        group=exports.MCS_GROUP,
        version=_STORED,
        kind=exports.SERVICE_IMPORT.kind,
        short_names=("svcim", "svcimport"),
        namespaced=True,
        model=exports.ServiceImport,
        columns=(
            Column("Type", ".spec.type"),
            Column("IP", ".spec.ips"),
            _status_of(exports.IMPORT_READY),
        ),
    ),
}


def mcs_crd(kind: GroupKind, labels: Mapping[str, str]) -> Obj:
    """The kind's CRD in both versions. A group under x-k8s.io needs no annotation of approval."""
    crd = crd_manifest(_KINDS[kind])
    crd["metadata"]["labels"] = dict(labels)
    del crd["spec"]["names"]["categories"]
    versions = crd["spec"]["versions"]
    versions.insert(0, versions[0] | {"name": _OLDER, "storage": False})
    return crd

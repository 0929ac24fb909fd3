"""What the hub keeps of an object that nothing selects: all that it takes to tell when something does."""

from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

from navarch.api.helm import HELM_CHART
from navarch.api.hub_effects import HUB_EFFECTS
from navarch.api.kinds.propagation import PRIORITY_CLASS
from navarch.errors import PendingError
from navarch.kube import Resource
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, annotations_of
from navarch.objects.rbac import ROLE_BINDING

_FIELDS = ("apiVersion", "kind", "metadata", "type")
"""A list of metadata has no Secret's `type`. Without it a Secret can only seem more eligible than it is."""
_MAX_ANNOTATION_LENGTH = 128
_OWN_DOMAINS = ("navarch.io", "karmada.io")
_WHOLE_KINDS = {
    *HUB_EFFECTS,
    GroupKind("certificates.k8s.io", "CertificateSigningRequest"),
    GroupKind("", "ResourceQuota"),
    HELM_CHART,
    NAMESPACE,
    PRIORITY_CLASS,
    ROLE_BINDING,
}
"""More than metadata says whether these can be claimed, or they are read with no policy selecting them."""


class Summary(dict[str, Any]):
    """An object's identity and metadata, with no managedFields, and others' long annotations emptied.

    It never passes for an empty object. Reading any other field starts a fetch, and raises PendingError.
    """

    __slots__ = ("_fetch",)

    def __init__(self, packed: bytes, fetch: Callable[[], None]) -> None:
        super().__init__(msgspec.json.decode(packed))
        self._fetch = fetch

    def _refuse(self, *_: object) -> NoReturn:
        self._fetch()
        raise PendingError(f"{Key.of(self)} is being read")

    def get(self, field: str, default: Any = None) -> Any:
        return super().get(field, default) if field in _FIELDS else self._refuse()

    def __contains__(self, field: object) -> bool:
        return super().__contains__(field) if field in _FIELDS else self._refuse()

    __missing__ = __iter__ = __or__ = __ror__ = copy = items = keys = values = _refuse


def can_summarize(resource: Resource) -> bool:
    return resource.group_kind not in _WHOLE_KINDS and "get" in resource.verbs


def pack(obj: Obj) -> bytes:
    """The object's summary as JSON, which takes a third of the memory."""
    metadata = {name: value for name, value in obj["metadata"].items() if name != "managedFields"}
    if annotations := annotations_of(obj):
        metadata["annotations"] = {
            key: value if _is_kept(key, value) else "" for key, value in annotations.items()
        }
    return msgspec.json.encode(_known_fields(obj) | {"metadata": metadata})


def selectable_part(template: Obj) -> Obj:
    """What selectors read of the template, as a plain object. It is not fit to be sent or compared."""
    return _known_fields(template) if isinstance(template, Summary) else template


def require_whole(*templates: Obj | None) -> None:
    """Raises PendingError if any is a summary, once a fetch has been started for each of those."""
    summaries = [template for template in templates if isinstance(template, Summary)]
    for summary in summaries:
        summary._fetch()
    if summaries:
        summaries[0]._refuse()


def _known_fields(obj: Obj) -> Obj:
    fields = {name: obj[name] for name in _FIELDS if name in obj}
    if not isinstance(fields.get("type", ""), str):  # A custom kind may have anything there.
        del fields["type"]
    return fields


def _is_kept(key: str, value: str) -> bool:
    return len(value) <= _MAX_ANNOTATION_LENGTH or key.partition("/")[0].endswith(_OWN_DOMAINS)

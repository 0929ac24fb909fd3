"""Expands KubeStellar's templates. Only plain `{{ .property }}` references are supported."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from navarch.api.kinds.clusters import Cluster
from navarch.dialects.claims import selector_labels
from navarch.errors import NavarchError
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import Path, format_pointer

EXPAND = "control.kubestellar.io/expand-templates"
"""Annotation on a template. `true` replaces each `{{ .property }}` with the cluster's value."""
_REFERENCE = re.compile(r"(-\s)?\s*\.([^\W\d]\w*)(?:\s*|\s+(-))\}\}")
_MAX_ADDED_CHARACTERS = 3 * 2**20


def wants_expansion(template: Obj) -> bool:
    return annotations_of(template).get(EXPAND) == "true"


def stored_properties(config_map: Obj) -> dict[str, str]:
    """The entries of a property ConfigMap. Binary data that is not UTF-8 is no property."""
    decoded = {}
    for key, value in (config_map.get("binaryData") or {}).items():
        with suppress(UnicodeDecodeError):
            decoded[key] = base64.b64decode(value).decode()
    return decoded | (config_map.get("data") or {})


def expand(manifest: Obj, cluster: Cluster, stored: Mapping[str, str]) -> Obj:
    """Expand a manifest for one cluster. `stored` holds the entries of the cluster's property ConfigMap."""
    properties = {"clusterName": cluster.name, **selector_labels(cluster), **cluster.metadata.annotations}
    expanded: Obj = _Expansion({**properties, **stored}).of(manifest, ())
    return expanded


class _Expansion:
    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties, self._added = properties, 0

    def of(self, value: Any, path: Path) -> Any:
        if isinstance(value, dict):
            return {key: self.of(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.of(item, (*path, str(at))) for at, item in enumerate(value)]
        if not isinstance(value, str) or "{{" not in value:
            return value
        try:
            return self._text(value)
        except NavarchError as error:
            raise NavarchError(f"cannot expand the template at {format_pointer(path)}: {error}") from None

    def _text(self, text: str) -> str:
        literal, *actions = text.split("{{")
        parts = []
        for action in actions:
            if (reference := _REFERENCE.match(action)) is None:
                raise NavarchError("only plain references such as {{ .clusterName }} are supported")
            trims_before, name, trims_after = reference.groups()
            parts += [literal.rstrip() if trims_before else literal, self._property(name)]
            literal = action[reference.end() :].lstrip() if trims_after else action[reference.end() :]
        return "".join([*parts, literal])

    def _property(self, name: str) -> str:
        if name not in self._properties:
            raise NavarchError(f"the cluster has no property {name}")
        self._added += len(self._properties[name])
        if self._added > _MAX_ADDED_CHARACTERS:
            raise NavarchError("the object would grow by more than 3 MiB")
        return self._properties[name]

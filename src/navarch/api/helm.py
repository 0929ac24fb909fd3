"""The copy of a HelmChart: what one cluster's Helm release is to be.

It is no object on the member. It travels in an ordinary intent, so holds, waves and the brake apply to it.
The annotations by which Helm marks hooks and a release's objects are here too.
"""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, TypeAlias

from msgspec import field

from navarch.api.helm_charts import HelmSwitches
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig, parse_pointer

HELM_CHART = GroupKind("apps.clusternet.io", "HelmChart")

HELM_MANAGER = "helm"
HOOK, ARGO_CD_HOOK = "helm.sh/hook", "argocd.argoproj.io/hook"
RESOURCE_POLICY = "helm.sh/resource-policy"
RELEASE_NAME, RELEASE_NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

ArchiveSource: TypeAlias = Callable[[str], Awaitable[bytes]]
"""Returns the chart archive that has a digest, or raises a NavarchError that says why it cannot."""


class HelmReleaseSpec(HelmSwitches, frozen=True, kw_only=True):
    """A HelmChart's spec for one cluster, with the chart pinned and the values merged."""

    repo: str = ""
    """Where the chart came from. The member only records it, so that an orphan can be adopted."""
    plain_http: bool = field(default=False, name="plainHTTP")
    chart: str
    version: str
    """The exact version."""
    digest: str
    """The archive's digest, as `archive_digest` gives it."""
    target_namespace: str
    values: dict[str, Any] = {}
    secret_values: tuple[str, ...] = ()
    """JSON pointers into `values`, to what came from a Secret and is never shown."""
    timeout_seconds: int

    def __repr__(self) -> str:
        return f"<{self.chart} {self.version}>"  # The values may be a Secret's.


class HelmRelease(Model, frozen=True, kw_only=True):
    """The manifest of a HelmChart's intent. The release has the HelmChart's name."""

    metadata: Metadata
    spec: HelmReleaseSpec


def archive_digest(archive: bytes) -> str:
    return f"sha256:{hashlib.sha256(archive).hexdigest()}"


def hook_events(obj: Obj, annotations: Iterable[str] = (HOOK, ARGO_CD_HOOK)) -> list[str]:
    """When a hook runs, as in `pre-install`. Empty for an object that is part of the release."""
    values = (dig(obj, "metadata", "annotations", name) for name in annotations)
    return [event.strip() for value in values if isinstance(value, str) for event in value.split(",")]


def is_test_hook(obj: Obj) -> bool:
    """Whether only `helm test` runs it. Helm runs a `test,post-install` hook after an install too."""
    events = hook_events(obj, [HOOK])
    return bool(events) and all(event.lower().startswith("test") for event in events)


def as_secret(values: Obj, pointers: Iterable[str]) -> Obj:
    """The values that came from Secrets as one Secret, which is what a `Mask` takes."""
    texts = (text for pointer in pointers for text in _texts(dig(values, *parse_pointer(pointer))))
    data = {f"#{index}": text for index, text in enumerate(texts)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": data}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)

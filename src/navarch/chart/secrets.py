"""Reads and changes the chart's Secrets on the host, in a way that Helm can follow."""

from base64 import b64decode, b64encode
from collections.abc import Mapping

from navarch.kube import Client
from navarch.kube.resources import SECRETS
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig, pick

_ISSUED_BY_CHART = "navarch.io/request"
"""Annotation on the chart's objects. Marks a certificates Secret that the chart issued."""
_GITOPS_MARKS = {"argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name"}
_GITOPS_MANAGERS = {"argocd-controller", "kustomize-controller"}


def files_of(secret: Obj) -> dict[str, bytes]:
    return {name: b64decode(value) for name, value in (secret.get("data") or {}).items()}


def is_user_supplied(secret: Obj) -> bool:
    """Whether the chart did not issue these certificates, or another tool would undo a renewal."""
    metadata = secret["metadata"]
    marked = {*annotations_of(secret), *metadata.get("labels", {})}
    return bool(
        _ISSUED_BY_CHART not in marked
        or secret.get("immutable")
        or metadata.get("ownerReferences")
        or marked & _GITOPS_MARKS
        or {entry["manager"] for entry in metadata.get("managedFields", ())} & _GITOPS_MANAGERS
    )


async def update_secret(
    host: Client, secret: Obj, files: Mapping[str, bytes], annotations: Mapping[str, str]
) -> Obj:
    """Change these files and annotations in one write, unless the Secret has changed since it was read.

    If Helm or kubectl applies the Secret on the server, this writes under that field manager's name.
    Fields with another manager would make its next apply of new certificates fail with a conflict.
    """
    metadata = secret["metadata"]
    kept = pick(metadata, "name", "namespace", "labels", "resourceVersion")
    changed = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": kept | {"annotations": {**annotations_of(secret), **annotations}},
        "data": secret["data"] | {name: b64encode(content).decode() for name, content in files.items()},
    }
    appliers = [
        entry["manager"]
        for entry in metadata.get("managedFields", ())
        if entry["operation"] == "Apply" and dig(entry, "fieldsV1", "f:data")
    ]
    if not appliers:
        return await host.patch(SECRETS, metadata["name"], metadata["namespace"], changed)
    async with Client(host.transport.connection, manager=appliers[0]) as applier:
        return await applier.apply(SECRETS, changed)
